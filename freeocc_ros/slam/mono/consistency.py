"""Keeps the depth that other views' depth confirms."""

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Intrinsics
from freeocc_ros.core.jit import compiled_in_place
from freeocc_ros.core.poses import Pose
from freeocc_ros.core.reprojection import lifted, moved, projected
from freeocc_ros.slam.mono.sweep import DepthMap
from freeocc_ros.slam.rigid import inverse

_AGREEMENT = 0.08
"""Two inverse depths agree within this share."""
_SMALLEST_PATCH = 0.002  # of the image
_VOTES = 2
_STEEPEST = 12.0  # the tangent of the angle of incidence


def confirm(own: DepthMap, others: list[DepthMap], offsets: list[Pose]) -> DepthMap:
    """The mean of the estimates that agree, where two more agree than see through. `offsets` are own_from_other."""
    rho = own.inverse_depth
    weights = own.sigma**-2
    sums, squares, votes, counts = weights * rho, np.zeros_like(rho), np.zeros_like(rho), np.zeros_like(rho)
    for other, offset in zip(others, offsets, strict=True):
        lenses = own.camera.intrinsics, other.camera.intrinsics
        _vote(rho, other.inverse_depth, other.sigma, *lenses, inverse(offset), weights, sums, squares, votes, counts)
    mean = np.where(votes >= _VOTES, sums / weights, np.float32(0))
    # Neighbouring maps share their images, so their errors don't average out.
    variance = (counts + 1) / weights + squares / np.maximum(counts, 1) / 2
    return DepthMap(own.camera, _without_specks(mean * _facing(own)), np.sqrt(variance))


def _facing(found: DepthMap) -> Array:
    """Matching smears a step in depth into a ramp along the line of sight, which no real surface is likely to be."""
    rho = cv2.medianBlur(found.inverse_depth, 5)
    across, down = (cv2.Sobel(rho, cv2.CV_32F, *order, ksize=5, scale=1 / 128) for order in ((1, 0), (0, 1)))
    return np.asarray(np.hypot(across * found.camera.fx, down * found.camera.fy) <= _STEEPEST * rho)


def _without_specks(inverse_depth: Array) -> Array:
    steps = (100.0 * np.log(np.maximum(inverse_depth, 1e-9))).astype(np.int16)
    gone = -30_000
    cv2.filterSpeckles(steps, gone, round(_SMALLEST_PATCH * steps.size), 3)
    return np.where(steps == gone, np.float32(0), inverse_depth)


@compiled_in_place
def _vote(
    own: Array,
    other: Array,
    sigmas: Array,
    lens: Intrinsics,
    other_lens: Intrinsics,
    other_from_own: Pose,
    weights: Array,
    sums: Array,
    squares: Array,
    votes: Array,
    counts: Array,
) -> None:
    for v in range(own.shape[0]):
        for u in range(own.shape[1]):
            rho = own[v, u]
            column, row, z = projected(other_lens, moved(other_from_own, lifted(lens, u, v, 1.0), rho))
            column, row = column + 0.5, row + 0.5
            if not (rho > 0.0 and z > 0.0 and 0.0 <= column < other.shape[1] and 0.0 <= row < other.shape[0]):
                continue
            seen = other[int(row), int(column)]
            share = seen * z / rho - 1.0
            if abs(share) < _AGREEMENT:
                weight = (z * sigmas[int(row), int(column)]) ** -2
                weights[v, u] += weight
                sums[v, u] += weight * seen * z
                squares[v, u] += (share * rho) ** 2
                votes[v, u] += 1.0
                counts[v, u] += 1.0
            elif seen > 0.0 and share < -2.0 * _AGREEMENT:
                votes[v, u] -= 1.0
