"""The commands that change a map file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from freeocc_ros.cli import options
from freeocc_ros.core.errors import UserError

if TYPE_CHECKING:
    from freeocc_ros.gaussians.stage import GaussianStage

NEGATIVE_NUMBERS = {"ignore_unknown_options": True}
"""Click would take -1.5 for an option."""

_Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="MAP", help="Write this, and leave MAP as it is.")
]
_Corner = tuple[float, float, float]


def name(
    path: options.MapArgument,
    text: Annotated[str, typer.Argument(metavar="NAME", help='Such as "dock".', show_default=False)],
    x: Annotated[float | None, typer.Argument(metavar="X", show_default=False)] = None,
    y: Annotated[float | None, typer.Argument(metavar="Y", show_default=False)] = None,
    yaw: Annotated[float | None, typer.Argument(metavar="[YAW]", help="In radians.", show_default=False)] = None,
    thing: Annotated[
        str | None, typer.Option("--object", metavar="TEXT", help="Name the best match, or the nearest to X Y.")
    ] = None,
    room: Annotated[bool, typer.Option("--room", help="Name the room that X Y is in.")] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Take the name away.")] = False,
    output: _Output = None,
) -> None:
    """Name a pose, an object or a room. Names win in queries."""
    from freeocc_ros.core.annotations import Annotation, Kind
    from freeocc_ros.core.names import checked_name, quoted, without_name
    from freeocc_ros.gaussians.repair import give_name

    text, place = checked_name(text), None if x is None or y is None else (x, y)
    if room + remove + (thing is not None) > 1:
        raise UserError("Give only one of --object, --room and --remove.")
    if place is None and (x is not None or not (remove or thing is not None)):
        raise UserError("Give the place as X and Y, in metres.")
    with _edited(path, output) as stage:
        if remove:
            stage.annotations = without_name(stage.annotations, text)
        elif thing is not None:
            give_name(stage, Annotation(Kind.OBJECT_NAME, *_box_of(path, thing, place), text))
        elif place:
            give_name(stage, Annotation(Kind.ROOM_NAME if room else Kind.POSE_NAME, (*place, 0.0), text=text, yaw=yaw))
    print(f"{'Removed' if remove else 'Saved'} the name {quoted(text)}.")


def erase(
    path: options.MapArgument,
    first: Annotated[_Corner, typer.Argument(metavar="X Y Z", help="A corner of the box.", show_default=False)],
    second: Annotated[_Corner, typer.Argument(metavar="X Y Z", help="The opposite one.", show_default=False)],
    output: _Output = None,
) -> None:
    """Make a box of a map unknown again."""
    from freeocc_ros.gaussians.repair import erase_box

    with _edited(path, output) as stage:
        erased = erase_box(stage, first, second)
    print(f"Erased {erased} Gaussians, and the free space in the box.")


def drop(
    path: options.MapArgument,
    part: Annotated[int, typer.Argument(metavar="PART", help="Its id, from `freeocc info`.", show_default=False)],
    output: _Output = None,
) -> None:
    """Delete a detached part of a map."""
    from freeocc_ros.gaussians.repair import drop_part

    with _edited(path, output) as stage:
        drop_part(stage, part)
    print(f"Dropped part {part}.")


@contextmanager
def _edited(path: Path, output: Path | None) -> Iterator["GaussianStage"]:
    from freeocc_ros.core.config import Config
    from freeocc_ros.gaussians.stage import GaussianStage
    from freeocc_ros.storage.indexing import save_indexed
    from freeocc_ros.storage.map_file import check_target, load_map

    state = load_map(path)
    if state.loss and output is None:
        raise UserError(f"{path} is damaged, so it was left alone. Write the result to another file with -o.")
    check_target(output or path)
    yield (stage := GaussianStage(Config(), state))
    save_indexed(output or path, replace(stage.state(), settings=state.settings), Config())


def _box_of(path: Path, text: str, near: tuple[float, float] | None) -> tuple[_Corner, _Corner]:
    import math

    from freeocc_ros.storage.saved_map import SavedMap

    answer = SavedMap.open(path).query.ask(text)
    if not answer.found:
        raise UserError(f"There is no such object to name. {answer.message}")
    match = min(answer.matches, key=lambda one: math.dist(one.position[:2], near)) if near else answer.matches[0]
    return match.position, match.size
