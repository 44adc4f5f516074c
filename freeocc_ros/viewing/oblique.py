"""The 3D part of the picture: the voxels, the trail, and each match with its box, caption and goal."""

import itertools
from collections.abc import Sequence

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.occupancy.grid import VoxelGrid
from freeocc_ros.viewing.canvas import BACKGROUND, Box, Canvas, font, robot_outline
from freeocc_ros.viewing.cubes import DEFAULT_EYE, Eye, Projection, draw_cubes
from freeocc_ros.viewing.cutaway import Cutaway
from freeocc_ros.viewing.marks import TRAIL_COLOUR, Colour, Mark, trail_runs

_BOX_EDGES = [(corner, corner | bit) for corner in range(8) for bit in (1, 2, 4) if not corner & bit]
_CAPTION_SIZE = 36
_CAPTION_HEIGHT = 60
_MOST_CAPTIONS = 24


def draw_oblique(
    pixels: Array,
    box: Box,
    grid: VoxelGrid,
    floor: float | None,
    marks: Sequence[Mark],
    robot_radius: float,
    eye: Eye = DEFAULT_EYE,
) -> Canvas:
    cutaway = Cutaway(grid, floor)
    azimuth = cutaway.best_azimuth(marks) if eye.azimuth is None else eye.azimuth
    voxels = grid.occupied()
    voxels = voxels[cutaway.keeps(grid.centres(voxels["cell"]), azimuth, marks)]
    trail = grid.trail.copy()
    if floor is not None:
        trail[:, 2] = floor + grid.voxel  # in mid-air, the eye can't tell where it runs
    projection = Projection.fitting(np.vstack([grid.centres(voxels["cell"]), trail]), azimuth, box, eye.elevation)
    distance = draw_cubes(pixels, voxels["cell"], voxels["colour"], grid.voxel, projection)
    canvas = Canvas(pixels)

    def stroke(points: Array, colour: Colour, width: int) -> None:
        _stroke(canvas, projection(points), distance, colour, width, 3 * grid.voxel)

    for run in trail_runs(trail):
        stroke(np.linspace(run[:-1], run[1:], 4, axis=1).reshape(-1, 3), TRAIL_COLOUR, 8)
    if len(trail):
        x, y, _ = projection(trail[-1])
        canvas.dot(x, y, 14, (255, 255, 255))
        canvas.dot(x, y, 10, TRAIL_COLOUR)
    for mark in marks:
        if mark.match.goal:
            ring, arrow = robot_outline(mark.match.goal, robot_radius, cutaway.level + grid.voxel)
            canvas.polygon(projection(ring), BACKGROUND, 110)
            stroke(ring, mark.colour, 6)
            canvas.polygon(projection(arrow), mark.colour)
        for start, end in mark.corners[_BOX_EDGES, :]:
            stroke(np.linspace(start, end, 16), mark.colour, 5)
    _caption(canvas, marks, projection)
    return canvas


def _stroke(canvas: Canvas, points: Array, distance: Array, colour: Colour, width: int, slack: float) -> None:
    """A line that is faint where it passes behind a surface."""
    column, row = np.clip(points[:, :2].astype(int), 0, np.array(distance.shape[::-1]) - 1).T
    in_front = points[:, 2] < distance[row, column] + slack
    canvas.line(points, colour, width - 2, 110)
    for run in np.split(np.arange(len(points)), np.flatnonzero(np.diff(in_front)) + 1):
        if in_front[run[0]] and len(run) > 1:
            canvas.line(points[run], colour, width)


def _caption(canvas: Canvas, marks: Sequence[Mark], projection: Projection) -> None:
    """Each caption goes to the nearest place above its box that hides no other caption or small match."""
    captioned = sorted(marks, key=lambda mark: -mark.match.score)[:_MOST_CAPTIONS]
    outlines = [projection(mark.corners)[:, :2] for mark in captioned]
    taken = [np.array([outline.min(axis=0), outline.max(axis=0)]) for outline in outlines]
    taken = [bounds for bounds in taken if np.ptp(bounds, axis=0).max() < 5 * _CAPTION_HEIGHT]
    placed = []
    for mark, outline in zip(captioned, outlines, strict=True):
        foot = outline[outline[:, 1].argmin()]
        half = np.array([font(_CAPTION_SIZE).getlength(mark.caption) / 2 + 22, _CAPTION_HEIGHT / 2])
        offsets = itertools.product((0.0, -1.1 * half[0], 1.1 * half[0]), -_CAPTION_HEIGHT * np.arange(1.6, 8, 1.2))
        middles = np.clip(foot + sorted(offsets, key=lambda offset: np.hypot(*offset)), half, canvas.image.size - half)
        middle = min(middles, key=lambda at: sum(((at + half + 8 > a) & (at - half - 8 < b)).all() for a, b in taken))
        taken.append(np.array([middle - half, middle + half]))
        canvas.outlined_line(np.array([foot, middle]), mark.colour, 3)
        placed.append((mark, middle, half))
    for mark, middle, half in placed:
        canvas.pen.rounded_rectangle((*(middle - half), *(middle + half)), 16, mark.colour, BACKGROUND, 2)
        canvas.text(middle[0], middle[1], mark.caption, _CAPTION_SIZE, BACKGROUND, "mm")
