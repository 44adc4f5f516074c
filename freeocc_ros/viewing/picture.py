"""One picture of a map, for machines with no screen: the 3D view, the 2D grid and the answers."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from freeocc_ros.core.config.robot import RobotConfig
from freeocc_ros.core.errors import UserError
from freeocc_ros.navigation.ground import ground_map
from freeocc_ros.occupancy.grid import State, VoxelGrid
from freeocc_ros.query.answers import Answer, Room
from freeocc_ros.viewing.canvas import FAINT_TEXT, MARGIN, PANEL, Canvas, blank
from freeocc_ros.viewing.cubes import DEFAULT_EYE, Eye
from freeocc_ros.viewing.detached import add_parts
from freeocc_ros.viewing.marks import caption_of, colour_of, marks_of, on_storey
from freeocc_ros.viewing.oblique import draw_oblique
from freeocc_ros.viewing.plan import draw_plan

_WIDTH, _HEIGHT = 3400, 1900
_PANEL_LEFT = 2400
_ROW = 136
_MOST_ROWS = 8


def write_picture(
    path: Path,
    grid: VoxelGrid,
    robot: RobotConfig,
    answers: Sequence[Answer] = (),
    detached: Mapping[int, VoxelGrid] | None = None,
    rooms: Sequence[Room] = (),
    eye: Eye = DEFAULT_EYE,
) -> None:
    if len(grid.occupied()):
        canvas = _draw_map(grid, robot, answers, rooms, eye)
    elif detached:
        canvas = Canvas(blank(_WIDTH, 3 * MARGIN))
        canvas.heading(MARGIN, "3D map", "no occupied voxels")
    else:
        raise UserError("The map has no occupied voxels, so there is nothing to draw.")
    if detached:
        add_parts(canvas, detached, robot)
    canvas.save(path)


def _draw_map(
    grid: VoxelGrid, robot: RobotConfig, answers: Sequence[Answer], rooms: Sequence[Room], eye: Eye
) -> Canvas:
    ground, marks = ground_map(grid, robot), marks_of(answers)
    view = (MARGIN, 3 * MARGIN, _PANEL_LEFT - MARGIN, _HEIGHT - MARGIN)
    canvas = draw_oblique(blank(_WIDTH, _HEIGHT), view, grid, ground.floor, marks, robot.radius, eye)
    canvas.heading(MARGIN, "3D map", f"{len(grid.occupied()):,} occupied voxels of {100 * grid.voxel:g} cm")

    canvas.pen.rectangle((_PANEL_LEFT, 0, _WIDTH, _HEIGHT), PANEL)
    left, right = _PANEL_LEFT + MARGIN, _WIDTH - MARGIN
    free_area = np.count_nonzero(ground.cells == State.FREE) * ground.resolution**2
    canvas.heading(left, "2D grid", "no floor seen" if ground.floor is None else f"{free_area:.1f} sq m of free floor")
    bottom = min(_HEIGHT - 130 - _ROW * min(len(answers), _MOST_ROWS), 1300 if answers else _HEIGHT)
    draw_plan(
        canvas, (left, 140, right, bottom), ground, grid.trail, marks, robot.radius, on_storey(rooms, ground.floor)
    )
    for index, answer in enumerate(answers[:_MOST_ROWS]):
        _list_answer(canvas, left, right, bottom + 135 + _ROW * index, index, answer)
    return canvas


def _list_answer(canvas: Canvas, left: int, right: int, y: int, index: int, answer: Answer) -> None:
    canvas.dot(left + 13, y, 13, colour_of(index) if answer.found else (70, 77, 90))
    if answer.matches and answer.matches[0].picture:
        photo = ImageOps.fit(Image.open(io.BytesIO(answer.matches[0].picture)), (_ROW - 8,) * 2)
        right -= photo.width + 16
        canvas.image.paste(photo, (right + 16, y - 24))
    canvas.text(left + 44, y, caption_of(answer.text), 38)
    if not answer.matches:
        canvas.text(left + 44, y + 42, answer.message.partition(". ")[0], 29, FAINT_TEXT)
        return
    best, others = answer.matches[0], len(answer.matches) - 1
    goal = f"goal ({best.goal[0]:.2f}, {best.goal[1]:.2f})" if best.goal else "no goal"
    place = "at ({:.2f}, {:.2f}, {:.2f})".format(*best.position)
    canvas.text(left + 44, y + 42, f"{place},  {goal}" + (f",  and {others} more" if others else ""), 29, FAINT_TEXT)
    canvas.text(right, y, f"{best.score:.2f}", 34, FAINT_TEXT, "rm")
