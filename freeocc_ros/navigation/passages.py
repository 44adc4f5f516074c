"""An obstacle that the robot has driven through is gone, until it is seen again."""

from collections import deque

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config.robot import RobotConfig
from freeocc_ros.navigation.columns import SKIN_M
from freeocc_ros.navigation.trail import body_reach
from freeocc_ros.occupancy.grid import VoxelGrid

_PASSAGE_M = (0.5, 1.5)
_BEYOND_M = 0.15
"""The camera must have come from this far before an obstacle and gone this far past it: to touch it is not enough."""
_LEVEL_M = 0.02
"""A camera whose height changes by more is in someone's hand, and may pass over a table."""


class Passages:
    """The places where the robot drove through an obstacle, and when."""

    def __init__(self) -> None:
        self.places, self._stamps = np.zeros((0, 2)), np.zeros(0)
        self._recent: deque[Array] = deque(maxlen=64)

    def stretch(self, position: Array, spacing: float) -> Array:
        """The (N, 2) places that the camera has just passed through, on its way to this position."""
        if not self._recent or np.linalg.norm(position - self._recent[0]) > spacing:
            self._recent.appendleft(position)
        for earlier in self._recent:
            length = float(np.linalg.norm(position - earlier))
            if abs(position[2] - earlier[2]) > _LEVEL_M or length > _PASSAGE_M[1]:
                break
            if length >= _PASSAGE_M[0]:
                shares = np.arange(_BEYOND_M, length - _BEYOND_M, spacing / 2) / length
                return np.asarray(earlier[:2] + shares[:, None] * (position - earlier)[:2])
        return np.zeros((0, 2))

    def add(self, places: Array, stamp: float) -> None:
        self.places, self._stamps = np.vstack([self.places, places]), np.append(self._stamps, [stamp] * len(places))

    def outdate(self, grid: VoxelGrid, robot: RobotConfig, cells: Array, floor: float) -> Array:
        """Those of (N, 2) neighbouring columns that have floor, and whose obstacle was last seen before a passage."""
        near = np.linalg.norm(grid.centres(cells)[:, None] - self.places, axis=2) <= body_reach(robot, grid.voxel)
        if not near.any():
            return cells[:0]
        passed = np.where(near, self._stamps, -np.inf).max(axis=1)
        low = np.array([*cells.min(axis=0), (floor - SKIN_M) // grid.voxel], int)
        high = np.array([*cells.max(axis=0), (floor + robot.height) // grid.voxel], int) + 1
        voxels = grid.occupied_between(low, high)
        above, own = voxels["point"][:, 2] - floor, (voxels["cell"][:, :2] == cells[:, None]).all(axis=2)
        since = own & (above > robot.step) & (above <= robot.height) & (voxels["last_seen"] >= passed[:, None])
        return np.asarray(cells[near.any(axis=1) & (own & (above < SKIN_M)).any(axis=1) & ~since.any(axis=1)])
