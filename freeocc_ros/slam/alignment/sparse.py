"""A view's pose from matched corners, with depth or without."""

from dataclasses import dataclass

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.poses import Pose
from freeocc_ros.slam.alignment.degeneracy import pixel_jacobians
from freeocc_ros.slam.alignment.features import Features, correspondences
from freeocc_ros.slam.rigid import carried, from_twist, information, inverse, tidied, to_twist

MIN_INLIERS = 12
_SIGMA_PX = 1.2
_INLIER_SIGMAS = 2.5
_MEASURED = 0.01  # 1/m, the error of an inverse depth
_UNMEASURED = (0.25, 0.3)  # the inverse depth of a corner that has none, and its error
_INDEPENDENT = 0.2  # one corner is found at several scales
_LOOSE = information((1.0, 1.0))
_GUESSED = information((0.01, 1.0))  # without depth, a step aside looks much like a turn
_STEPS = 8


@dataclass(frozen=True)
class FeatureMatch:
    offset: Pose  # known_from_view
    information: Array  # (6, 6), of a twist applied on the left of `offset`
    inliers: int  # that have a depth, and so fix the length of the motion
    all_inliers: int
    extent: float  # the share of the view that they span


def match(known: Features, view: Features, guess: Pose | None = None) -> FeatureMatch | None:
    """With a `guess`, corners that have no depth are enough. They fix the turn, but not how far the camera went."""
    ours, theirs = correspondences(known, view)
    rays, depths, seen = known.rays[ours].astype(float), known.depths[ours], view.rays[theirs].astype(float)
    sigma = _SIGMA_PX / view.camera.fx
    start = _by_pnp(rays, depths, seen, sigma)
    if start is None and (back := _by_pnp(seen, view.depths[theirs], rays, sigma)) is not None:
        start = inverse(back)
    if start is None and guess is not None:
        start = _by_turn(rays, seen, inverse(guess), sigma)
    if start is None:
        return None
    # Where only the view has a corner's depth, that serves.
    borrowed = (np.column_stack([seen, np.ones(len(seen))]) * view.depths[theirs, None] - start[:3, 3]) @ start[:3, 2]
    depths = np.where(depths > 0, depths, np.maximum(borrowed, 0.0) * (view.depths[theirs] > 0))
    pose, hessian, inliers = _refine(rays, depths, seen, start, sigma)
    if inliers.sum() < MIN_INLIERS or not np.isfinite(pose).all():
        return None
    offset, ranged = tidied(inverse(pose)), int(np.count_nonzero(depths[inliers]))
    covariance = carried(np.linalg.inv(hessian), offset)
    if ranged < MIN_INLIERS:
        covariance[3:, 3:] += np.eye(3)
    extent = cv2.contourArea(cv2.convexHull(seen[inliers].astype(np.float32))) * view.camera.fx * view.camera.fy
    extent /= view.camera.width * view.camera.height
    return FeatureMatch(offset, np.linalg.inv(covariance), ranged, int(inliers.sum()), extent)


def _by_pnp(rays: Array, depths: Array, seen: Array, sigma: float) -> Pose | None:
    ranged = depths > 0
    if ranged.sum() < MIN_INLIERS:
        return None
    points = np.column_stack([rays * depths[:, None], depths])[ranged]
    found, rotation, translation, inliers = cv2.solvePnPRansac(
        points, seen[ranged], np.eye(3), np.zeros(4),
        iterationsCount=150, reprojectionError=_INLIER_SIGMAS * sigma, flags=cv2.SOLVEPNP_AP3P,
    )  # fmt: skip
    if not found or len(inliers) < MIN_INLIERS - 3:
        return None
    twist = np.concatenate([rotation.ravel(), translation.ravel()])
    return from_twist(twist) if np.isfinite(twist).all() else None


def _by_turn(rays: Array, seen: Array, guess: Pose, sigma: float) -> Pose | None:
    """The guess, turned as the corners suggest. Between two frames they move much as a plane's would."""
    if len(rays) < 2 * MIN_INLIERS:
        return None
    kept = cv2.findHomography(rays, seen, cv2.RANSAC, 2.0 * _INLIER_SIGMAS * sigma, maxIters=300)[1].ravel() > 0
    if kept.sum() < 2 * MIN_INLIERS:
        return None
    before, after = (np.column_stack([each[kept], np.ones(kept.sum())]) for each in (rays, seen))
    left, _, right = np.linalg.svd((after - _UNMEASURED[0] * guess[:3, 3]).T @ before)
    turned = guess.copy()
    turned[:3, :3] = left @ np.diag([1.0, 1.0, np.linalg.det(left @ right)]) @ right
    return turned


def _refine(rays: Array, depths: Array, seen: Array, start: Pose, sigma: float) -> tuple[Pose, Array, Array]:
    """view_from_known, its normal matrix and the inliers, by Gauss-Newton under a Cauchy loss.

    Each inverse depth ρ is marginalised: a residual's covariance is σ²·I + σρ²·j·jᵀ, with j = ∂pixel/∂ρ. So a corner
    with no depth is held only to its epipolar line.
    """
    ranged, pose = depths > 0, start
    prior = _LOOSE if ranged.sum() >= MIN_INLIERS else _GUESSED
    inverse_depths = np.where(ranged, 1.0 / np.maximum(depths, 0.05), _UNMEASURED[0])
    variances = np.where(ranged, _MEASURED, _UNMEASURED[1]) ** 2
    for _ in range(_STEPS):
        ends = rays @ pose[:3, :2].T + pose[:3, 2] + inverse_depths[:, None] * pose[:3, 3]
        z = np.maximum(ends[:, 2:], 0.05)
        pixels = ends[:, :2] / z
        along = (pose[:2, 3] - pixels * pose[2, 3]) / z
        shares = variances / (sigma**2 + variances * np.square(along).sum(axis=1))
        weights = (np.eye(2) - shares[:, None, None] * along[:, :, None] * along[:, None, :]) / sigma**2
        residuals = pixels - seen
        squares = np.einsum("ni,nij,nj->n", residuals, weights, residuals)
        jacobians = pixel_jacobians(pixels, inverse_depths / z[:, 0])
        weighted = (weights @ jacobians * (_INDEPENDENT / (1.0 + squares / 4.0))[:, None, None]).reshape(-1, 6)
        hessian = weighted.T @ jacobians.reshape(-1, 6) + prior
        gradient = weighted.T @ residuals.ravel() + prior @ to_twist(pose @ inverse(start))
        pose = from_twist(-np.linalg.solve(hessian, gradient)) @ pose
    return pose, hessian, squares < _INLIER_SIGMAS**2
