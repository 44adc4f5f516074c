"""`freeocc view`."""

import functools
import math
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from freeocc_ros.cli import options
from freeocc_ros.cli.live import NamespaceOption, require_ros
from freeocc_ros.cli.reading import open_map
from freeocc_ros.core.errors import UserError
from freeocc_ros.nodes import NAMESPACE

if TYPE_CHECKING:
    from freeocc_ros.core.config.robot import RobotConfig
    from freeocc_ros.occupancy.grid import VoxelGrid
    from freeocc_ros.query.answers import Answer, Room
    from freeocc_ros.viewing.cubes import Eye

Show = Callable[["VoxelGrid", "RobotConfig", Sequence["Answer"], Mapping[int, "VoxelGrid"], Sequence["Room"]], None]

_SHORTEST_PAUSE_S = 1.0


def view(
    path: Annotated[
        Path | None, typer.Argument(metavar="[MAP]", help="A map file. Default: the running nodes.")
    ] = None,
    texts: Annotated[list[str] | None, typer.Option("--query", "-q", metavar="TEXT", help="Mark its matches.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="OUT", help="Write a .png or .rrd; open no window.")
    ] = None,
    azimuth: Annotated[
        float | None, typer.Option(metavar="DEG", help="Look from this side: 0 is +x, 90 is +y. Default: the best.")
    ] = None,
    elevation: Annotated[float, typer.Option(metavar="DEG", help="Look from this high: 90 is straight down.")] = 42.0,
    config: options.ConfigOption = None,
    parameters: options.ParameterOption = None,
    namespace: NamespaceOption = NAMESPACE,
) -> None:
    """Show a map in Rerun, or draw it as a picture."""
    from freeocc_ros.viewing.cubes import Eye

    _check(output, config)
    if not (0 <= elevation <= 90 and math.isfinite(azimuth or 0)):
        raise UserError("--elevation must be from 0 to 90 degrees, and --azimuth a number of degrees.")
    eye = Eye(None if azimuth is None else math.radians(azimuth), math.radians(elevation))
    if path:
        saved = open_map(path, config, parameters)
        answers = [saved.query.ask(text) for text in texts or []]
        _display(output, eye)(saved.grid, saved.config.robot, answers, saved.detached, saved.query.rooms())
    elif config or parameters:
        raise UserError("The running nodes have their own settings. Leave out --config and -p, or name a map file.")
    else:
        _follow(namespace, texts or [], output, eye)
    if output:
        print(f"Wrote {output}.")


def _check(output: Path | None, config: Path | None) -> None:
    from freeocc_ros.storage.exports import check_output

    if output:
        check_output(output, filter(None, [config]))
        if output.suffix.lower() not in (".png", ".rrd"):
            raise UserError(f"{output} must end in .png, for a picture, or in .rrd, for a Rerun recording.")
    elif sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise UserError("There is no screen here. Add -o OUT.png for a picture, or -o OUT.rrd to open elsewhere.")


def _display(output: Path | None, eye: "Eye") -> Show:
    from freeocc_ros.viewing.picture import write_picture
    from freeocc_ros.viewing.rerun_scene import RerunScene

    if output and output.suffix.lower() == ".png":
        return functools.partial(write_picture, output, eye=eye)
    return RerunScene(output, eye).show


def _follow(namespace: str, texts: list[str], output: Path | None, eye: "Eye") -> None:
    """A file gets the map as it is now, and a window follows it until Ctrl-C."""
    require_ros()
    from freeocc_ros.nodes.client import Client
    from freeocc_ros.nodes.launching.running import ros_context
    from freeocc_ros.nodes.messages.replies import answer_from, room_from
    from freeocc_ros.nodes.tools.watch import Watch
    from freeocc_ros.srv import ListThings

    with ros_context(), Client(namespace) as client:
        watch, show = Watch(client), _display(output, eye)
        shown: tuple[int, dict[int, int], list[Answer]] | None = None
        while True:
            start = time.monotonic()
            answers = [answer_from(text, client.ask(text)) for text in texts]
            parts = watch.detached.grids
            if shown != (shown := (watch.grid.revision, {id: part.revision for id, part in parts.items()}, answers)):
                rooms = client.rooms() if client.is_served(ListThings, "list_things") else []
                show(watch.grid, watch.robot, answers, parts, list(map(room_from, rooms)))
            if output:
                return
            # A large map is shown less often, which leaves the cores to the nodes.
            client.wait(lambda: False, max(_SHORTEST_PAUSE_S, 4 * (time.monotonic() - start)))
