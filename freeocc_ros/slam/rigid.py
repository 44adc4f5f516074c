"""Arithmetic on rigid poses."""

import math

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled
from freeocc_ros.core.poses import Pose

Gap = tuple[float, float]
"""Metres and radians, as `separation` gives them."""


def inverse(pose: Pose) -> Pose:
    inverted = np.eye(4)
    inverted[:3, :3] = pose[:3, :3].T
    inverted[:3, 3] = -pose[:3, 3] @ pose[:3, :3]
    return inverted


def exceeds(gap: Gap, limit: Gap) -> bool:
    return gap[0] >= limit[0] or gap[1] >= limit[1]


@compiled
def from_twist(twist: Array) -> Pose:
    """A rotation vector and a translation, in GTSAM's order, as a pose."""
    angle = max(math.sqrt(twist[0] ** 2 + twist[1] ** 2 + twist[2] ** 2), 1e-12)
    sine, cosine = math.sin(angle) / angle, math.cos(angle)
    pose = np.zeros((4, 4))
    pose[3, 3] = 1.0
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        outer = (1.0 - cosine) / angle**2 * twist[i]
        pose[i, i] = outer * twist[i] + cosine
        pose[i, j] = outer * twist[j] - sine * twist[k]
        pose[i, k] = outer * twist[k] + sine * twist[j]
        pose[i, 3] = twist[3 + i]
    return pose


@compiled
def to_twist(pose: Pose) -> Array:
    """The inverse of `from_twist`, for less than half a turn."""
    x, y, z = pose[2, 1] - pose[1, 2], pose[0, 2] - pose[2, 0], pose[1, 0] - pose[0, 1]
    sine = max(math.sqrt(x * x + y * y + z * z), 1e-12)
    scale = math.atan2(sine, pose[0, 0] + pose[1, 1] + pose[2, 2] - 1.0) / sine
    return np.array([x * scale, y * scale, z * scale, pose[0, 3], pose[1, 3], pose[2, 3]])


def tidied(pose: Pose) -> Pose:
    """The pose without the rounding errors that `inverse` would amplify along a chain."""
    tidy = pose.copy()
    tidy[:3, :3] = 1.5 * pose[:3, :3] - 0.5 * pose[:3, :3] @ pose[:3, :3].T @ pose[:3, :3]
    return tidy


def adjoint(pose: Pose) -> Array:
    """(6, 6): turns a twist in b's axes into the same motion in a's, for `pose` = a_from_b."""
    x, y, z = pose[:3, 3]
    matrix = np.zeros((6, 6))
    matrix[:3, :3] = matrix[3:, 3:] = pose[:3, :3]
    matrix[3:, :3] = np.array([[0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0]]) @ pose[:3, :3]
    return matrix


def carried(covariance: Array, pose: Pose) -> Array:
    """The covariance of a twist in b's axes, in a's."""
    matrix = adjoint(pose)
    return np.asarray(matrix @ covariance @ matrix.T)


def position_sigma(covariance: Array) -> float:
    """Of a twist's translation, in metres, over all directions."""
    return math.sqrt(max(covariance[3:, 3:].trace(), 0.0))


def information(gap: Gap) -> Array:
    """The (6, 6) information of a twist with these standard deviations."""
    return np.diag([gap[1] ** -2] * 3 + [gap[0] ** -2] * 3)


NO_PRIOR = information((0.3, 0.3))
"""Just enough to keep a solver in place where nothing else does."""
