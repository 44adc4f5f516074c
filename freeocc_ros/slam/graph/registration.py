"""Laying one level point cloud over another with no guess. Shapes look the same from any side and in any light."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.poses import Pose, separation, transform
from freeocc_ros.slam.alignment.thumbnail import LEVEL_COSINE, Thumbnail
from freeocc_ros.slam.rigid import Gap, exceeds, from_twist

_CELL_M = 0.2
_SPACING_M = 0.05
_FARTHEST_M = 4.5
_SLICE_M = 0.6
_SLICES = 4
_YAWS = 60
_PEAKS = 10
_HEADINGS = 3
_SAME_HEADING = math.radians(5.0)
_SAME_MOTION = (0.02, 0.005)
_FEWEST_POINTS = 300
_ICP_POINTS = 1200
_ICP_REACHES_M = (0.4, 0.4, 0.3, 0.2, 0.2, 0.15, 0.1, 0.1, 0.1)


@dataclass(frozen=True)
class Cloud:
    points: Array  # (N, 3)
    normals: Array  # (N, 3)
    shades: Array  # (N,) how much brighter each is than its surroundings, from -1 to 1

    @classmethod
    def of(cls, views: list[Thumbnail], poses: Array) -> "Cloud":
        """With one point in each small cube."""
        parts = []
        for view, pose in zip(views, poses, strict=True):
            grey, known = view.grey.astype(np.float32), view.normals.any(axis=2) & (view.depth < _FARTHEST_M)
            shades = np.tanh(8.0 * ((grey + 10.0) / (cv2.blur(grey, (11, 11)) + 10.0) - 1.0))
            part = cls(view.camera.unproject(view.depth)[known], view.normals[known], shades[known]).moved(pose)
            parts.append((part.points, part.normals, part.shades, view.depth[known]))
        *columns, depths = map(np.concatenate, zip(*parts, strict=True))
        cloud = cls(*columns)[np.argsort(depths)]  # so that the closest look at a cube is the one kept
        cubes = np.floor(cloud.points / _SPACING_M).astype(np.int64) @ (1, 1 << 20, 1 << 40)
        return cloud[np.unique(cubes, return_index=True)[1]]

    def __getitem__(self, rows: Array | slice) -> "Cloud":
        return Cloud(self.points[rows], self.normals[rows], self.shades[rows])

    def moved(self, motion: Pose) -> "Cloud":
        return Cloud(transform(motion, self.points), self.normals @ motion[:3, :3].T, self.shades)


def register(fixed: Cloud, moving: Cloud) -> list[Pose]:
    """Motions that might lay `moving` on `fixed`. They are guesses, and need checking."""
    from scipy.spatial import KDTree  # SciPy takes long to load, and most runs never come here

    if min(len(fixed.points), len(moving.points)) < _FEWEST_POINTS:
        return []
    tree, sparse = KDTree(fixed.points), moving[:: 1 + len(moving.points) // _ICP_POINTS]
    found = [m for guess in _by_shape(fixed, moving) if (m := _icp(fixed, tree, sparse, guess)) is not None]
    # In a corridor, shape gives the heading but not how far along it the two lie.
    headings = _distinct(found, (math.inf, _SAME_HEADING))[:_HEADINGS]
    return _distinct(found + [_by_texture(fixed, moving.moved(motion)) @ motion for motion in headings], _SAME_MOTION)


def _distinct(motions: list[Pose], gap: Gap) -> list[Pose]:
    return [one for i, one in enumerate(motions) if all(exceeds(separation(one, other), gap) for other in motions[:i])]


def _icp(fixed: Cloud, tree: Any, moving: Cloud, motion: Pose) -> Pose | None:
    for reach in _ICP_REACHES_M:
        now = moving.moved(motion)
        distances, nearest = tree.query(now.points, distance_upper_bound=reach)
        near = np.isfinite(distances)
        near[near] = (fixed.normals[nearest[near]] * now.normals[near]).sum(axis=1) > 0.6
        if near.sum() < 0.1 * _FEWEST_POINTS:
            return None
        motion = _point_to_plane(now.points[near], fixed[nearest[near]]) @ motion
    return motion


def _rise(fixed: Cloud, moving: Cloud) -> float:
    """The shift in height that brings floors and table tops together."""
    heights = [cloud.points[cloud.normals[:, 2] > LEVEL_COSINE, 2] for cloud in (fixed, moving)]
    if not all(map(len, heights)):
        return float(np.median(fixed.points[:, 2]) - np.median(moving.points[:, 2]))
    first, second = (np.bincount(((each - each.min()) / _SPACING_M).astype(int)) for each in heights)
    lag = np.correlate(first, second, "full").argmax() - (len(second) - 1)
    return float(heights[0].min() - heights[1].min() + lag * _SPACING_M)


def _by_shape(fixed: Cloud, moving: Cloud) -> list[Pose]:
    """The peaks of the plans' cross-correlation over yaw, x and y. A wall is e^(iθ), for the way that it faces."""
    from scipy import ndimage

    def plans(cloud: Cloud) -> Array:
        walls = np.abs(cloud.normals[:, 2]) < LEVEL_COSINE
        values = np.where(walls, cloud.normals[:, 0] + 1j * cloud.normals[:, 1], 1.0).astype(np.complex64)
        sums = grid.plans(cloud, values)[1:]  # a floor fits on any other
        return np.asarray(sums / np.maximum(np.abs(sums), 6.0))

    centre, rise = np.median(moving.points, axis=0), _rise(fixed, moving)
    turns = [from_twist(np.array([0.0, 0.0, 2.0 * math.pi * k / _YAWS, 0.0, 0.0, 0.0])) for k in range(_YAWS)]
    for turn in turns:
        turn[:3, 3] = np.array([0.0, 0.0, centre[2] + rise]) - turn[:3, :3] @ centre
    grid = _Grid(fixed, moving.moved(turns[0]), _CELL_M)
    scores = grid.correlations(plans(fixed), (plans(moving.moved(turn)) for turn in turns))
    peaks = np.flatnonzero((scores == ndimage.maximum_filter(scores, 5, mode="wrap")) & (scores > 0.5 * scores.max()))
    best = np.column_stack(np.unravel_index(peaks[np.argsort(-scores.flat[peaks])[:_PEAKS]], scores.shape))
    return [grid.shift(peak[1:]) @ turns[peak[0]] for peak in best]


def _by_texture(fixed: Cloud, moving: Cloud) -> Pose:
    """The level shift under which their shades agree best."""
    grid = _Grid(fixed, moving, _SPACING_M)
    scores = grid.correlations(grid.plans(fixed, fixed.shades), [grid.plans(moving, moving.shades)])[0]
    return grid.shift(np.array(np.unravel_index(scores.argmax(), scores.shape)))


class _Grid:
    """Level cells that wrap around, with room for every shift that leaves two clouds in touch, however one turns."""

    def __init__(self, fixed: Cloud, moving: Cloud, cell: float) -> None:
        from scipy import fft

        centre = np.median(moving.points[:, :2], axis=0)
        radius = float(np.linalg.norm(moving.points[:, :2] - centre, axis=1).max())
        self._cell, self._floor = cell, float(np.percentile(moving.points[:, 2], 2))
        self._least_shift = fixed.points[:, :2].min(axis=0) - radius - centre
        sides = np.ptp(fixed.points[:, :2], axis=0) + 2.0 * radius
        self._shape = np.array([fft.next_fast_len(int(side / cell) + 2) for side in sides])

    def plans(self, cloud: Cloud, values: Array) -> Array:
        """The sums of the points' values: on the floor, on other level surfaces, and on walls at several heights."""
        heights, level = cloud.points[:, 2] - self._floor, cloud.normals[:, 2] > LEVEL_COSINE
        layers = np.where(heights < 0.2, 0, np.where(level, 1, 2 + heights // _SLICE_M)).astype(int)
        kept = (layers < 2 + _SLICES) & (cloud.normals[:, 2] > -LEVEL_COSINE)
        cells = np.floor(cloud.points[kept, :2] / self._cell).astype(int) % self._shape
        plans = np.zeros((2 + _SLICES, *self._shape), values.dtype)
        np.add.at(plans, (layers[kept], *cells.T), values[kept])
        return plans

    def correlations(self, fixed: Array, moving: Iterable[Array]) -> Array:
        from scipy import fft, ndimage

        spectrum = fft.fft2(ndimage.gaussian_filter(fixed, (0.0, 0.8, 0.8), mode="wrap"))
        return np.array([fft.ifft2((spectrum * fft.fft2(plans).conj()).sum(axis=0)).real for plans in moving])

    def shift(self, cell: Array) -> Pose:
        """The motion that a cell of a correlation stands for."""
        motion = np.eye(4)
        motion[:2, 3] = self._least_shift + (cell * self._cell - self._least_shift) % (self._shape * self._cell)
        return motion


def _point_to_plane(points: Array, targets: Cloud) -> Pose:
    """One Gauss-Newton step of ICP, about the points' centre and under a Cauchy loss."""
    normals = targets.normals
    centre, residuals = points.mean(axis=0), ((points - targets.points) * normals).sum(axis=1)
    jacobian = np.hstack([np.cross(points - centre, normals), normals])
    weighted = jacobian.T / (1.0 + (residuals / (2.0 * np.median(np.abs(residuals)) + 0.01)) ** 2)
    step = from_twist(-np.linalg.solve(weighted @ jacobian + np.eye(6), weighted @ residuals))
    step[:3, 3] += centre - step[:3, :3] @ centre
    return step
