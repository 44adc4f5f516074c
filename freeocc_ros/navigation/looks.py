"""Where a robot should look next, by its map."""

from enum import IntEnum
from functools import partial

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config.robot import RobotConfig
from freeocc_ros.core.updates import UNTAGGED
from freeocc_ros.navigation.exploration import Explorer, Look
from freeocc_ros.navigation.ground import GroundMap, GroundMapper
from freeocc_ros.occupancy.grid import VoxelGrid

_THERE_M = 0.5
_ABOVE_FLOOR_M, _ABOVE_CAMERA_M = 0.15, 0.5
"""Untagged surface counts between these heights."""
_GATHERED_M = 1.0  # so that the edge of a table stands for what is on it
_VOXELS_THICK = 3


class Target(IntEnum):
    ANYTHING = 0  # which leaves out surface where none is tagged, as in a map of geometry only
    UNKNOWN_SPACE = 1
    UNTAGGED_SURFACE = 2


class LookFinder:
    """Follows a VoxelGrid. A look that it gave counts as taken once the robot has been seen there."""

    def __init__(self, grid: VoxelGrid, robot: RobotConfig, mapper: GroundMapper | None = None) -> None:
        self._grid, self._mapper = grid, mapper or GroundMapper(grid, robot)
        self._robot, self._explorer = robot, Explorer(robot)
        self._goal, self._towards_goal = np.full(2, np.nan), Explorer(robot)
        self._given: Look | None = None
        self._given_at, self._given_for = 0.0, (-1, Target.ANYTHING)  # the map's stamp; its revision

    def next_look(self, target: Target = Target.ANYTHING, skip: bool = False) -> Look | None:
        """None once the robot can reach no place that would show more. `skip` gives up the last look."""
        grid, given = self._grid, self._given
        if grid.position is None:
            return None
        if given and (skip or (grid.stamp != self._given_at and given.gap(grid.position) < _THERE_M)):
            self._explorer.take(given)
        elif self._given_for == (grid.revision, target):
            return given
        surface = None if target == Target.UNKNOWN_SPACE else partial(self._untagged, target, grid.position[2])
        space = target != Target.UNTAGGED_SURFACE
        self._given = self._explorer.next_look(self._mapper.current(), grid.position, space, surface)
        self._given_at, self._given_for = grid.stamp, (grid.revision, target)
        return self._given

    def look_towards(self, goal: Array) -> Look | None:
        """At what blocks the way to a goal, or None. Each such look is given once, until None or another goal."""
        if (position := self._grid.position) is None:
            return None
        if not np.array_equal(goal[:2], self._goal):
            self._goal, self._towards_goal = goal[:2].copy(), Explorer(self._robot)
        look = self._towards_goal.look_at_blockage(self._mapper.current(), position, goal, self._grid.storey_trail)
        if look:
            self._towards_goal.take(look)
        else:
            self._goal = np.full(2, np.nan)
        return look

    def _untagged(self, target: Target, camera_height: float, ground: GroundMap) -> Array:
        """Around each cell where most surface is untagged, its area for each metre of outline."""
        grid, shape, floor = self._grid, ground.cells.shape, ground.floor or 0.0
        low = np.rint(np.array([*ground.origin, floor + _ABOVE_FLOOR_M]) / grid.voxel).astype(int)
        high = np.array([*(low[:2] + shape[::-1]), (camera_height + _ABOVE_CAMERA_M) // grid.voxel], int)
        voxels = grid.occupied_between(low, high)
        voxels = voxels[((voxels["cell"] >= low) & (voxels["cell"] < high)).all(axis=1)]
        if target == Target.ANYTHING and (voxels["patch"] <= UNTAGGED).all():
            return np.zeros(shape, np.float32)
        x, y, _ = (voxels["cell"] - low).T
        slots = 2 * (y * shape[1] + x) + (voxels["patch"] == UNTAGGED)
        counts = np.bincount(slots, minlength=2 * ground.cells.size).reshape(*shape, 2).astype(np.float32)
        side = int(_GATHERED_M / grid.voxel) | 1
        tagged, untagged = cv2.split(cv2.boxFilter(counts, -1, (side, side), normalize=False))
        return np.asarray(untagged * (untagged > tagged) * grid.voxel / side / _VOXELS_THICK)
