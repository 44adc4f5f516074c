"""The 2D grid for Nav2. It is cautious: a cell is free only where the floor was seen with nothing in the way."""

from dataclasses import dataclass

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config.robot import RobotConfig
from freeocc_ros.core.errors import UserError
from freeocc_ros.navigation.columns import TILE, classify_columns, follow_floor
from freeocc_ros.navigation.floor import find_floor
from freeocc_ros.occupancy.grid import State, VoxelGrid

MAX_CELLS = 2**28

_GROWTH = 32
"""The grid's edges lie on multiples of this many cells, since each change of size makes Nav2 rebuild its costmap."""
_GAP_M = 0.2
"""A gap this narrow among obstacles is never free: it may be a table top that the rays, at a grazing angle, skipped."""
_STOOD_RADIUS_M = 0.1
"""Less than the robot's radius, because the camera may sit at its very front."""
_UNSEEN_FLOOR_BAND_M = 0.3
"""With no floor in view, what lies within this height of the camera is an obstacle."""


@dataclass(frozen=True)
class GroundMap:
    cells: Array  # (rows, columns) int8 of State; rows run along y
    origin: tuple[float, float]  # the corner of cell (0, 0)
    resolution: float
    floor: float | None  # its height near the camera

    def pixels(self, points: Array) -> Array:
        """(..., 2) column and row of (..., 2 or more) points."""
        return np.asarray((points[..., :2] - np.array(self.origin)) // self.resolution, int)


class GroundMapper:
    """Follows a VoxelGrid, and reads again only the part that changed."""

    def __init__(self, grid: VoxelGrid, robot: RobotConfig) -> None:
        self._grid, self._robot = grid, robot
        self._revision = -1
        self._seed: Array | None = None  # a point of the floor
        self._box = np.zeros((2, 2), int)
        self._seen = np.zeros((0, 0), np.int8)  # [x, y]
        self._floor = np.zeros((0, 0), np.float32)  # its height in each tile of cells
        self._current = GroundMap(np.full((1, 1), State.UNKNOWN, np.int8), (0.0, 0.0), grid.voxel, None)

    def current(self) -> GroundMap:
        """The same object for as long as the grid does not change."""
        grid = self._grid
        if grid.revision == self._revision:
            return self._current
        changed, self._revision = grid.changed_since(self._revision), grid.revision
        if grid.position is None or not grid.scaled or (grid.extent[0] >= grid.extent[1]).any():
            self._seed = None
            self._current = GroundMap(np.full((1, 1), State.UNKNOWN, np.int8), (0.0, 0.0), grid.voxel, None)
            return self._current

        self._grow()
        seed = find_floor(grid, self._robot)
        if seed is None and changed is not None:
            seed = self._seed
        if changed is None or seed is None or not self._continues(seed):
            changed = grid.extent
            self._seen[:], self._floor[:] = State.UNKNOWN, np.nan
        self._seed = seed
        self._read(changed[:, :2], grid.position)

        floor = None if seed is None else float(seed[2])
        origin = float(self._box[0, 0] * grid.voxel), float(self._box[0, 1] * grid.voxel)
        self._current = GroundMap(cv2.transpose(self._seen), origin, grid.voxel, floor)
        self._free_where_stood()
        self._doubt_gaps()
        return self._current

    def _grow(self) -> None:
        extent = self._grid.extent[:, :2]
        box = np.array([extent[0] // _GROWTH, -(-extent[1] // _GROWTH)]) * _GROWTH
        if np.array_equal(box, self._box):
            return
        if (size := box[1] - box[0]).prod() > MAX_CELLS:
            self._revision = -1
            raise UserError(
                f"The 2D grid would be {size[0]} by {size[1]} cells, and {MAX_CELLS} is the most. Use larger voxels."
            )
        seen, floor = np.full(size, State.UNKNOWN, np.int8), np.full(size // TILE, np.nan, np.float32)
        if (self._box[0] >= box[0]).all() and (self._box[1] <= box[1]).all():
            (x, y), (end_x, end_y) = self._box - box[0]
            seen[x:end_x, y:end_y] = self._seen
            floor[x // TILE : end_x // TILE, y // TILE : end_y // TILE] = self._floor
        self._box, self._seen, self._floor = box, seen, floor

    def _tile_of(self, point: Array) -> Array:
        tile = (np.floor(point[:2] / self._grid.voxel).astype(int) - self._box[0]) // TILE
        return np.asarray(np.clip(tile, 0, np.array(self._floor.shape) - 1))

    def _continues(self, seed: Array) -> bool:
        """Whether a point lies on the floor that has been followed so far, and not on another level."""
        return self._seed is not None and bool(
            abs(self._floor[tuple(self._tile_of(seed))] - seed[2]) < self._robot.step
        )

    def _read(self, box: Array, camera: Array) -> None:
        tables, robot, corner = self._grid.tables, self._robot, self._box[0]
        if (box[0] >= box[1]).any():
            return
        low, high = (box[0] - corner) // TILE, -((corner - box[1]) // TILE)
        if self._seed is not None:
            start = self._tile_of(self._seed)
            low, high = np.minimum(low, start), np.maximum(high, start + 1)
        floor = np.full(high - low, camera[2] - _UNSEEN_FLOOR_BAND_M, np.float32)
        cells, first = np.empty((high - low) * TILE, np.int8), corner + low * TILE
        if self._seed is None:
            classify_columns(tables, first, floor, 0.0, 2 * _UNSEEN_FLOOR_BAND_M, False, cells)
        else:
            follow_floor(tables, first, start - low, float(self._seed[2]), floor)
            classify_columns(tables, first, floor, robot.step, robot.height, True, cells)
        self._floor[low[0] : high[0], low[1] : high[1]] = floor
        self._seen[low[0] * TILE : high[0] * TILE, low[1] * TILE : high[1] * TILE] = cells

    def _doubt_gaps(self) -> None:
        cells, side = self._current.cells, 2 * max(round(_GAP_M / 2 / self._grid.voxel), 1) + 1
        obstacles = (cells == State.OCCUPIED).view(np.uint8)
        square = np.ones((side, side), np.uint8)
        closed = cv2.morphologyEx(obstacles, cv2.MORPH_CLOSE, square, borderType=cv2.BORDER_CONSTANT, borderValue=0)
        cells[closed > obstacles] = State.UNKNOWN

    def _free_where_stood(self) -> None:
        ground, grid = self._current, self._grid
        if ground.floor is None:
            return
        radius = int(min(_STOOD_RADIUS_M, self._robot.radius) / grid.voxel)
        offsets = np.indices((2 * radius + 1,) * 2).reshape(2, -1).T - radius
        pixels = (ground.pixels(grid.storey_trail)[:, None] + offsets[np.hypot(*offsets.T) <= radius]).reshape(-1, 2)
        column, row = pixels[((pixels >= 0) & (pixels < ground.cells.shape[::-1])).all(axis=1)].T
        ground.cells[row, column] = np.maximum(ground.cells[row, column], np.int8(State.FREE))


def ground_map(grid: VoxelGrid, robot: RobotConfig) -> GroundMap:
    return GroundMapper(grid, robot).current()
