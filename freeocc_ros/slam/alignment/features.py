"""ORB features: they find a view's pose with no guess, and pick out the views that look like it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.slam.alignment.pyramid import Level, looked_up
from freeocc_ros.slam.alignment.template import MAX_DEPTH_M

_COUNT = 600
_WORD_BITS = 22
_GRID = 4  # cells along each side, so that one busy patch does not take all the corners
_SAME_TURN = math.cos(math.radians(35.0))
_AROUND = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Features:
    camera: Camera
    rays: Array  # (N, 2) float32, x/z and y/z
    depths: Array  # (N,) float32; 0 for a corner that has none
    angles: Array  # (N,) complex64 of length 1
    descriptors: Array  # (N, 32) uint8
    words: Array  # uint32: hashed pieces of the descriptors, which need no trained vocabulary


def detect(level: Level, ignored: Array | None = None) -> Features:
    """`ignored` is a mask of any size."""
    orb = cv2.ORB.create(4 * _COUNT, scaleFactor=1.25, nlevels=4, edgeThreshold=12, patchSize=23, fastThreshold=9)
    grey = cv2.createCLAHE(3.0, (_GRID, _GRID)).apply(level.grey)  # the same corners in shade and in other light
    mask = None if ignored is None else cv2.resize(np.uint8(255) * ~ignored, grey.shape[::-1])
    keypoints, found = orb.compute(grey, _spread(orb.detect(grey, mask), grey.shape))
    pixels = np.array([keypoint.pt for keypoint in keypoints]).reshape(-1, 2)
    # A corner often lies on an outline, beside the holes that these cause, and it belongs to the nearer thing.
    nearest = cv2.erode(np.where(level.depth > 0, level.depth, np.float32(MAX_DEPTH_M)), _AROUND)
    own, nearest = looked_up(level.depth, pixels), looked_up(nearest, pixels)
    depths = np.where((own > 0) & (own < 1.08 * nearest), own, nearest)
    fx, fy, cx, cy = level.camera.intrinsics
    rays = ((pixels - (cx, cy)) / (fx, fy)).astype(np.float32)
    descriptors = np.asarray(found) if keypoints else np.zeros((0, 32), np.uint8)
    pieces = (descriptors.view(np.uint32) & np.uint32(0xFFFFFF)) | (np.arange(8, dtype=np.uint32) << np.uint32(24))
    words = np.unique((pieces * np.uint32(2654435761)) >> np.uint32(32 - _WORD_BITS))
    angles = np.exp(1j * np.radians([keypoint.angle for keypoint in keypoints])).astype(np.complex64)
    return Features(level.camera, rays, depths * (depths < MAX_DEPTH_M), angles, descriptors, words)


def likeness(view: Features, known: Sequence[Features]) -> Array:
    """A score for each known view. It only orders them: `match` decides."""
    present = np.zeros(1 << _WORD_BITS, bool)
    present[view.words] = True
    return np.array([np.count_nonzero(present[other.words]) / (len(other.words) + 500) ** 0.5 for other in known])


def correspondences(known: Features, view: Features) -> tuple[Array, Array]:
    """The rows of the corners that look alike and have turned alike, in each."""
    pairs: dict[int, int] = {}
    if len(known.rays) > 1 and len(view.rays):
        nearest = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(view.descriptors, known.descriptors, k=2)
        pairs = {a.trainIdx: a.queryIdx for a, b in nearest if a.distance < min(64, 0.85 * b.distance)}
    ours, theirs = np.array(list(pairs), int), np.array(list(pairs.values()), int)
    turns = view.angles[theirs] / known.angles[ours]
    alike = (turns[:, None] / turns).real > _SAME_TURN
    kept = alike[alike.sum(axis=1).argmax()] if len(turns) else slice(None)
    return ours[kept], theirs[kept]


def _spread(keypoints: Sequence[cv2.KeyPoint], shape: tuple[int, ...]) -> list[cv2.KeyPoint]:
    """The strongest of each cell in turn."""
    if len(keypoints) <= _COUNT:
        return list(keypoints)
    cells = (np.asarray(cv2.KeyPoint.convert(keypoints)) * _GRID // np.array(shape[::-1])) @ (1, _GRID)
    order = np.lexsort(([-keypoint.response for keypoint in keypoints], cells))
    ranks = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
    return [keypoints[index] for index in order[np.argsort(ranks, kind="stable")[:_COUNT]]]
