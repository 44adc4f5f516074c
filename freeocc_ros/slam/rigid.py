"""Arithmetic on rigid poses."""

import math

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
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


def from_twist(twist: Array) -> Pose:
    """A rotation vector and a translation, in GTSAM's order, as a pose."""
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = cv2.Rodrigues(twist[:3])[0], twist[3:]
    return pose


def to_twist(pose: Pose) -> Array:
    rotation = pose[:3, :3]
    axis = (rotation - rotation.T)[(2, 0, 1), (1, 2, 0)] / 2.0
    sine, cosine = math.hypot(*axis), (float(rotation.trace()) - 1.0) / 2.0
    if sine > 1e-9:
        axis *= math.atan2(sine, cosine) / sine
    elif cosine < 0.0:  # half a turn
        axis = cv2.Rodrigues(np.ascontiguousarray(rotation))[0][:, 0]
    return np.concatenate([axis, pose[:3, 3]])


def tidied(pose: Pose) -> Pose:
    """The pose without the rounding errors that `inverse` would amplify along a chain."""
    tidy = pose.copy()
    tidy[:3, :3] = 1.5 * pose[:3, :3] - 0.5 * pose[:3, :3] @ pose[:3, :3].T @ pose[:3, :3]
    return tidy


def information(gap: Gap) -> Array:
    """The (6, 6) information of a twist with these standard deviations."""
    return np.diag([gap[1] ** -2] * 3 + [gap[0] ** -2] * 3)
