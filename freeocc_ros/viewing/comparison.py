"""Sets of voxels side by side, all cut open and seen as the map is."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.occupancy.grid import VoxelGrid
from freeocc_ros.viewing.canvas import Canvas, blank
from freeocc_ros.viewing.cubes import Projection, draw_cubes
from freeocc_ros.viewing.cutaway import Cutaway
from freeocc_ros.viewing.marks import Colour

_WIDTH, _HEIGHT = 1500, 1500  # of a panel
_MARGIN = 56
_KEY_TOP = 1290


@dataclass(frozen=True)
class Panel:
    title: str
    detail: str
    cells: Array  # (N, 3), on the grid's lattice
    colours: Array  # (N, 3) uint8
    key: list[tuple[str, Colour]]


def write_comparison(path: Path, grid: VoxelGrid, floor: float | None, panels: Sequence[Panel]) -> None:
    cutaway = Cutaway(grid, floor)
    azimuth = cutaway.best_azimuth()
    kept = [cutaway.keeps(grid.centres(panel.cells), azimuth) for panel in panels]
    shown = np.vstack([grid.centres(panel.cells[mask]) for panel, mask in zip(panels, kept, strict=True)])
    projection = Projection.fitting(shown, azimuth, (_MARGIN, 3 * _MARGIN, _WIDTH - _MARGIN, _KEY_TOP - _MARGIN))
    images = [blank(_WIDTH, _HEIGHT) for _ in panels]
    for image, panel, mask in zip(images, panels, kept, strict=True):
        draw_cubes(image, panel.cells[mask], panel.colours[mask], grid.voxel, projection)
    canvas = Canvas(np.hstack(images))
    for index, panel in enumerate(panels):
        left = index * _WIDTH + _MARGIN
        canvas.heading(left, panel.title, panel.detail)
        canvas.key(left, left + _WIDTH - 2 * _MARGIN, _KEY_TOP, panel.key)
    canvas.save(path)
