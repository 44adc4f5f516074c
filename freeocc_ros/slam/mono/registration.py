"""Makes the poses of a few views agree with their images. Stereo needs them right to a pixel, and few sources are."""

import math

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.poses import Pose, separation
from freeocc_ros.slam.graph.pose_graph import Edge
from freeocc_ros.slam.mono.bundle import OBSERVATION, POINT, adjust
from freeocc_ros.slam.mono.views import MonoView, find_corners, homography, inside, rays_of
from freeocc_ros.slam.rigid import information, inverse

_CORNERS = 200
_SHIFT, _TURN = 0.02, math.radians(0.1)
_SIGMA_PX = 1.0
_FEWEST_OBSERVATIONS = 12


def register(
    view: MonoView, others: list[MonoView], offsets: list[Pose], typical: float
) -> tuple[list[Pose | None], Array]:
    """Better view_from_other poses, or None where the images deny the one given, and the corners' inverse depths.

    `typical` is a guess at those. The given poses remain as priors, and they alone set the scale.
    """
    corners = find_corners(view.grey, view.detail, _CORNERS, 12.0)
    if len(corners) < _FEWEST_OBSERVATIONS:
        return [None] * len(others), np.zeros(0)
    points = np.zeros(len(corners), POINT)
    points["ray"], points["inverse_depth"], points["weight"] = rays_of(view.camera, corners), typical, 0.1 / typical**2
    edges, found = [], []
    for camera, (other, offset) in enumerate(zip(others, offsets, strict=True), 1):
        rows, pixels = _find(view, corners, other, homography(view.camera, other.camera, inverse(offset), typical))
        found.append(np.zeros(len(rows), OBSERVATION))
        found[-1]["point"], found[-1]["camera"], found[-1]["ray"] = rows, camera, rays_of(other.camera, pixels)
        length, angle = separation(np.eye(4), offset)
        edges.append(Edge(0, camera, offset, information((_SHIFT * length, _TURN + 0.02 * angle))))
    poses, observations = np.array([np.eye(4), *offsets]), np.concatenate(found)
    bundle = adjust(poses, np.arange(len(poses)) > 0, points, observations, _SIGMA_PX / view.camera.fx, edges, steps=8)
    good = observations[bundle.errors < 2.0]
    counts = np.bincount(good["camera"], minlength=len(poses))
    fitted = [pose if count >= _FEWEST_OBSERVATIONS else None for pose, count in zip(bundle.poses, counts, strict=True)]
    return fitted[1:], bundle.points["inverse_depth"][np.unique(good["point"])]


def _find(view: MonoView, corners: Array, other: MonoView, warp: Array) -> tuple[Array, Array]:
    """Which corners the other view shows, and where."""
    size, flags = (view.camera.width, view.camera.height), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped = cv2.warpPerspective(other.detail, warp, size, flags=flags, borderValue=(128,))
    moved, found, errors = cv2.calcOpticalFlowPyrLK(
        view.detail, warped, corners, corners.copy(), winSize=(11, 11), maxLevel=3, criteria=(3, 10, 0.03)
    )
    pixels = cv2.perspectiveTransform(moved[None], warp)[0]
    rows = np.flatnonzero((found[:, 0] == 1) & (errors[:, 0] < 16.0) & inside(other.camera, pixels, 4.0))
    return rows, pixels[rows]
