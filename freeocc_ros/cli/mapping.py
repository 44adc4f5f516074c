"""`freeocc map`."""

import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from freeocc_ros.cli import options
from freeocc_ros.cli.progress import busy, counted
from freeocc_ros.core.errors import UserError

if TYPE_CHECKING:
    from freeocc_ros.core.config import Config
    from freeocc_ros.gaussians.state import MapState


def map_recording(
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="A bag, or a folder of images.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MAP", help="The map file to write.")],
    poses: options.PosesOption = None,
    voxel: Annotated[float | None, typer.Option(metavar="M", help="Edge of a voxel. Default: 0.05.")] = None,
    max_range: options.MaxRangeOption = None,
    no_semantics: options.NoSemanticsOption = False,
    no_depth: options.NoDepthOption = False,
    every_frame: options.EveryFrameOption = False,
    resume: Annotated[Path | None, typer.Option(metavar="MAP", help="Extend this map.")] = None,
    device: options.DeviceOption = None,
    config: options.ConfigOption = None,
    parameters: options.ParameterOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Map a recording."""
    start = time.perf_counter()
    flags = options.mapping_flags(poses, voxel, max_range, no_semantics, no_depth, every_frame, device)
    report = _map(source, output, resume, options.gather_settings(config, parameters, flags))
    report["seconds"]["total"] = time.perf_counter() - start
    report["seconds"] = {stage: round(spent, 4) for stage, spent in report["seconds"].items()}
    if as_json:
        print(json.dumps(report))
        return
    counts = ", ".join(f"{report[name]} {name}" for name in ("frames", "fused", "tagged", "dropped", "loops"))
    print(f"Wrote {output}: {report['gaussians']} Gaussians in {report['seconds']['total']:.1f} s ({counts}).")


def _map(source: Path, output: Path, resume: Path | None, settings: dict[str, Any]) -> dict[str, Any]:
    from freeocc_ros.pipeline import Pipeline
    from freeocc_ros.recordings.opening import open_recording
    from freeocc_ros.storage.indexing import save_indexed
    from freeocc_ros.storage.map_file import check_target, load_map

    check_target(output)
    earlier = load_map(resume) if resume else None
    config = _config_for(settings, earlier)
    recording = open_recording(source, config.input, config.slam.poses)
    with busy("Starting"):
        pipeline = Pipeline(config, earlier)
    pipeline.run(counted(recording.frames(), recording.length, "Mapping"))
    if earlier is None:
        pipeline.gaussians.frame_id = recording.frame_id
    with busy("Finishing"):
        state = pipeline.finish()
    if not (len(pipeline.gaussians) or config.input.use_depth):
        raise UserError(
            f"No depth could be triangulated from {source}, so no map was written. "
            "Without depth, the camera must move, not only turn, past textured surfaces."
        )
    if not len(pipeline.gaussians):
        raise UserError(
            f"Nothing in {source} lies within {config.map.max_range} m, so no map was written. Check --max-range."
        )
    save_indexed(output, state, config)
    tally = pipeline.tally
    return {
        "frames": tally.frames + recording.dropped,
        "fused": tally.fused,
        "tagged": len(tally.tagged),
        "dropped": recording.dropped + pipeline.slam.unposed,
        "gaussians": len(pipeline.gaussians),
        "loops": pipeline.slam.loops,
        "seconds": dict(tally.seconds),
    }


def _config_for(settings: dict[str, Any], earlier: "MapState | None") -> "Config":
    """A resumed map's voxel size is the default, and may not be changed."""
    from freeocc_ros.core.config.loading import build_config

    if earlier is None:
        return build_config(settings)
    config = build_config({"map.voxel": earlier.voxel} | settings)
    if config.map.voxel != earlier.voxel:
        raise UserError(f"The map to resume has {earlier.voxel} m voxels. Leave out --voxel, or start a new map.")
    return config
