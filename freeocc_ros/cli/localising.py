"""`freeocc localise`."""

from pathlib import Path
from typing import Annotated

import typer

from freeocc_ros.cli import options
from freeocc_ros.cli.progress import counted
from freeocc_ros.core.errors import UserError

InitialPoseOption = Annotated[
    tuple[float, float, float] | None,
    typer.Option(metavar="X Y YAW", help="About where the robot's base starts, in metres and radians."),
]


def localise(
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="A bag, or a folder of images.")],
    path: options.MapArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="TRAJECTORY.txt", help="The TUM file to write.")],
    initial_pose: InitialPoseOption = None,
    config: options.ConfigOption = None,
    parameters: options.ParameterOption = None,
) -> None:
    """Find a recording's poses in a saved map, which is only read."""
    from freeocc_ros.recordings.opening import open_recording
    from freeocc_ros.storage.exports import check_output, write_tum
    from freeocc_ros.storage.files import replacing
    from freeocc_ros.storage.localising import localiser_for

    # The recording's own poses are not what is asked for.
    flags = {"slam.poses": "track", "slam.initial_pose": pose_setting(initial_pose)}
    settings = options.gather_config(config, parameters, flags)
    check_output(output, filter(None, (source, config)))
    if source.is_dir() and output.exists() and output.resolve().is_relative_to(source.resolve()):
        raise UserError(f"{output} is a file of the recording, so it was left alone. Choose another name.")
    recording = open_recording(source, settings.input, "track")
    stage, frames = localiser_for(path, settings), 0
    for frame in counted(recording.frames(), recording.length, "Localising"):
        stage.process(frame)
        frames += 1
    trajectory = stage.trajectory()
    if not len(trajectory.stamps):
        raise UserError(
            f"None of the {frames} frames was found in {path}, so nothing was written. "
            "Check that both show the same place, or give --initial-pose."
        )
    stage.finish()
    with replacing(output) as stream:
        write_tum(stream, trajectory)
    print(f"Wrote {output}: {len(trajectory.stamps)} of {frames} frames have a trusted pose.")


def pose_setting(pose: tuple[float, float, float] | None) -> str | None:
    return pose and " ".join(map(repr, pose))
