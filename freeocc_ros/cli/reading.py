"""The commands that read a map file."""

import json
import logging
from dataclasses import asdict
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from freeocc_ros.cli import options
from freeocc_ros.cli.answers import OriginOption, PicturesOption, print_answer

if TYPE_CHECKING:
    from freeocc_ros.storage.saved_map import SavedMap

log = logging.getLogger(__name__)


class Format(str, Enum):
    npz = "npz"
    ply = "ply"
    splat = "splat"
    mesh = "mesh"
    nav2 = "nav2"
    octomap = "octomap"
    tum = "tum"


def query(
    path: options.MapArgument,
    texts: Annotated[list[str], typer.Argument(metavar="TEXT...", help="What to look for; quote each.")],
    origin: OriginOption = None,
    pictures: PicturesOption = None,
    device: options.DeviceOption = None,
    config: options.ConfigOption = None,
    parameters: options.ParameterOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Ask a saved map where things are."""
    saved = open_map(path, config, parameters, {"device": device})
    for text in texts:
        answer = saved.query.ask(text, origin=origin)
        if as_json and not answer.found:
            log.info(answer.message)
        print_answer(answer, saved.state.frame_id, as_json, pictures)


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
    saved = open_map(path, config, parameters, features=classes is not None)
    written = export_map(saved, format.value, output, classes, inputs)
    if parts := len(saved.state.detached):
        log.warning("Left out %d detached part(s), with no position in the map. `freeocc info` lists them.", parts)
    print(f"Wrote {' and '.join(map(str, written))}.")


def info(
    path: options.MapArgument,
    config: options.ConfigOption = None,
    parameters: options.ParameterOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Describe a saved map, and list the things in it."""
    from freeocc_ros.storage.stored_summary import stored_summary

    if stored := stored_summary(path, options.gather_config(config, parameters), as_json):
        print(stored)
        return
    from freeocc_ros.storage.summary import describe, summarise

    summary = summarise(open_map(path, config, parameters))
    print(json.dumps(asdict(summary)) if as_json else describe(summary))


def open_map(
    path: Path,
    config: Path | None = None,
    parameters: list[str] | None = None,
    flags: dict[str, Any] | None = None,
    features: bool = True,
) -> "SavedMap":
    from freeocc_ros.storage.saved_map import SavedMap

    return SavedMap.open(path, options.gather_config(config, parameters, flags), features)
