"""Camera paths. Poses are map_from_camera in optical axes, with no roll."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import Trajectory
from freeocc_ros.core.poses import Pose
from scenes.shapes import Vector

START = 1000.0
"""The first stamp. It is not 0, which TF reads as "the latest"."""

_EASE_S = 0.5  # half the time over which a change of speed is spread


def aimed(eye: Vector, yaw: float, pitch: float) -> Pose:
    """Yaw turns left from +x, and pitch tilts down, in radians."""
    forward = np.array([np.cos(yaw) * np.cos(pitch), np.sin(yaw) * np.cos(pitch), -np.sin(pitch)])
    right = np.array([np.sin(yaw), -np.cos(yaw), 0.0])
    pose = np.eye(4)
    pose[:3] = np.column_stack([right, np.cross(forward, right), forward, eye])
    return pose


def look_at(eye: Vector, target: Vector) -> Pose:
    x, y, z = np.subtract(target, eye)
    return aimed(eye, np.arctan2(y, x), np.arctan2(-z, np.hypot(x, y)))


def timed(poses: Sequence[Pose] | Array, rate: float = 10.0) -> Trajectory:
    """Any poses as a path. Repeat one for a camera that stands still."""
    return Trajectory(START + np.arange(len(poses)) / rate, np.array(poses))


def glide(stops: Sequence[Pose], rate: float = 10.0, speed: float = 0.5, turn_rate: float = 0.7) -> Trajectory:
    """From rest at the first pose, smoothly past the others, to rest at the last. Limits are in m/s and rad/s."""
    poses = np.array(stops)
    yaw = np.unwrap(np.arctan2(poses[:, 0, 0], -poses[:, 1, 0]))
    keys = np.column_stack([poses[:, :3, 3], yaw, np.arctan2(-poses[:, 2, 2], -poses[:, 2, 1])])
    steps = np.diff(keys, axis=0, prepend=keys[:1])
    seconds = np.maximum(np.linalg.norm(steps[:, :3], axis=1) / speed, np.linalg.norm(steps[:, 3:], axis=1) / turn_rate)
    arrivals = _EASE_S + np.cumsum(seconds)
    times = np.arange(np.ceil((arrivals[-1] + _EASE_S) * rate) + 1) / rate
    window = np.hanning(101)
    around = times[:, None] + np.linspace(-_EASE_S, _EASE_S, len(window))
    eased = np.column_stack([np.interp(around, arrivals, key) @ window for key in keys.T]) / window.sum()
    return timed([aimed(key[:3], key[3], key[4]) for key in eased], rate)


def route(waypoints: Sequence[Vector], height: float = 1.0, pitch: float = 0.3) -> list[Pose]:
    """The stops of a robot that drives straight between (x, y) waypoints, facing ahead, and turns at each."""
    stops = []
    for start, end in pairwise(waypoints):
        yaw = np.arctan2(end[1] - start[1], end[0] - start[0])
        stops += [aimed((point[0], point[1], height), yaw, pitch) for point in (start, end)]
    return stops


def walk(waypoints: Sequence[Vector], rate: float = 10.0, speed: float = 0.5) -> Trajectory:
    """`glide` along a `route`."""
    return glide(route(waypoints), rate, speed)
