"""Splits a small depth image into things that stand apart, any of which may be moving."""

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Intrinsics
from freeocc_ros.core.jit import compiled, inlined
from freeocc_ros.core.reprojection import lifted
from freeocc_ros.slam.alignment.thumbnail import LEVEL_COSINE, Thumbnail

_FARTHEST_M = 4.0  # beyond it, noise hides a step
_WIDEST_M = 2.0
_SMALLEST = 0.004  # of the image
_LEVEL, _UPRIGHT = 1, 2
_HEAVY = 0.08
_GAP = 2  # pixels


def foreground(view: Thumbnail, up: Array) -> Array:
    """(H, W) int32 labels from 1 of the compact things that stand before their surroundings; 0 for all else.

    Segments end at steps in depth, and where a level surface meets another, since all things stand on one.
    """
    rise = np.abs(view.normals @ up.astype(np.float32))
    kinds = np.where(rise > LEVEL_COSINE, _LEVEL, _UPRIGHT) * ((view.depth > 0) & (view.depth < _FARTHEST_M))
    return _foreground(view.depth, kinds.astype(np.uint8), view.camera.intrinsics, np.ascontiguousarray(up))


def dominant(view: Thumbnail, up: Array) -> Array:
    """A generous mask of the foreground things that weigh much in an alignment, where a reading counts by 1/σ²."""
    labels, weights = foreground(view, up), (view.depth > 0) / (1.0 + view.depth**2) ** 2
    heavy = np.bincount(labels.ravel(), weights.ravel()) > _HEAVY * weights.sum()
    heavy[0] = False
    return np.asarray(cv2.dilate(heavy[labels].view(np.uint8), np.ones((5, 5), np.uint8)) > 0)


@compiled
def surfaces(depth: Array) -> Array:
    """(H, W) int32 labels from 1 of the regions between steps in depth; 0 where there is none."""
    kinds, labels = (depth > 0).astype(np.uint8), np.zeros(depth.shape, np.int32)
    queue, count = np.empty((depth.size, 2), np.int64), 0
    for v in range(depth.shape[0]):
        for u in range(depth.shape[1]):
            if kinds[v, u]:
                count += 1
                for i in range(_flood(depth, kinds, u, v, queue)):
                    labels[queue[i, 1], queue[i, 0]] = count
    return labels


@compiled
def _foreground(depth: Array, kinds: Array, intrinsics: Intrinsics, up: Array) -> Array:
    height, width = depth.shape
    labels = np.zeros((height, width), np.int32)
    queue, count = np.empty((depth.size, 2), np.int64), 0
    for v in range(height):
        for u in range(width):
            if kinds[v, u]:
                is_level, size = kinds[v, u] == _LEVEL, _flood(depth, kinds, u, v, queue)
                members = queue[:size]
                if size >= _SMALLEST * depth.size and _stands_out(depth, intrinsics, up, members, is_level):
                    count += 1
                    for i in range(size):
                        labels[members[i, 1], members[i, 0]] = count
    return labels


@inlined
def _is_step(near: float, far: float) -> bool:
    return far - near > 0.04 + 0.06 * near


@inlined
def _flood(depth: Array, kinds: Array, u: int, v: int, queue: Array) -> int:
    """List the (u, v) of a pixel's segment, and clear their kinds."""
    kind, size, done = kinds[v, u], 1, 0
    queue[0, 0], queue[0, 1], kinds[v, u] = u, v, 0
    while done < size:
        u, v, done = queue[done, 0], queue[done, 1], done + 1
        for i, j in ((u - 1, v), (u + 1, v), (u, v - 1), (u, v + 1)):
            inside = 0 <= i < depth.shape[1] and 0 <= j < depth.shape[0]
            if (
                inside
                and kinds[j, i] == kind
                and not _is_step(min(depth[j, i], depth[v, u]), max(depth[j, i], depth[v, u]))
            ):
                queue[size, 0], queue[size, 1], kinds[j, i], size = i, j, 0, size + 1
    return size


@compiled
def _stands_out(depth: Array, intrinsics: Intrinsics, up: Array, members: Array, is_level: bool) -> bool:
    before = behind = 0
    low, high = np.full(3, np.inf), np.full(3, -np.inf)
    for k in range(len(members)):
        u, v = members[k, 0], members[k, 1]
        z = depth[v, u]
        point = lifted(intrinsics, u, v, z)
        rise = point[0] * up[0] + point[1] * up[1] + point[2] * up[2]
        for axis, flat in enumerate((point[0] - rise * up[0], point[1] - rise * up[1], point[2] - rise * up[2])):
            low[axis], high[axis] = min(low[axis], flat), max(high[axis], flat)
        for i, j in ((u - _GAP, v), (u + _GAP, v), (u, v - _GAP), (u, v + _GAP)):
            if 0 <= i < depth.shape[1] and 0 <= j < depth.shape[0] and depth[j, i] > 0.0:
                before += _is_step(1.1 * z, depth[j, i])
                behind += _is_step(1.1 * depth[j, i], z)
    return bool(before >= 2 * behind + is_level and ((high - low) ** 2).sum() < _WIDEST_M**2)
