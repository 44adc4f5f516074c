"""The 2D grid as Nav2 gets it, x to the right and y up, with the trail, the matches and their goals."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.navigation.ground import GroundMap
from freeocc_ros.occupancy.grid import State
from freeocc_ros.query.answers import Room
from freeocc_ros.viewing.canvas import BACKGROUND, TEXT, Box, Canvas, font, robot_outline
from freeocc_ros.viewing.marks import TRAIL_COLOUR, Mark, trail_runs

STATE_COLOURS = {State.FREE: (226, 231, 238), State.OCCUPIED: (10, 12, 16), State.UNKNOWN: (84, 93, 109)}


def colour_cells(cells: Array) -> Array:
    """States to RGB."""
    palette = np.zeros((256, 3), np.uint8)
    palette[list(STATE_COLOURS)] = list(STATE_COLOURS.values())
    return palette.take(cells, axis=0)


def draw_plan(
    canvas: Canvas,
    box: Box,
    ground: GroundMap,
    trail: Array,
    marks: Sequence[Mark],
    robot_radius: float,
    rooms: Sequence[Room] = (),
) -> None:
    """The key goes under the box."""
    left, top, right, bottom = box
    size = np.array([right - left, bottom - top])
    known = ground.cells != State.UNKNOWN
    column, row, columns, rows = cv2.boundingRect(known.view(np.uint8)) if known.any() else (0, 0, *known.shape[::-1])
    zoom = float((0.86 * size / (columns, rows)).min())  # pixels a cell
    middle = np.array([column + columns / 2, row + rows / 2])

    def to_pixels(points: Array) -> Array:
        cells = (points[:, :2] - ground.origin) / ground.resolution
        return np.asarray((cells - middle) * (zoom, -zoom) + size / 2)

    across, down = ((np.arange(side) + 0.5 - side / 2) / zoom for side in size)
    cells = np.pad(ground.cells, 1, constant_values=State.UNKNOWN)
    if zoom < 2:  # sampling alone would lose thin walls
        walls = cv2.dilate((cells == State.OCCUPIED).view(np.uint8), np.ones((math.ceil(2 / zoom),) * 2, np.uint8))
        cells[walls > 0] = State.OCCUPIED
    cells = cells.take(np.floor(middle[1] - down).astype(int) + 1, axis=0, mode="clip")
    cells = cells.take(np.floor(middle[0] + across).astype(int) + 1, axis=1, mode="clip")
    plan = Canvas(colour_cells(cells))
    for room in rooms:
        plan.polygon(to_pixels(room.outline), room.colour, 70)
        plan.line(to_pixels(room.outline), room.colour, 3)
    for run in trail_runs(trail):
        plan.line(to_pixels(run), TRAIL_COLOUR, 5)
    for mark in marks:
        footprint = to_pixels(mark.corners[[0, 2, 6, 4, 0]])
        plan.polygon(footprint, mark.colour, 130)
        plan.line(footprint, mark.colour, 4)
        if mark.match.goal:
            ring, arrow = map(to_pixels, robot_outline(mark.match.goal, robot_radius, 0.0))
            plan.polygon(ring, STATE_COLOURS[State.OCCUPIED], 170)
            plan.line(ring, mark.colour, 4)
            plan.polygon(arrow, mark.colour)
    for room in rooms:
        x, y = to_pixels(np.array([room.position]))[0]
        plan.pen.text((x, y), room.name, TEXT, font(28), "mm", stroke_width=4, stroke_fill=BACKGROUND)
    plan.scale_bar(24, size[1] - 20, zoom / ground.resolution, size[0] / 4)
    rounded = Canvas(np.zeros((*size[::-1], 3), np.uint8))
    rounded.pen.rounded_rectangle((0, 0, *(size - 1)), 20, "white")
    canvas.image.paste(plan.image, (left, top), rounded.image.convert("L"))

    states = [(state.name.lower(), colour) for state, colour in STATE_COLOURS.items()]
    canvas.key(left, right, bottom + 43, [*states, ("trail", TRAIL_COLOUR)])
