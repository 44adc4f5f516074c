"""The 2D grid for Nav2. It is cautious: a cell is free only where the floor was seen with nothing in the way."""

from dataclasses import dataclass

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config.robot import RobotConfig
from freeocc_ros.core.errors import UserError
from freeocc_ros.occupancy.floor import find_floor
from freeocc_ros.occupancy.grid import State, VoxelGrid

MAX_CELLS = 2**28

_TILE = 128
_GROWTH = 32
"""The grid's edges lie on multiples of this many cells, since each change of size makes Nav2 rebuild its costmap."""
_FLOOR_TOLERANCE_M = 0.02
_SHALLOW_DROP_M = 0.25
"""A surface up to this far below the floor is a drop. A deeper one may be the storey below, and rays must show it."""
_STOOD_RADIUS_M = 0.1
"""Less than the robot's radius, because the camera may sit at its very front."""
_UNSEEN_FLOOR_BAND_M = 0.3
"""With no floor in view, what lies within this height of the camera is an obstacle."""


@dataclass(frozen=True)
class GroundMap:
    cells: Array  # (rows, columns) int8 of State; rows run along y
    origin: tuple[float, float]  # the corner of cell (0, 0)
    resolution: float
    floor: float | None  # its height

    def pixels(self, points: Array) -> Array:
        """(..., 2) column and row of (..., 2 or more) points."""
        return np.floor((points[..., :2] - np.array(self.origin)) / self.resolution).astype(int)


class GroundMapper:
    """Follows a VoxelGrid, and reads again only the part that changed."""

    def __init__(self, grid: VoxelGrid, robot: RobotConfig) -> None:
        self._grid, self._robot = grid, robot
        self._revision = -1
        self._level: float | None = None  # of the floor or, until there is one, of the camera
        self._box = np.zeros((2, 2), int)
        self._seen = np.zeros((0, 0), np.int8)  # [x, y]
        self._current = GroundMap(np.full((1, 1), State.UNKNOWN, np.int8), (0.0, 0.0), grid.voxel, None)

    def current(self) -> GroundMap:
        """The same object for as long as the grid does not change."""
        grid = self._grid
        if grid.revision == self._revision:
            return self._current
        changed, self._revision = grid.changed_since(self._revision), grid.revision
        if grid.position is None or (grid.extent[0] >= grid.extent[1]).any():
            self._level = None
            self._current = GroundMap(np.full((1, 1), State.UNKNOWN, np.int8), (0.0, 0.0), grid.voxel, None)
            return self._current

        floor = find_floor(grid, self._robot)
        if floor is None and changed is not None:
            floor = self._current.floor
        level = float(grid.position[2]) if floor is None else floor
        if changed is None or self._level is None or abs(level - self._level) > _FLOOR_TOLERANCE_M:
            self._level, self._box, self._seen, changed = level, np.zeros((2, 2), int), self._seen[:0, :0], grid.extent
        floor = None if floor is None else self._level
        self._grow()
        self._read(changed[:, :2], self._level, floor is not None)

        origin = float(self._box[0, 0] * grid.voxel), float(self._box[0, 1] * grid.voxel)
        self._current = GroundMap(cv2.transpose(self._seen), origin, grid.voxel, floor)
        self._free_where_stood()
        return self._current

    def _grow(self) -> None:
        extent = self._grid.extent[:, :2]
        box = np.array([extent[0] // _GROWTH, -(-extent[1] // _GROWTH)]) * _GROWTH
        if np.array_equal(box, self._box):
            return
        if (size := box[1] - box[0]).prod() > MAX_CELLS:
            self._revision = -1
            raise UserError(f"The 2D grid would be {size[0]} by {size[1]} cells, and {MAX_CELLS} is the most. Use larger voxels.")
        seen = np.full(size, State.UNKNOWN, np.int8)
        x, y = self._box[0] - box[0]
        if self._seen.size:
            seen[x : x + self._seen.shape[0], y : y + self._seen.shape[1]] = self._seen
        self._box, self._seen = box, seen

    def _read(self, box: Array, level: float, has_floor: bool) -> None:
        band = (-_SHALLOW_DROP_M - self._robot.step, self._robot.height) if has_floor else (-_UNSEEN_FLOOR_BAND_M, _UNSEEN_FLOOR_BAND_M)
        bottom, top = np.floor((level + np.array(band)) / self._grid.voxel).astype(int)
        for x in range(box[0, 0], box[1, 0], _TILE):
            for y in range(box[0, 1], box[1, 1], _TILE):
                end_x, end_y = np.minimum((x + _TILE, y + _TILE), box[1])
                states, heights = self._grid.read_box(np.array([x, y, bottom]), np.array([end_x, end_y, top + 1]))
                if has_floor:
                    centres = (np.arange(bottom, top + 1) + 0.5) * self._grid.voxel
                    cells = _classify(states, heights - np.float32(level), centres - level, self._robot)
                else:
                    cells = np.where((states == State.OCCUPIED).any(axis=2), State.OCCUPIED, State.UNKNOWN)
                left, back = (x, y) - self._box[0]
                self._seen[left : left + cells.shape[0], back : back + cells.shape[1]] = cells

    def _free_where_stood(self) -> None:
        ground, grid = self._current, self._grid
        if ground.floor is None or grid.position is None:
            return
        radius = int(min(_STOOD_RADIUS_M, self._robot.radius) / grid.voxel)
        offsets = np.indices((2 * radius + 1,) * 2).reshape(2, -1).T - radius
        same_storey = grid.trail[np.abs(grid.trail[:, 2] - grid.position[2]) < 0.5]
        pixels = (ground.pixels(same_storey)[:, None] + offsets[np.hypot(*offsets.T) <= radius]).reshape(-1, 2)
        column, row = pixels[((pixels >= 0) & (pixels < ground.cells.shape[::-1])).all(axis=1)].T
        ground.cells[row, column] = np.maximum(ground.cells[row, column], np.int8(State.FREE))


def ground_map(grid: VoxelGrid, robot: RobotConfig) -> GroundMap:
    return GroundMapper(grid, robot).current()


def _classify(states: Array, heights: Array, centres: Array, robot: RobotConfig) -> Array:
    """Columns of voxels to cells. `heights` of surfaces and `centres` of layers are relative to the floor."""
    occupied = states == State.OCCUPIED
    in_band = (heights > robot.step) & (heights <= robot.height)
    floor = (occupied & (np.abs(heights) <= robot.step)).any(axis=2)
    drop = ((occupied & (heights < -robot.step)) | ((states == State.FREE) & (centres < -robot.step))).any(axis=2)
    cells = np.full(states.shape[:2], State.UNKNOWN, np.int8)
    cells[floor & ~in_band.any(axis=2)] = State.FREE
    cells[(occupied & in_band).any(axis=2) | (drop & ~floor)] = State.OCCUPIED
    return cells
