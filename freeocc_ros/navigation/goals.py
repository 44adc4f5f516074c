"""Where a robot can stand to face an object."""

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config.robot import RobotConfig
from freeocc_ros.core.poses import Vector
from freeocc_ros.navigation.ground import GroundMap, GroundMapper
from freeocc_ros.navigation.reach import clearance, distance_to
from freeocc_ros.navigation.trail import body_reach
from freeocc_ros.occupancy.grid import State, VoxelGrid

FARTHEST_M = 2.0
"""From the goal to the object's box."""
_COMFORT_M = 0.3
"""The wanted gap between the robot's edge and the object's box."""
_BLIND_ZONE_M = 1.5
"""A camera can't see the floor at its own feet, so the way to a goal may cross unseen cells this near its trail."""
_BEARINGS = 48
_SIGHT_TOLERANCE_M = 0.1
"""What lies this close to the object's box doesn't hide it."""


class GoalFinder:
    """Follows a VoxelGrid."""

    def __init__(self, grid: VoxelGrid, robot: RobotConfig) -> None:
        self._grid, self._robot = grid, robot
        self.mapper = GroundMapper(grid, robot)
        self._ground: GroundMap | None = None
        self._standable = np.zeros((0, 0), bool)

    def refresh(self) -> GroundMap:
        """Catch up with the grid. `goal` does so too, but then takes longer."""
        ground = self.mapper.current()
        if ground is not self._ground:
            self._ground, self._standable = ground, self._find_standable(ground)
        return ground

    def goal(self, position: Vector, size: Vector) -> tuple[float, float, float] | None:
        """x, y and yaw: the whole robot is on free cells that it can reach, with the object's box in plain sight."""
        ground, camera = self.refresh(), self._grid.position
        if ground.floor is None or camera is None:
            return None
        centre, half = np.array(position), np.array(size) / 2
        low = np.maximum(ground.pixels(centre - half - FARTHEST_M), 0)
        high = np.maximum(ground.pixels(centre + half + FARTHEST_M) + 1, 0)
        rows, columns = np.nonzero(self._standable[low[1] : high[1], low[0] : high[0]])
        places = ground.centres(np.stack([columns, rows], axis=1) + low)
        offsets = centre[:2] - places
        gaps = np.hypot(*np.maximum(np.abs(offsets) - half[:2], 0.0).T)
        costs = np.abs(gaps - self._robot.radius - _COMFORT_M) + 0.1 * np.hypot(*offsets.T)

        yaws = np.arctan2(offsets[:, 1], offsets[:, 0])
        by_cost = np.flatnonzero(gaps <= FARTHEST_M)
        by_cost = by_cost[np.argsort(costs[by_cost], kind="stable")]
        _, firsts = np.unique(np.floor(yaws[by_cost] * _BEARINGS / (2 * np.pi)), return_index=True)
        best = by_cost[np.sort(firsts)]
        eyes = np.column_stack([places[best], np.full(len(best), camera[2])])
        chosen = best[self._in_sight(eyes, centre, half)]
        if not len(chosen):
            return None
        return float(places[chosen[0], 0]), float(places[chosen[0], 1]), float(yaws[chosen[0]])

    def goal_among(self, places: Array, target: Vector) -> tuple[float, float, float] | None:
        """Of (N, 3) places on a floor, the one nearest a target where the robot can stand. It faces their middle."""
        ground = self.refresh()
        if ground.floor is None or abs(ground.floor - target[2]) > 1.0:
            return None
        pixels = np.clip(ground.pixels(places), 0, np.array(self._standable.shape[::-1]) - 1)
        if not len(stands := ground.centres(pixels[self._standable[pixels[:, 1], pixels[:, 0]]])):
            return None
        x, y = stands[np.linalg.norm(stands - target[:2], axis=1).argmin()].tolist()
        return x, y, float(np.arctan2(places[:, 1].mean() - y, places[:, 0].mean() - x))

    def _in_sight(self, eyes: Array, centre: Array, half: Array) -> Array:
        """Whether nothing occupied stands between each eye and the nearest upper part of the box."""
        targets = np.clip(eyes, centre - half * (0.5, 0.5, 0.0), centre + half * (0.5, 0.5, 1.0))
        steps = int(2 * np.linalg.norm(targets - eyes, axis=1).max(initial=0.0) / self._grid.voxel) + 2
        lines = np.linspace(eyes, targets, steps, axis=1)
        blocked = self._grid.states(lines).reshape(len(eyes), steps) == State.OCCUPIED
        # Sideways the slack is only a voxel: more would let a goal look through the wall on which a picture hangs.
        slack = np.array([self._grid.voxel, self._grid.voxel, _SIGHT_TOLERANCE_M])
        outside = (np.abs(lines - centre) > half + slack).any(axis=2)
        return np.asarray(~(blocked & outside).any(axis=1))

    def _find_standable(self, ground: GroundMap) -> Array:
        grid, free = self._grid, ground.cells == State.FREE
        if grid.position is None or not free.any():
            return np.zeros(free.shape, bool)
        radius = body_reach(self._robot, ground.resolution) / ground.resolution
        trail = grid.storey_trail
        column, row = np.clip(ground.pixels(np.vstack([trail, grid.position])), 0, np.array(free.shape[::-1]) - 1).T
        visited = np.zeros_like(free)
        visited[row, column] = True
        known = free | (distance_to(visited) < _BLIND_ZONE_M / ground.resolution)
        passable = known & (distance_to(ground.cells == State.OCCUPIED) > radius)
        _, regions = cv2.connectedComponents(passable.view(np.uint8))
        # The robot is in the region that it was last seen in; next to an obstacle, in the one that it came from.
        stands = np.flatnonzero(regions[row, column])
        if not len(stands):
            return np.zeros(free.shape, bool)
        nearest = stands[np.argmin(np.hypot(column[stands] - column[-1], row[stands] - row[-1]))]
        roomy = clearance(ground) > radius * ground.resolution
        return np.asarray(roomy & (regions == regions[row[nearest], column[nearest]]))
