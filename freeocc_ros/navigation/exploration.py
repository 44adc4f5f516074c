"""Next-best-view planning on the 2D grid."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config.robot import RobotConfig
from freeocc_ros.core.jit import compiled
from freeocc_ros.navigation.blockage import blockage
from freeocc_ros.navigation.frontiers import open_unknown
from freeocc_ros.navigation.ground import GroundMap
from freeocc_ros.navigation.reach import clearance, distance_to, way_lengths
from freeocc_ros.occupancy.grid import State

_FIRST_REACH_M = 6.0
_SPACING_M = 0.3
_SPARE_M = 0.08
"""A look leaves this much room around the robot, so that it can be reached and left."""
_RAYS, _WEDGE = 72, 11
"""A look takes in this many of the rays around: 55 degrees, which is just what a D435i sees at 4:3."""
_TRIES = 3
"""What so many looks have left unknown cannot be seen, like a black box."""
_LEAST_GAIN_M2 = 0.1
_HALVING_M = 2.5
"""A look that is this much farther away must show twice as much."""
_LONGEST_DETOUR_M, _BLOCKAGE_WORTH = 15.0, 100.0
_SAME_LOOK = (0.4, np.radians(30))


@dataclass(frozen=True)
class Look:
    x: float
    y: float
    yaw: float
    distance: float  # to drive there
    unknown: Array  # (N, 2) centres of the cells that it should show

    def gap(self, position: Array) -> float:
        return float(np.hypot(self.x - position[0], self.y - position[1]))


Surface = Callable[[GroundMap], Array]
"""For each cell of a part of the grid, the square metres of surface worth a look, for each metre of outline."""


class Explorer:
    """Chooses looks, and remembers those that were taken, so that exploring comes to an end."""

    def __init__(self, robot: RobotConfig) -> None:
        self._robot = robot
        self._taken: list[Look] = []
        self._poses = np.zeros((0, 3))

    def take(self, look: Look) -> None:
        """Call this whether or not the robot gets there."""
        self._taken.append(look)
        self._poses = np.vstack([self._poses, (look.x, look.y, look.yaw)])

    def next_look(
        self, ground: GroundMap, camera: Array, space: bool = True, surface: Surface | None = None
    ) -> Look | None:
        """The reachable pose that shows most for the way there, given the camera's (3,) position. None if done.

        What counts is unknown `space`, and what `surface` names.
        """
        if ground.floor is None:
            return None
        sight, reach = _sight(camera[2] - ground.floor), _FIRST_REACH_M
        while True:
            window = ground.around(camera, reach + sight[1])
            whole = window.cells.shape == ground.cells.shape
            worth = open_unknown(window) * np.float32(space)
            if surface:
                worth = np.where(window.cells == State.OCCUPIED, surface(window) / np.float32(window.resolution), worth)
            if (look := self._best(window, worth, camera, np.inf if whole else reach, sight)) or whole:
                return look
            reach *= 2

    def look_at_blockage(self, ground: GroundMap, camera: Array, goal: Array, trail: Array) -> Look | None:
        """None if the way to the goal is open, or if what blocks it has had its looks."""
        if ground.floor is None:
            return None
        window = ground.around(camera, float(np.abs(goal[:2] - camera[:2]).max()) + _LONGEST_DETOUR_M)
        worth = blockage(window, camera, goal, self._robot.radius, trail) * _BLOCKAGE_WORTH
        return self._best(window, worth, camera, np.inf, _sight(camera[2] - ground.floor))

    def _best(
        self, ground: GroundMap, worth: Array, camera: Array, reach: float, sight: tuple[float, float]
    ) -> Look | None:
        room, cell = clearance(ground), ground.resolution
        lengths = way_lengths(ground, room, camera, self._robot.radius)
        lattice = np.zeros(room.shape, bool)
        lattice[:: max(round(_SPACING_M / cell), 1), :: max(round(_SPACING_M / cell), 1)] = True
        ridge = room >= cv2.dilate(room, np.ones((5, 5), np.uint8))  # narrow ways may miss the lattice
        fits = (lengths < reach) & (room > self._robot.radius + _SPARE_M)
        pixels = np.ascontiguousarray(np.argwhere((lattice | ridge) & fits | (lengths == 0))[:, ::-1])
        if not (len(pixels) and worth.any()):
            return None

        nearby = np.flatnonzero(np.abs(self._poses[:, :2] - camera[:2]).max(axis=1) < reach + 2 * sight[1])
        tries = np.zeros(room.shape, np.float32)
        for index in nearby:
            seen = ground.pixels(self._taken[index].unknown)
            x, y = seen[((seen >= 0) & (seen < room.shape[::-1])).all(axis=1)].T
            tries[y, x] += 1
        worth = (worth * (tries < _TRIES) * 0.4**tries).astype(np.float32)
        walls, limits = ground.cells == State.OCCUPIED, np.array(sight) / cell
        rays = _cast(pixels, walls, worth, limits, np.zeros((0, 0), bool), 0, _RAYS) * cell**2
        gains = np.sum([np.roll(rays, shift - _WEDGE // 2, axis=1) for shift in range(_WEDGE)], axis=0)

        places, yaws = ground.centres(pixels), 2 * np.pi * np.arange(_RAYS) / _RAYS
        for x, y, yaw in self._poses[nearby]:
            same = np.hypot(*(places - (x, y)).T) < _SAME_LOOK[0], np.cos(yaws - yaw) > np.cos(_SAME_LOOK[1])
            gains[np.ix_(*same)] = 0.0
        distances = lengths[pixels[:, 1], pixels[:, 0]]
        scores = np.where(gains >= _LEAST_GAIN_M2, gains, 0.0) * 0.5 ** (distances[:, None] / _HALVING_M)
        best, ray = np.unravel_index(scores.argmax(), scores.shape)
        if not scores[best, ray]:
            return None
        shown = np.zeros(room.shape, bool)
        _cast(pixels[best : best + 1], walls, worth, limits, shown, int(ray) - _WEDGE // 2, _WEDGE)
        shown = (distance_to(shown) < 3) & (worth > 0)  # the cells between the rays
        yaw = float(np.arctan2(np.sin(yaws[ray]), np.cos(yaws[ray])))
        unknown = ground.centres(np.argwhere(shown)[:, ::-1]).astype(np.float32)
        return Look(float(places[best, 0]), float(places[best, 1]), yaw, float(distances[best]), unknown)


def _sight(height: float) -> tuple[float, float]:
    """Between which distances a camera sees the floor: not at its feet, nor where its rays only graze it."""
    near = float(np.clip(1.7 * height, 0.5, 2.5))
    return near, float(np.clip(7.0 * height, near + 1.0, 4.0))


@compiled
def _cast(pixels: Array, walls: Array, worth: Array, limits: Array, shown: Array, first: int, count: int) -> Array:
    """For each pixel and each of `count` rays, the worth of the area between the limits, and of the wall it meets."""
    gains = np.zeros((len(pixels), count))
    for ray in range(count):
        across, up = np.cos(2 * np.pi * (first + ray) / _RAYS), np.sin(2 * np.pi * (first + ray) / _RAYS)
        for i in range(len(pixels)):
            for step in range(int(limits[1])):
                x, y = int(pixels[i, 0] + 0.5 + step * across), int(pixels[i, 1] + 0.5 + step * up)
                if not (0 <= y < walls.shape[0] and 0 <= x < walls.shape[1]):
                    break
                if worth[y, x] and (step >= limits[0] or walls[y, x]):
                    gains[i, ray] += worth[y, x] * step * 2 * np.pi / _RAYS
                    if shown.size:
                        shown[y, x] = True
                if walls[y, x]:
                    break
    return gains
