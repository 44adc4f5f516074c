"""Gauss-Newton on one pyramid level.

The pose is the depth image's. The colour image, taken a moment apart, may be turned from it by a small `skew`.
"""

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Intrinsics
from freeocc_ros.core.jit import compiled
from freeocc_ros.core.poses import Pose
from freeocc_ros.slam.alignment.residuals import GAIN_RANGE, edge_equations, surface_equations
from freeocc_ros.slam.rigid import from_twist, to_twist

FEW = 50  # samples
WIDEST_SPREAD = 10.0
_NARROWEST_SPREAD = 0.5
_MAX_STEPS = 10
_CONVERGED_PX = 0.1
_INDEPENDENT = 0.02  # errors are shared by neighbours, so a sample is worth this much of an independent one
_SKEW_WEIGHT = 0.002**-2  # 1/rad²
SLIDING = 0.008  # the mean squared share of a motion that lies along the normals


@compiled
def refine(
    surfaces: Array,
    edges: Array,
    grey: Array,
    depth: Array,
    intrinsics: Intrinsics,
    guess: Pose,
    prior: Array,
    pose: Pose,
    skew: Array,
    exposure: Array,
    spreads: Array,
) -> tuple[Pose, Array, Array, Array, Array]:
    """Returns view_from_template, and the (6, 6) information that the images alone give of it. Then, for telling
    which motions they leave open: the normal matrices of depth and of colour, and `_travel`.

    The last three arguments carry over to the next level, and are updated in place.
    """
    by_depth, by_colour, moments = np.empty((7, 7)), np.empty((7, 7)), np.empty((4, 4))
    for _ in range(_MAX_STEPS):
        met, _, hidden, depth_residual = surface_equations(
            surfaces, depth, intrinsics, pose, spreads[0], by_depth, moments
        )
        colour_residual = edge_equations(
            edges, grey, depth, intrinsics, pose @ from_twist(skew), spreads[1], exposure, by_colour
        )
        spreads[0] = max(depth_residual, 0.5 * spreads[0], _NARROWEST_SPREAD)
        spreads[1] = max(colour_residual, 0.5 * spreads[1], _NARROWEST_SPREAD)
        lit = GAIN_RANGE[0] < exposure[0] < GAIN_RANGE[1]  # else the light has gone off or on
        depth_weight = _INDEPENDENT / spreads[0] ** 2 * (met - hidden > FEW)
        colour_weight = _INDEPENDENT / spreads[1] ** 2 * lit

        # The unknowns are the skew, then the twist. Colour feels their sum.
        hessian, gradient = np.zeros((9, 9)), np.zeros((9, 1))
        travel = _travel(moments)
        firm, strayed = _without_sliding(by_depth, travel), to_twist(guess @ pose)
        for i in range(9):
            a = i if i < 3 else i - 3
            gradient[i, 0] = colour_weight * by_colour[a, 6]
            for j in range(9):
                hessian[i, j] = colour_weight * by_colour[a, j if j < 3 else j - 3]
            if i < 3:
                hessian[i, i] += _SKEW_WEIGHT
                gradient[i, 0] += _SKEW_WEIGHT * skew[i]
                continue
            gradient[i, 0] += depth_weight * firm[a, 6]
            for b in range(6):
                hessian[i, 3 + b] += depth_weight * firm[a, b] + prior[a, b]
                gradient[i, 0] += prior[a, b] * strayed[b]
        covariance = np.linalg.inv(hessian)
        step = -(covariance @ gradient).ravel()
        pose = pose @ from_twist(step[3:])
        for i in range(3):
            skew[i] += step[i]
        if (step * step).sum() < (_CONVERGED_PX / intrinsics[0]) ** 2:
            break
    measured = np.linalg.inv(covariance[3:, 3:].copy()) - prior
    return pose, measured, by_depth[:6, :6] * (depth_weight > 0.0), by_colour[:6, :6] * lit, travel


@compiled
def _travel(moments: Array) -> Array:
    """The quadratic form of how far a twist moves the surface samples, in any direction."""
    travel = np.zeros((6, 6))
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        travel[i, i], travel[3 + i, 3 + i] = 1.0 + moments[j, j] + moments[k, k], 1.0 + moments[3, 3]
        travel[i, j] = travel[j, i] = -moments[i, j]
        travel[i, 3 + j] = travel[3 + j, i] = -moments[3, k]
        travel[i, 3 + k] = travel[3 + k, i] = moments[3, j]
    return travel


@compiled
def _without_sliding(normal: Array, travel: Array) -> Array:
    """Noisy normals seem to resist a slide along a wall. Drop the motions that hardly cross the surfaces.

    A motion whose eigenvalue against `travel` is λ keeps λ⁴ / (λ⁴ + sliding⁴) of its weight.
    """
    crossing = normal[:6, :6].copy() @ np.linalg.inv(travel)
    fourth = crossing @ crossing @ crossing @ crossing
    padded = fourth.copy()
    for i in range(6):
        padded[i, i] += SLIDING**4
    return np.asarray(np.linalg.inv(padded) @ fourth @ normal[:6].copy())
