"""Which triangle each pixel sees, and how far away.

The ray r = (u, v, 1) meets a triangle with corners a, b, c where (b×c)·r, (c×a)·r and (a×b)·r all have the sign of
a·(b×c). Divided by that volume, the three are the barycentric weights over the depth. They are linear in the pixel,
and hold for triangles that reach behind the camera, so nothing is clipped.
"""

from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.jit import compiled, inlined
from freeocc_ros.core.poses import Pose

_OVERLAP = 1e-6  # pixels; neighbours overlap by this, so that rounding leaves no cracks


@dataclass(frozen=True)
class Hits:
    depth: Array  # (H, W) float32 along z; 0 where the ray meets nothing
    triangle: Array  # (H, W) int32; -1 there
    weights: Array  # (T, 3, 3), set for the triangles in view: weights[t] @ (u, v, 1) * depth is barycentric


def rasterise(triangles: Array, camera: Camera, pose: Pose) -> Hits:
    """Both sides of the (T, 3, 3) triangles are drawn. `pose` is map_from_camera."""
    projection = camera.matrix @ np.linalg.inv(pose)[:3]
    nearness = np.zeros((camera.height, camera.width), np.float32)
    seen = np.full(nearness.shape, -1, np.int32)
    weights = np.empty_like(triangles)
    _draw(triangles, projection, nearness, seen, weights)
    return Hits(np.divide(1, nearness, out=nearness, where=seen >= 0), seen, weights)


@compiled
def _draw(triangles: Array, projection: Array, nearness: Array, seen: Array, weights: Array) -> None:
    height, width = seen.shape
    corners = np.empty((3, 3))
    for index in range(len(triangles)):
        outside_of_all = 31
        for corner in range(3):
            x, y, z = triangles[index, corner]
            for row in range(3):
                p = projection[row]
                corners[corner, row] = p[0] * x + p[1] * y + p[2] * z + p[3]
            u, v, z = corners[corner]
            outside_of_all &= (z <= 0) + 2 * (u < -z) + 4 * (u > width * z) + 8 * (v < -z) + 16 * (v > height * z)
        if outside_of_all:
            continue
        top, bottom = _rows(corners, height)
        if top < bottom and _invert(corners, weights[index]):
            for row in range(top, bottom):
                _fill(weights[index], row, index, nearness[row], seen[row])


@inlined
def _rows(corners: Array, height: int) -> tuple[int, int]:
    low, high = float(height), -1.0
    for corner in range(3):
        if corners[corner, 2] < 1e-6:
            return 0, height
        v = corners[corner, 1] / corners[corner, 2]
        low, high = min(low, v), max(high, v)
    return int(np.ceil(max(low - _OVERLAP, 0.0))), int(min(high + _OVERLAP + 1, height))


@inlined
def _invert(corners: Array, weights: Array) -> bool:
    """False for a triangle seen edge-on."""
    for i in range(3):
        b, c = corners[(i + 1) % 3], corners[(i + 2) % 3]
        for j in range(3):
            weights[i, j] = b[(j + 1) % 3] * c[(j + 2) % 3] - b[(j + 2) % 3] * c[(j + 1) % 3]
    volume = weights[0, 0] * corners[0, 0] + weights[0, 1] * corners[0, 1] + weights[0, 2] * corners[0, 2]
    if abs(volume) < 1e-6:
        return False
    for i in range(3):
        for j in range(3):
            weights[i, j] /= volume
    return True


@inlined
def _fill(weights: Array, row: int, index: int, nearness: Array, seen: Array) -> None:
    left, right = 0.0, len(seen) - 1.0
    slope = offset = 0.0
    for i in range(3):
        a, b = weights[i, 0], weights[i, 1] * row + weights[i, 2]
        slope += a
        offset += b
        b += _OVERLAP * (abs(a) + abs(weights[i, 1]))
        if a > 0:
            left = max(left, -b / a)
        elif a < 0:
            right = min(right, -b / a)
        elif b < 0:
            return
    if left > right:
        return
    # Unsigned indices and selects in place of branches let this loop vectorise.
    for u in range(np.uint32(np.ceil(left)), np.uint32(right + 1)):
        here = np.float32(slope * u + offset)
        nearer = here > nearness[u]
        nearness[u] = here if nearer else nearness[u]
        seen[u] = index if nearer else seen[u]
