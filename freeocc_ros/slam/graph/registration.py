"""Laying one level point cloud over another with no guess. Shapes look the same from any side and in any light."""

import math
from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.poses import Pose, transform
from freeocc_ros.slam.alignment.thumbnail import LEVEL_COSINE
from freeocc_ros.slam.rigid import from_twist

_CELL_M = 0.2
_SPACING_M = 0.07
_SLICE_M = 0.6
_SLICES = 4
_YAWS = 60
_PEAKS = 12
_FEWEST_POINTS = 300
_ICP_POINTS = 2000
_ICP_REACHES_M = (0.4, 0.4, 0.3, 0.2, 0.2, 0.15, 0.1, 0.1, 0.1)


@dataclass(frozen=True)
class Cloud:
    points: Array  # (N, 3)
    normals: Array  # (N, 3)

    def thinned(self) -> "Cloud":
        cells = np.floor(self.points / _SPACING_M).astype(np.int64) @ (1, 1 << 20, 1 << 40)
        kept = np.unique(cells, return_index=True)[1]
        return Cloud(self.points[kept], self.normals[kept])

    def moved(self, motion: Pose) -> "Cloud":
        return Cloud(transform(motion, self.points), self.normals @ motion[:3, :3].T)


def register(fixed: Cloud, moving: Cloud) -> list[Pose]:
    """Motions that might lay `moving` on `fixed`, the likeliest first. They are guesses, and need checking."""
    from scipy.spatial import KDTree  # SciPy takes long to load, and most runs never come here

    if min(len(fixed.points), len(moving.points)) < _FEWEST_POINTS:
        return []
    tree, step = KDTree(fixed.points), 1 + len(moving.points) // _ICP_POINTS
    sparse, found = Cloud(moving.points[::step], moving.normals[::step]), []
    for motion in _correlate(fixed, moving, _rise(fixed, moving)):
        for reach in _ICP_REACHES_M:
            now = sparse.moved(motion)
            distances, nearest = tree.query(now.points, distance_upper_bound=reach)
            near = np.isfinite(distances)
            near[near] = (fixed.normals[nearest[near]] * now.normals[near]).sum(axis=1) > 0.6
            if near.sum() < 0.1 * _FEWEST_POINTS:
                break
            motion = (
                _point_to_plane(now.points[near], fixed.points[nearest[near]], fixed.normals[nearest[near]]) @ motion
            )
        else:
            found.append(motion)
    return found


def _rise(fixed: Cloud, moving: Cloud) -> float:
    """The shift in height that brings floors and table tops together."""
    heights = [cloud.points[cloud.normals[:, 2] > LEVEL_COSINE, 2] for cloud in (fixed, moving)]
    if not all(map(len, heights)):
        return float(np.median(fixed.points[:, 2]) - np.median(moving.points[:, 2]))
    first, second = (np.bincount(((each - each.min()) / _SPACING_M).astype(int)) for each in heights)
    lag = np.correlate(first, second, "full").argmax() - (len(second) - 1)
    return float(heights[0].min() - heights[1].min() + lag * _SPACING_M)


def _correlate(fixed: Cloud, moving: Cloud, rise: float) -> list[Pose]:
    """The peaks of the plans' cross-correlation over yaw, x and y."""
    from scipy import fft, ndimage

    centre, corner = np.median(moving.points, axis=0), fixed.points[:, :2].min(axis=0)
    radius = float(np.linalg.norm(moving.points[:, :2] - centre[:2], axis=1).max())
    shape = tuple(
        fft.next_fast_len(int(side / _CELL_M) + 2) for side in np.ptp(fixed.points[:, :2], axis=0) + 2 * radius
    )
    floor = float(np.percentile(moving.points[:, 2], 2)) + rise
    spectrum = fft.fft2(ndimage.gaussian_filter(_plans(fixed, corner, floor, shape), (0, 0.8, 0.8), mode="wrap"))
    turns = [from_twist(np.array([0.0, 0.0, 2.0 * math.pi * k / _YAWS, 0.0, 0.0, 0.0])) for k in range(_YAWS)]
    scores = np.empty((_YAWS, *shape), np.float32)
    for turn, score in zip(turns, scores, strict=True):
        turn[:3, 3] = np.array([0.0, 0.0, centre[2] + rise]) - turn[:3, :3] @ centre
        plans = _plans(moving.moved(turn), np.zeros(2), floor, shape)
        score[...] = fft.ifft2((spectrum * fft.fft2(plans).conj()).sum(axis=0)).real
    peaks = np.flatnonzero((scores == ndimage.maximum_filter(scores, 5, mode="wrap")) & (scores > 0.5 * scores.max()))
    motions = []
    for yaw, *cell in zip(
        *np.unravel_index(peaks[np.argsort(-scores.flat[peaks])[:_PEAKS]], scores.shape), strict=True
    ):
        motions.append(turns[yaw].copy())
        motions[-1][:2, 3] += corner - radius + (np.array(cell) * _CELL_M + radius) % (np.array(shape) * _CELL_M)
    return motions


def _plans(cloud: Cloud, corner: Array, floor: float, shape: tuple[int, ...]) -> Array:
    """Complex plans at several heights, which wrap around. A wall is e^(iθ), for the way that it faces.

    The level surfaces above the floor follow, as 1.
    """
    heights, level = cloud.points[:, 2] - floor, cloud.normals[:, 2] > LEVEL_COSINE
    kept = (heights > 0.2) & (heights < _SLICES * _SLICE_M) & (cloud.normals[:, 2] > -LEVEL_COSINE)
    layers = np.where(level, _SLICES, heights // _SLICE_M).astype(int)
    cells = np.floor((cloud.points[:, :2] - corner) / _CELL_M).astype(int) % shape
    plans = np.zeros((_SLICES + 1, *shape), np.complex64)
    values = np.where(level, 1.0, cloud.normals[:, 0] + 1j * cloud.normals[:, 1]).astype(np.complex64)
    np.add.at(plans, (layers[kept], *cells[kept].T), values[kept])
    return np.asarray(plans / np.maximum(np.abs(plans), 4.0))


def _point_to_plane(points: Array, targets: Array, normals: Array) -> Pose:
    """One Gauss-Newton step of ICP, about the points' centre and under a Cauchy loss."""
    centre, residuals = points.mean(axis=0), ((points - targets) * normals).sum(axis=1)
    jacobian = np.hstack([np.cross(points - centre, normals), normals])
    weighted = jacobian.T / (1.0 + (residuals / (2.0 * np.median(np.abs(residuals)) + 0.01)) ** 2)
    step = from_twist(-np.linalg.solve(weighted @ jacobian + np.eye(6), weighted @ residuals))
    step[:3, 3] += centre - step[:3, :3] @ centre
    return step
