"""Opens a building like a doll's house: no ceiling, and the walls that would hide a room cut down to a sill."""

from collections.abc import Sequence

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.occupancy.grid import State, VoxelGrid
from freeocc_ros.viewing.marks import Mark

_TALLEST_M = 2.1
_BELOW_CEILING_M = 0.2
_DEEPEST_M = 1.2
_SILL_M = 0.2
_SHORTEST_WALL_M = 0.85
_WALL_THICKNESS_M = 0.1
_BEHIND_M = (0.3, 0.45, 0.6)
_OFF_THE_WALLS = np.radians(38.0)
_MOST_PLAN_CELLS = 2000  # a side


class Cutaway:
    """Azimuths point from the map to the viewer."""

    def __init__(self, grid: VoxelGrid, floor: float | None) -> None:
        voxels = grid.occupied()
        centres = grid.centres(voxels["cell"])
        self.level = float(np.percentile(centres[:, 2], 1)) if floor is None else floor
        heights = centres[:, 2] - self.level
        roofed = grid.states(centres - (0, 0, 2 * grid.voxel)) == State.FREE
        # Without a floor, the map may not even be upright, and nothing is cut.
        storey = np.ones(len(voxels), bool) if floor is None else _storey(heights, roofed, grid.voxel)
        self._grid, self._upright = grid, floor is not None
        self._voxels, self._centres, self._storey = voxels, centres, storey

        self._cell = max(grid.voxel, np.ptp(centres[:, :2], axis=0).max() / _MOST_PLAN_CELLS)
        places = np.floor(centres[:, :2] / self._cell).astype(int)
        self._corner = places.min(axis=0)
        self._places = tuple((places - self._corner).T)
        self._walls = self._find_walls(np.where(storey, heights, -np.inf))

    def best_azimuth(self, marks: Sequence[Mark]) -> float:
        """Askew to the walls, from the side on which the matches are open, and else from where least is cut."""
        candidates = self._wall_direction() + _OFF_THE_WALLS + np.arange(4) * np.pi / 2
        facing = [mark.match.goal[2] + np.pi for mark in marks if mark.match.goal]

        def merit(azimuth: float) -> float:
            cut = self._near_walls(azimuth)[self._places].mean()
            return float(np.cos(np.subtract(facing, azimuth)).sum() / max(len(facing), 1) - 2 * cut)

        return float(max(candidates, key=merit))

    def voxels(self, azimuth: float | None, marks: Sequence[Mark]) -> Array:
        """The VOXELs that stay. With no azimuth, all walls do. A match is never cut."""
        kept = self._storey.copy()
        if azimuth is not None and self._upright:
            kept &= ~self._near_walls(azimuth)[self._places] | (self._centres[:, 2] < self.level + _SILL_M)
        for mark in marks:
            kept |= (np.abs(self._centres - mark.match.position) <= np.divide(mark.match.size, 2)).all(axis=1)
        return np.asarray(self._voxels[kept])

    def _find_walls(self, heights: Array) -> Array:
        """Columns that are tall, and over which the camera never saw."""
        tops = np.full([axis.max() + 1 for axis in self._places], -np.inf, np.float32)
        np.maximum.at(tops, self._places, heights.astype(np.float32))
        columns = np.argwhere(tops > _SHORTEST_WALL_M)
        above = tops[tuple(columns.T)] + self.level + 2 * self._grid.voxel
        open_above = self._grid.states(np.column_stack([self._middles(columns), above])) == State.FREE
        walls = np.zeros(tops.shape, np.uint8)
        walls[tuple(columns[~open_above].T)] = 1
        return walls

    def _near_walls(self, azimuth: float) -> Array:
        """Walls with free space behind them, and whatever clings to these."""
        columns = np.argwhere(self._walls)
        hides = np.zeros(len(columns), bool)
        for distance in _BEHIND_M:
            behind = self._middles(columns) - distance * np.array([np.cos(azimuth), np.sin(azimuth)])
            for height in (0.5, 0.9, 1.3):
                points = np.column_stack([behind, np.full(len(behind), self.level + height)])
                hides |= self._grid.states(points) == State.FREE
        votes = np.zeros(self._walls.shape, np.float32)
        votes[tuple(columns.T)] = np.where(hides, 1.0, -1.0)
        # Neighbours vote, so that a wall falls or stands in one piece.
        near = (cv2.GaussianBlur(votes, (0, 0), 0.2 / self._cell) > 0) & self._walls
        reach = 2 * round(_WALL_THICKNESS_M / self._cell) + 1
        return np.asarray(cv2.dilate(near.astype(np.uint8), np.ones((reach, reach), np.uint8)) > 0)

    def _wall_direction(self) -> float:
        """Modulo a right angle."""
        blurred = cv2.GaussianBlur(self._walls.astype(np.float32), (0, 0), 2.0)
        slopes = cv2.Sobel(blurred, -1, 0, 1) + 1j * cv2.Sobel(blurred, -1, 1, 0)
        return float(np.angle((slopes**4).sum()) / 4)

    def _middles(self, columns: Array) -> Array:
        return np.asarray((columns + self._corner + 0.5) * self._cell)


def _storey(heights: Array, roofed: Array, voxel: float) -> Array:
    """What lies between a little below the floor and a little below the ceiling."""
    overhead = heights[roofed & (heights > 1.8)]
    ceiling = np.median(overhead) if len(overhead) * voxel**2 > 1.0 else np.inf
    return np.asarray((heights > -_DEEPEST_M) & (heights < min(_TALLEST_M, ceiling - _BELOW_CEILING_M)))
