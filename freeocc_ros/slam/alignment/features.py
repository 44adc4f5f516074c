"""ORB features: they find a view's pose with no guess, and pick out the views that look like it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.poses import Pose
from freeocc_ros.slam.alignment.pyramid import Level
from freeocc_ros.slam.alignment.template import MAX_DEPTH_M
from freeocc_ros.slam.rigid import from_twist, inverse

MIN_INLIERS = 12
_COUNT = 500
_WORD_BITS = 22


@dataclass(frozen=True)
class Features:
    camera: Camera
    points: Array  # (N, 3) float32
    descriptors: Array  # (N, 32) uint8
    words: Array  # uint32: hashed pieces of the descriptors, which need no trained vocabulary


@dataclass(frozen=True)
class Match:
    offset: Pose  # known_from_view
    inliers: int


def detect(level: Level) -> Features:
    orb = cv2.ORB.create(_COUNT, scaleFactor=1.25, nlevels=4, edgeThreshold=16, patchSize=23, fastThreshold=7)
    readable = (level.depth > 0) & (level.depth < MAX_DEPTH_M)
    keypoints, found = orb.detectAndCompute(level.grey, readable.view(np.uint8) * np.uint8(255))
    pixels = np.array([keypoint.pt for keypoint in keypoints]).reshape(-1, 2)
    columns, rows = np.rint(pixels).astype(int).T
    kept = readable[rows, columns]
    fx, fy, cx, cy = level.camera.intrinsics
    rays = np.column_stack([(pixels - (cx, cy)) / (fx, fy), np.ones(len(pixels))])
    points = (rays * level.depth[rows, columns, None])[kept].astype(np.float32)
    descriptors = np.asarray(found)[kept] if keypoints else np.zeros((0, 32), np.uint8)
    pieces = (descriptors.view(np.uint32) & np.uint32(0xFFFFFF)) | (np.arange(8, dtype=np.uint32) << np.uint32(24))
    words = np.unique((pieces * np.uint32(2654435761)) >> np.uint32(32 - _WORD_BITS))
    return Features(level.camera, points, descriptors, words)


def likeness(view: Features, known: Sequence[Features]) -> Array:
    """A score for each known view. It only orders them: `match` decides."""
    present = np.zeros(1 << _WORD_BITS, bool)
    present[view.words] = True
    return np.array([np.count_nonzero(present[other.words]) / (len(other.words) + 500) ** 0.5 for other in known])


def match(known: Features, view: Features) -> Match | None:
    if min(len(known.points), len(view.points)) < MIN_INLIERS:
        return None
    nearest = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(view.descriptors, known.descriptors, k=2)
    pairs = {a.trainIdx: a.queryIdx for a, b in nearest if a.distance < min(64, 0.85 * b.distance)}
    if len(pairs) < MIN_INLIERS:
        return None
    points, seen = known.points[list(pairs)], view.points[list(pairs.values())]
    found, rotation, translation, inliers = cv2.solvePnPRansac(
        points, view.camera.project(seen), view.camera.matrix, np.zeros(4),
        iterationsCount=300, reprojectionError=3.0, flags=cv2.SOLVEPNP_AP3P,
    )  # fmt: skip
    if not found or len(inliers) < MIN_INLIERS:
        return None
    twist = np.concatenate([rotation.ravel(), translation.ravel()])
    return Match(inverse(from_twist(twist)), len(inliers)) if np.isfinite(twist).all() else None
