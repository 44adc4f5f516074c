"""Quaternions (xyzw), rotation matrices and the poses made of them. Leading axes are batches."""

import numpy as np
from numpy.typing import ArrayLike

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.poses import Pose


def matrix_from_quaternion(quaternion: ArrayLike) -> Array:
    """(..., 4) quaternions of any non-zero length to (..., 3, 3) rotations."""
    q = np.asarray(quaternion, np.float64)
    x, y, z, w = np.moveaxis(q * np.sqrt(2.0 / (q * q).sum(-1, keepdims=True)), -1, 0)
    rows = [
        [1 - y * y - z * z, x * y - z * w, x * z + y * w],
        [x * y + z * w, 1 - x * x - z * z, y * z - x * w],
        [x * z - y * w, y * z + x * w, 1 - x * x - y * y],
    ]
    return np.moveaxis(np.array(rows), (0, 1), (-2, -1))


def quaternion_from_matrix(rotation: Array) -> Array:
    """(..., 3, 3) rotations, or (..., 4, 4) rigid poses, to (..., 4) unit quaternions with w ≥ 0."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = np.moveaxis(rotation[..., :3, :3], (-2, -1), (0, 1))
    # This is 4·q·qᵀ. Every row is a multiple of q, and the one with the largest diagonal is the most precise.
    rows = [
        [1 + xx - yy - zz, xy + yx, xz + zx, zy - yz],
        [xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx],
        [xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy],
        [zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz],
    ]
    outer = np.moveaxis(np.array(rows, np.float64), (0, 1), (-2, -1))
    best = np.diagonal(outer, axis1=-2, axis2=-1).argmax(-1)
    q = np.take_along_axis(outer, best[..., None, None], -2)[..., 0, :]
    return np.asarray(q / np.copysign(np.linalg.norm(q, axis=-1, keepdims=True), q[..., 3:]))


def pose_from(position: ArrayLike, quaternion: ArrayLike) -> Pose:
    """(..., 3) positions and (..., 4) quaternions to (..., 4, 4) poses."""
    rotation = matrix_from_quaternion(quaternion)
    pose = np.zeros((*rotation.shape[:-2], 4, 4))
    pose[..., :3, :3] = rotation
    pose[..., :3, 3] = position
    pose[..., 3, 3] = 1.0
    return pose


def slerp(first: Array, second: Array, fraction: float) -> Array:
    """The unit quaternion that lies a fraction of the way along the shorter arc between two others."""
    first, second = first / np.linalg.norm(first), second / np.linalg.norm(second)
    cosine = float(first @ second)
    angle = np.arccos(min(abs(cosine), 1.0))
    if angle < 1e-6:
        weights = 1.0 - fraction, fraction
    else:
        weights = np.sin((1.0 - fraction) * angle) / np.sin(angle), np.sin(fraction * angle) / np.sin(angle)
    return np.asarray(weights[0] * first + weights[1] * np.copysign(1.0, cosine) * second)
