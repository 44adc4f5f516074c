"""A round robot on two wheels, with a D435i and odometry that drifts."""

from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import Pose
from scenes.interior import FLOOR
from scenes.paths import START, aimed
from scenes.scene import Scene
from scenes.sensor import d435i, noisy_colour, noisy_depth

CAMERA = d435i(212, 120)
DRIFT = 0.02
"""Odometry overstates distances and turns by this share, and veers by a quarter as many radians a metre."""


@dataclass(frozen=True)
class Rig:
    height: float  # of the robot
    camera_height: float
    pitch: float  # degrees down
    ahead: float = 0.0  # from the robot's centre to the camera

    def camera_at(self, pose: Array, floor: float) -> Pose:
        x, y, yaw = pose
        eye = x + self.ahead * np.cos(yaw), y + self.ahead * np.sin(yaw), floor + self.camera_height
        return aimed(eye, yaw, np.radians(self.pitch))

    @property
    def mount(self) -> Pose:
        return self.camera_at(np.zeros(3), 0.0)

    def base_under(self, camera: Pose) -> Array:
        yaw = np.arctan2(camera[0, 0], -camera[1, 0])
        return np.array([camera[0, 3] - self.ahead * np.cos(yaw), camera[1, 3] - self.ahead * np.sin(yaw), yaw])


class Robot:
    """Poses are x, y and yaw. It starts at the scene's origin, facing any way, and odometry counts from there."""

    def __init__(self, rig: Rig, seed: int) -> None:
        self.rig, self._rng = rig, np.random.default_rng(seed)
        self.pose = np.array([0.0, 0.0, self._rng.uniform(-np.pi, np.pi)])
        self.odometry, self.stamp, self.travelled = np.zeros(3), START, 0.0
        self._first_yaw = self.pose[2]
        self._floor = -self._rng.uniform(0.0, 0.05)  # so that the floor lies anywhere in its voxel

    def in_map(self, places: Array) -> Array:
        """Where (..., 2) places of the scene lie in a map without error."""
        cos, sin = np.cos(self._first_yaw), np.sin(self._first_yaw)
        return np.asarray(places @ np.array([[cos, -sin], [sin, cos]]))

    def drive(self, speed: float, turn_rate: float, seconds: float) -> None:
        distance, turn = speed * seconds, turn_rate * seconds
        self.pose = _advanced(self.pose, distance, turn)
        self.odometry = _advanced(self.odometry, (1 + DRIFT) * distance, (1 + DRIFT) * turn + DRIFT / 4 * distance)
        self.stamp, self.travelled = self.stamp + seconds, self.travelled + abs(distance)

    def frame(self, scene: Scene, black: str = "") -> Frame:
        """The object named `black` gives no depth."""
        view = scene.render(CAMERA, self.rig.camera_at(self.pose, FLOOR))
        colour, depth = noisy_colour(view.colour, self._rng), noisy_depth(view.depth, self._rng)
        if black in scene.names:
            depth[view.ids == scene.names.index(black)] = 0.0
        odometry = self.rig.camera_at(self.odometry, self._floor)
        return Frame(self.stamp, CAMERA, colour, depth, odometry_pose=odometry, mount=self.rig.mount)


def _advanced(pose: Array, distance: float, turn: float) -> Array:
    return pose + np.array([distance * np.cos(pose[2] + turn / 2), distance * np.sin(pose[2] + turn / 2), turn])
