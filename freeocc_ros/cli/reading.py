"""The commands that read a map file."""

import json
import logging
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from freeocc_ros.cli import options
from freeocc_ros.cli.answers import print_answer
from freeocc_ros.core.errors import UserError

if TYPE_CHECKING:
    from freeocc_ros.storage.saved_map import SavedMap

log = logging.getLogger(__name__)


class Format(str, Enum):
    npz = "npz"
    ply = "ply"
    splat = "splat"
    nav2 = "nav2"
    octomap = "octomap"
    tum = "tum"


def query(
    path: options.MapArgument,
    texts: Annotated[list[str], typer.Argument(metavar="TEXT...", help="What to look for; quote each.")],
    device: options.DeviceOption = None,
    config: options.ConfigOption = None,
    parameters: options.ParameterOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Ask a saved map where things are."""
    saved = _open(path, config, parameters, {"device": device})
    for text in texts:
        answer = saved.query.ask(text)
        if as_json and not answer.found:
            log.info(answer.message)
        print_answer(answer, saved.state.frame_id, as_json)


def export(
    path: options.MapArgument,
    format: Annotated[Format, typer.Option("--format", help="What to write.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT", help="The file to write.")],
    labels: Annotated[Path | None, typer.Option(metavar="CLASSES.txt", help="Names, one a line; npz and ply.")] = None,
    config: options.ConfigOption = None,
    parameters: options.ParameterOption = None,
) -> None:
    """Write a saved map in another program's format."""
    from freeocc_ros.storage.exports import export_map
    from freeocc_ros.storage.labels import read_classes

    classes = read_classes(labels) if labels else None
    inputs = filter(None, (labels, config))
    written = export_map(_open(path, config, parameters), format.value, output, classes, inputs)
    print(f"Wrote {' and '.join(map(str, written))}.")


def info(path: options.MapArgument, as_json: options.JsonOption = False) -> None:
    """Describe a saved map, and list the things in it."""
    from freeocc_ros.storage.summary import summarise

    summary = summarise(_open(path))
    if as_json:
        print(json.dumps(summary))
        return
    things = summary.pop("things")
    for name, value in summary.items():
        print(f"{name.replace('_', ' '):<20}{json.dumps(value, ensure_ascii=False)}")
    for thing in things:
        print(f"{thing['count']:>5}  {thing['name']} ({thing['voxels']} voxels)")


def view(
    path: Annotated[
        Path | None, typer.Argument(metavar="[MAP]", help="A map file. Default: the running suite.")
    ] = None,
    texts: Annotated[list[str] | None, typer.Option("--query", "-q", metavar="TEXT", help="Mark its matches.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="OUT", help="Write a .png or .rrd; open no window.")
    ] = None,
) -> None:
    """Show a map in Rerun, or draw it as a picture."""
    from freeocc_ros.storage.exports import check_output
    from freeocc_ros.viewing.picture import write_picture

    if not (path and output):
        raise UserError("Name a map and a picture to write: freeocc view MAP -o OUT.png.")
    check_output(output)
    saved = _open(path)
    write_picture(output, saved.grid, saved.config.robot, [saved.query.ask(text) for text in texts or []])
    print(f"Wrote {output}.")


def _open(
    path: Path, config: Path | None = None, parameters: list[str] | None = None, flags: dict[str, Any] | None = None
) -> "SavedMap":
    from freeocc_ros.storage.saved_map import SavedMap

    return SavedMap.open(path, options.gather_config(config, parameters, flags))
