"""`freeocc eval`."""

import glob
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from freeocc_ros.cli import options
from freeocc_ros.cli.progress import busy, counted
from freeocc_ros.core.errors import UserError

if TYPE_CHECKING:
    from freeocc_ros.core.config import Config
    from freeocc_ros.evaluation.protocol import Evaluation


def evaluate(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A dataset folder with label/ and classes.txt.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="PNG", help="Draw the result.")] = None,
    poses: options.PosesOption = None,
    voxel: Annotated[float | None, typer.Option(metavar="M", help="Edge of a voxel. Default: 0.08.")] = None,
    max_range: options.MaxRangeOption = None,
    no_semantics: options.NoSemanticsOption = False,
    no_depth: Annotated[bool, typer.Option("--no-depth", help="Map from colour alone, and fit the scale.")] = False,
    every_frame: options.EveryFrameOption = False,
    device: options.DeviceOption = None,
    config: options.ConfigOption = None,
    parameters: options.ParameterOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Map a labelled folder, and score the map against its truth."""
    from freeocc_ros.core.config.loading import build_config
    from freeocc_ros.evaluation.picture import write_evaluation
    from freeocc_ros.evaluation.truth import VOXEL_M

    flags = options.mapping_flags(poses, voxel, max_range, no_semantics, no_depth, every_frame, device)
    settings = build_config({"map.voxel": VOXEL_M} | options.gather_settings(config, parameters, flags))
    if output:
        _check_picture(output, folder)
    evaluation = _run(folder, settings)
    print(json.dumps(evaluation.report()) if as_json else _table(evaluation.report()), flush=True)
    if output:
        write_evaluation(output, evaluation, settings.robot)


def _check_picture(output: Path, folder: Path) -> None:
    from freeocc_ros.storage.exports import check_output

    if output.suffix.lower() != ".png":
        raise UserError(f"The picture is a PNG, so {output} must end in .png.")
    check_output(output, folder.glob(f"*/{glob.escape(output.name)}"))


def _run(path: Path, config: "Config") -> "Evaluation":
    from freeocc_ros.evaluation.labelled_folder import LabelledFolder
    from freeocc_ros.evaluation.protocol import evaluate_map
    from freeocc_ros.evaluation.truth import build_truth
    from freeocc_ros.pipeline import Pipeline
    from freeocc_ros.recordings.opening import open_recording

    folder = LabelledFolder(path, config.input)
    frames = counted(folder.frames(), folder.length, "Building the truth")
    truth = build_truth(frames, folder.classes, config.map.voxel, config.map.max_range)
    recording = open_recording(path, config.input, config.slam.poses)
    with busy("Starting"):
        pipeline = Pipeline(config)
    pipeline.run(counted(recording.frames(), recording.length, "Mapping"))
    with busy("Finishing"):
        return evaluate_map(pipeline.finish(), truth, config)


def _table(report: dict[str, Any]) -> str:
    rows = {
        "IoU": report["iou"],
        "Surface found": report["surface_recall"],
        "Surface called free": report["false_free"],
        "Free space found": report["free_recall"],
        "mIoU": report["miou"],
    }
    for top in report["top_k"]:
        rows |= {f"mIoU, {top['k']} largest": top["largest"], f"mIoU, {top['k']} best": top["best"]}
    lines = [
        "{poses} of {frames} poses aligned, with an error of {ate:.4f} m at scale {scale:.3f}.".format(**report),
        f"Percentages over {report['voxel']:g} m voxels:\n",
        *(f"{name:<24}{value:>7.2f}" for name, value in rows.items() if value is not None),
    ]
    if report["classes"]:
        lines.append(f"\n{'Class':<24}{'IoU':>7}{'Voxels':>9}")
        lines += ["{name:<24}{iou:>7.2f}{voxels:>9}".format(**entry) for entry in report["classes"]]
    return "\n".join(lines)
