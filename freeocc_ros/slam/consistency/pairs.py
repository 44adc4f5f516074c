"""Two overlapping views, their matched corners, and how far these reproject from where they were seen."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import Pose, transform
from freeocc_ros.slam.alignment.depth_frame import DepthFrame
from freeocc_ros.slam.alignment.features import Features, correspondences, detect
from freeocc_ros.slam.alignment.overlap import Overlap, overlap
from freeocc_ros.slam.alignment.thumbnail import Thumbnail
from freeocc_ros.slam.rigid import inverse

_FEWEST_MATCHES = 20
_EPIPOLAR_PX = 1.5
_STILL = 0.008  # image widths
_GRID, _FEWEST_CELLS, _PER_CELL = 4, 6, 8
_ONE_THING, _BACKGROUND = 1.35, 0.15  # a ratio of depths, and a share of the view
_DEPTH_WEIGHT = 0.3  # image widths that a depth error of 100% counts for
_QUANTILE = 0.4  # below the median, as part of the view may have moved


@dataclass(frozen=True)
class Correction:
    """What would undo a mistake in the input. The default changes nothing."""

    depth_scale: float = 1.0
    focal_scale: tuple[float, float] = (1.0, 1.0)
    centre_shift: tuple[float, float] = (0.0, 0.0)  # in the given focal lengths
    repose: Callable[[Pose], Pose] = np.asarray

    def camera(self, given: Camera) -> Camera:
        fx, fy = np.multiply(self.focal_scale, (given.fx, given.fy))
        cx, cy = np.multiply(self.centre_shift, (given.fx, given.fy)) + np.array([given.cx, given.cy])
        return replace(given, fx=fx, fy=fy, cx=cx, cy=cy)


AS_GIVEN = Correction()


@dataclass(frozen=True)
class ViewPair:
    """Lengths in the image are in image widths. Arrays have a row for each view."""

    rays: Array  # (2, N, 2) x/z and y/z of the corners, by the given intrinsics
    depths: Array  # (2, N)
    thumbnails: tuple[Thumbnail, Thumbnail]
    poses: tuple[Pose, Pose] | None = None  # without any, the motion is that which fits the corners best

    @property
    def flow(self) -> float:
        """How far the corners have moved."""
        return float(np.median(np.linalg.norm(self.rays[1] - self.rays[0], axis=1))) * self._focal

    def misfit(self, correction: Correction = AS_GIVEN) -> float:
        """The typical reprojection error."""
        errors = np.linalg.norm(self.errors(correction), axis=1)
        return float(np.sort(errors)[int(_QUANTILE * len(errors))])

    def errors(self, correction: Correction) -> Array:
        """(N, 3): of the first view's corners in the second, across, down and in depth."""
        first, second = self.points(correction)
        if self.poses is None:
            motion = rigid_fit(first, second)
        else:
            motion = inverse(correction.repose(self.poses[1])) @ correction.repose(self.poses[0])
        moved = transform(motion, first)
        z = np.maximum(moved[:, 2:], 0.01 * second[:, 2:])
        sideways = (moved[:, :2] / z - second[:, :2] / second[:, 2:]) * correction.focal_scale * self._focal
        return np.hstack([sideways, _DEPTH_WEIGHT * np.log(z / second[:, 2:])])

    def points(self, correction: Correction = AS_GIVEN) -> Array:
        """(2, N, 3), each in its own camera's frame."""
        z = correction.depth_scale * self.depths[..., None]
        return np.concatenate([(self.rays - correction.centre_shift) / correction.focal_scale * z, z], axis=2)

    def overlap(self, correction: Correction = AS_GIVEN) -> Overlap:
        """What all the pixels say, and not only the corners."""
        if self.poses is None:
            return Overlap()
        first, second = (
            Thumbnail(correction.camera(view.camera), view.grey, view.depth * np.float32(correction.depth_scale))
            for view in self.thumbnails
        )
        return overlap(first, correction.repose(self.poses[0]), second, correction.repose(self.poses[1]))

    @property
    def _focal(self) -> float:
        return self.thumbnails[0].camera.fx / self.thumbnails[0].camera.width


class Sample:
    """A frame to be matched, whatever the unit of its depth."""

    def __init__(self, frame: Frame, depth: Array) -> None:
        self.frame = frame
        sparse = depth[::8, ::8]
        readings = sparse[sparse > 0.0]
        self.distance = float(np.median(readings)) if len(readings) > 0.05 * sparse.size else 0.0

    @cached_property
    def view(self) -> DepthFrame:
        return DepthFrame(self.frame)

    @cached_property
    def features(self) -> Features:
        """Corners far away get no depth, so the scene is shrunk while they are found."""
        level, unit = self.view.pyramid[-1], max(self.distance / 2.0, 1.0)
        found = detect(replace(level, depth=level.depth / np.float32(unit)))
        return replace(found, depths=found.depths * unit)


def match_views(first: Sample, second: Sample) -> ViewPair | None:
    """None unless corners all over the view match. No step relies on the intrinsics or on the unit of depth."""
    ours, theirs = correspondences(first.features, second.features)
    rays = np.array([first.features.rays[ours], second.features.rays[theirs]], float)
    depths = np.array([first.features.depths[ours], second.features.depths[theirs]], float)
    camera = first.features.camera
    pixels = rays * (camera.fx, camera.fy) + (camera.cx, camera.cy)
    # What keeps its place in the image travels with the camera, as the robot's deck does, or someone who leads it.
    rows = np.flatnonzero(np.linalg.norm(pixels[1] - pixels[0], axis=1) > _STILL * camera.width)
    if len(rows) < _FEWEST_MATCHES:
        return None
    fundamental, inliers = cv2.findFundamentalMat(pixels[0, rows], pixels[1, rows], cv2.FM_RANSAC, _EPIPOLAR_PX)
    if fundamental is None or inliers.mean() < 0.5:
        return None
    rows = rows[(inliers.ravel() > 0) & depths[:, rows].all(axis=0)]
    cells = (pixels[0, rows] * _GRID // (camera.width, camera.height)) @ (1, _GRID)
    groups = [rows[cells == cell] for cell in np.unique(cells)]
    kept = [row for group in groups for row in group[:: -(-len(group) // _PER_CELL)]]
    if len(groups) < _FEWEST_CELLS or len(kept) < _FEWEST_MATCHES:
        return None
    # In a plain corridor, all the corners may be on one person.
    near, far = np.quantile(depths[0, kept], (0.1, 0.9))
    if far < _ONE_THING * near and np.mean(first.view.thumbnail.depth > _ONE_THING * far) > _BACKGROUND:
        return None
    pair = ViewPair(rays[:, kept], depths[:, kept], (first.view.thumbnail, second.view.thumbnail))
    return pair if pair.misfit() < 0.5 * pair.flow else None  # else no rigid scene is like this


def rigid_fit(first: Array, second: Array) -> Pose:
    """second_from_first of (N, 3) points: Kabsch's method, reweighted by a Cauchy loss on the error over the depth."""
    motion, weights = np.eye(4), second[:, 2] ** -2
    for _ in range(4):
        start, end = weights @ first / weights.sum(), weights @ second / weights.sum()
        motion[:3, :3] = best_rotation(first - start, (second - end) * weights[:, None])
        motion[:3, 3] = end - motion[:3, :3] @ start
        squares = np.square(transform(motion, first) - second).sum(axis=1) / second[:, 2] ** 2
        weights = second[:, 2] ** -2 / (squares + squares[squares.argsort()[len(squares) // 2]] + 1e-12)
    return motion


def best_rotation(first: Array, second: Array) -> Array:
    """The one that takes (N, 3) vectors closest to as many others."""
    left, _, right = np.linalg.svd(second.T @ first)
    return np.asarray(left * (1.0, 1.0, np.linalg.det(left @ right)) @ right)
