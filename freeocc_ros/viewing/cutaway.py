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
_RUN_M, _RUN_SHARE = 3.2, 0.45  # a wall fills this share of a straight line through it; furniture is shorter
_OVERHANG_M, _LOWEST_OVERHANG_M = 0.4, 1.0  # what hangs on a wall that is cut would be left floating
_LARGEST_SPARED_M = 1.5  # the box of a larger match may hold enough wall to hide the room
_BEHIND_M = (0.3, 0.45, 0.6)
_OFF_THE_WALLS = np.radians(38.0)
_MOST_PLAN_CELLS = 2000  # a side


class Cutaway:
    """Azimuths point from the map to the viewer."""

    def __init__(self, grid: VoxelGrid, floor: float | None) -> None:
        self._grid, self._upright = grid, floor is not None
        centres = grid.centres(grid.occupied()["cell"])
        self.level = float(np.percentile(centres[:, 2], 1)) if floor is None else floor
        heights = centres[:, 2] - self.level
        overhead = heights[(heights > 1.8) & (grid.states(centres - (0, 0, 2 * grid.voxel)) == State.FREE)]
        ceiling = float(np.median(overhead)) if len(overhead) * grid.voxel**2 > 1.0 else np.inf
        self._top = min(_TALLEST_M, ceiling - _BELOW_CEILING_M)

        low, high = centres[:, :2].min(axis=0), centres[:, :2].max(axis=0)
        self._cell = max(grid.voxel, float((high - low).max()) / _MOST_PLAN_CELLS)
        self._corner = np.floor(low / self._cell).astype(int)
        self._shape = np.floor(high / self._cell).astype(int) + 1 - self._corner
        self._walls = self._find_walls(centres[heights < self._top])

    def best_azimuth(self, marks: Sequence[Mark] = ()) -> float:
        """Askew to the walls, from the side on which the matches are open, and else from where least is cut."""
        candidates = self._wall_direction() + _OFF_THE_WALLS + np.arange(4) * np.pi / 2
        facing = [mark.match.goal[2] + np.pi for mark in marks if mark.match.goal]

        def merit(azimuth: float) -> float:
            cut = self._near_walls(azimuth).sum() / (self._walls.sum() + 1)
            return float(np.cos(np.subtract(facing, azimuth)).sum() / max(len(facing), 1) - cut)

        return float(max(candidates, key=merit))

    def keeps(self, centres: Array, azimuth: float | None, marks: Sequence[Mark] = ()) -> Array:
        """Which of (N, 3) voxel centres stay. With no azimuth, all walls do. Small matches are never cut."""
        if not self._upright:  # without a floor, there is no telling what is a ceiling or a wall
            return np.ones(len(centres), bool)
        heights = centres[:, 2] - self.level
        kept = (heights > -_DEEPEST_M) & (heights < self._top)
        if azimuth is not None:
            near, columns = self._near_walls(azimuth), self._columns(centres)
            kept &= ~self._widened(near, _WALL_THICKNESS_M)[columns] | (heights < _SILL_M)
            beside = kept & self._widened(near, _OVERHANG_M)[columns]
            kept[beside] = self._stands(centres[beside])
        for mark in marks:
            if max(mark.match.size) <= _LARGEST_SPARED_M:
                kept |= (np.abs(centres - mark.match.position) <= np.divide(mark.match.size, 2)).all(axis=1)
        return np.asarray(kept)

    def _find_walls(self, centres: Array) -> Array:
        """Tall columns over which the camera never saw, if they reach the top or stand in a long row."""
        tops = np.full(self._shape, -np.inf)
        np.maximum.at(tops, self._columns(centres), centres[:, 2] - self.level)
        columns = np.argwhere(tops > _SHORTEST_WALL_M)
        above = tops[tuple(columns.T)] + self.level + 2 * self._grid.voxel
        open_above = self._grid.states(np.column_stack([self._middles(columns), above])) == State.FREE
        walls = np.zeros(tops.shape, np.uint8)
        walls[tuple(columns[~open_above].T)] = 1
        cells, runs = round(_RUN_M / self._cell) | 1, np.zeros(tops.shape, np.float32)
        thick = cv2.dilate(walls, np.ones((3, 3), np.uint8)).astype(np.float32)
        for angle in np.linspace(0, np.pi, 24, endpoint=False):
            line, end = np.zeros((cells, cells), np.float32), cells // 2 * np.array([np.cos(angle), np.sin(angle)])
            first, last = np.rint(cells // 2 + np.array([end, -end])).astype(int).tolist()
            cv2.line(line, first, last, (1.0,))
            runs = np.maximum(runs, cv2.filter2D(thick, -1, line / line.sum(), borderType=cv2.BORDER_CONSTANT))
        return np.asarray(walls & ((runs > _RUN_SHARE) | (tops > self._top - 2 * self._grid.voxel)))

    def _stands(self, centres: Array) -> Array:
        """Whether each is joined, through the others, to one that is low."""
        from scipy.sparse import csgraph, csr_matrix
        from scipy.spatial import KDTree

        first, second = KDTree(centres).query_pairs(1.5 * self._grid.voxel, output_type="ndarray").T
        graph = csr_matrix((np.ones(len(first), bool), (first, second)), (len(centres),) * 2)
        pieces = csgraph.connected_components(graph, directed=False)[1]
        return np.isin(pieces, pieces[centres[:, 2] - self.level < _LOWEST_OVERHANG_M])

    def _near_walls(self, azimuth: float) -> Array:
        """Walls with free space behind them."""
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
        return np.asarray((cv2.GaussianBlur(votes, (0, 0), 0.2 / self._cell) > 0) & self._walls, np.uint8)

    def _widened(self, mask: Array, metres: float) -> Array:
        side = 2 * round(metres / self._cell) + 1
        return np.asarray(cv2.dilate(mask, np.ones((side, side), np.uint8)) > 0)

    def _wall_direction(self) -> float:
        """Modulo a right angle."""
        blurred = cv2.GaussianBlur(self._walls.astype(np.float32), (0, 0), 2.0)
        slopes = cv2.Sobel(blurred, -1, 0, 1) + 1j * cv2.Sobel(blurred, -1, 1, 0)
        return float(np.angle((slopes**4).sum()) / 4)

    def _columns(self, points: Array) -> tuple[Array, ...]:
        return tuple(np.clip(np.floor(points[:, :2] / self._cell).astype(int) - self._corner, 0, self._shape - 1).T)

    def _middles(self, columns: Array) -> Array:
        return np.asarray((columns + self._corner + 0.5) * self._cell)
