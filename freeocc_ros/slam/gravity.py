"""Which way is up: by odometry, else by gravity, sharpened or replaced by the floor, which the mount helps to find."""

import math
from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import Pose
from freeocc_ros.slam.rigid import from_twist

UPRIGHT = np.array([0.0, -1.0, 0.0])
"""Up, in the axes of a camera that is held level."""

SURE_WEIGHT = math.radians(1.5) ** -2
_GRAVITY_WEIGHT = math.radians(10.0) ** -2  # a carried camera accelerates, and cheap sensors are biased
_CONE_KNOWN, _CONE_GRAVITY, _CONE_UNKNOWN = math.radians(3.0), math.radians(15.0), math.radians(65.0)
_CONE_LOST = math.radians(35.0)
_PARALLEL = math.cos(math.radians(8.0))
_MIN_FLOOR_SAMPLES = 120


@dataclass(frozen=True)
class Up:
    direction: Array  # a unit vector in the camera's axes
    weight: float  # 1/rad²


def measure_up(frame: Frame, surfaces: Array, expected: Array | None, doubt: float) -> Up:
    """`surfaces` are the finest of a template. `expected` is up by the camera's pose, give or take `doubt`."""
    if frame.odometry_pose is not None:
        return Up(frame.odometry_pose[2, :3], SURE_WEIGHT)
    gravity, usual = _gravity(frame), UPRIGHT if frame.mount is None else frame.mount[2, :3]
    if expected is not None and doubt < (math.inf if gravity is None else _CONE_GRAVITY):
        floor = _floor_normal(surfaces, expected, min(_CONE_KNOWN + 2.0 * doubt, _CONE_LOST))
    elif gravity is not None:
        floor = _floor_normal(surfaces, gravity, _CONE_GRAVITY)
    else:
        floor = _floor_normal(surfaces, usual, _CONE_UNKNOWN)
    if floor is not None:
        return Up(floor, SURE_WEIGHT)
    return Up(usual, 0.0) if gravity is None else Up(gravity, _GRAVITY_WEIGHT)


def first_pose(up: Array) -> Pose:
    """At the origin, level, and facing along x."""
    left = np.cross(up, (0.0, 0.0, 1.0) if abs(up[2]) < 0.99 else UPRIGHT)
    left /= np.linalg.norm(left)
    pose = np.eye(4)
    pose[:3, :3] = np.cross(left, up), left, up
    return pose


def gravity_alignment(up: Array, pivot: Array) -> Pose:
    """The shortest turn about a point that makes a direction the z axis."""
    axis = np.array([up[1], -up[0], 0.0])
    length = float(np.linalg.norm(axis))
    turn = from_twist(np.concatenate([axis / max(length, 1e-12) * math.atan2(length, up[2]), np.zeros(3)]))
    turn[:3, 3] = pivot - turn[:3, :3] @ pivot
    return turn


def _gravity(frame: Frame) -> Array | None:
    forces = np.zeros((0, 3)) if frame.imu is None else frame.imu[:, 4:]
    forces = forces[np.isfinite(forces).all(axis=1)]
    force = forces.sum(axis=0) / max(len(forces), 1)
    size = np.linalg.norm(force)
    return force / size if 7.0 < size < 13.0 else None


def _floor_normal(surfaces: Array, guess: Array, cone: float) -> Array | None:
    """Of the largest plane that faces up within the cone. A table serves as well as the floor."""
    points, normals = surfaces[:, :3].astype(float), surfaces[:, 3:].astype(float)
    candidates = normals[normals @ guess > math.cos(cone)]
    if len(candidates) == 0:
        return None
    candidates = candidates[:: 1 + len(candidates) // 40]
    cosines = candidates @ normals.T
    level = cosines > _PARALLEL
    votes = level.sum(axis=1) + 0.3 * (np.abs(cosines) < 0.1).sum(axis=1)  # walls vote too
    votes *= (level.sum(axis=1) >= _MIN_FLOOR_SAMPLES) * (candidates @ guess)
    if not votes.any():
        return None
    normal = normals[level[votes.argmax()]].mean(axis=0)
    normal /= np.linalg.norm(normal)
    flat = points[normals @ normal > _PARALLEL]
    for _ in range(3):
        heights = flat @ normal
        trials = heights[:: 1 + len(heights) // 40]
        near = np.abs(heights - trials[:, None]) < 0.01 + 0.01 * flat[:, 2]
        plane = flat[near[near.sum(axis=1).argmax()]]
        if len(plane) < _MIN_FLOOR_SAMPLES:
            return None
        spreads, axes = np.linalg.eigh(np.cov(plane.T))
        normal = axes[:, 0] * np.sign(axes[:, 0] @ normal)
    broad = spreads[1] > 0.08**2
    return normal if broad and normal @ guess > math.cos(cone) else None
