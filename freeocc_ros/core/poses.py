"""Poses are 4x4 float64 matrices: `a_from_b @ point_in_b` is the point in a. Quaternions are xyzw."""

from typing import TypeAlias

import numpy as np

from freeocc_ros.core.arrays import Array

Pose: TypeAlias = Array
Vector: TypeAlias = tuple[float, float, float]

MAX_DISTANCE_M = 10_000.0
"""How far from the map's origin a camera may be. Float32 positions still resolve a millimetre there."""

OPTICAL_IN = {
    "optical": np.eye(4),
    "body": np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]]),  # x forward, y left, z up
    "opengl": np.diag([1.0, -1.0, -1.0, 1.0]),  # x right, y up, z backward
}
"""The pose of a camera's optical frame in its frame of each convention."""


def transform(pose: Pose, points: Array) -> Array:
    """Apply a pose to (..., 3) points."""
    return np.asarray(points @ pose[:3, :3].T + pose[:3, 3])


def separation(first: Pose, second: Pose) -> tuple[float, float]:
    """The distance in metres and the angle in radians between two rigid poses."""
    cosine = (float(np.vdot(first[:3, :3], second[:3, :3])) - 1.0) / 2.0
    return float(np.linalg.norm(first[:3, 3] - second[:3, 3])), float(np.arccos(min(1.0, max(-1.0, cosine))))
