"""The inner loops of alignment: project a template's samples into a view and sum their normal equations.

Both kinds of sample measure a small motion (ω, v) of their point p along one direction d, so both have the Jacobian
(p × d, d). Residuals are divided by their expected size, and weighted by a Cauchy loss of width `spread`.
"""

import math

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Intrinsics
from freeocc_ros.core.jit import compiled, inlined
from freeocc_ros.core.poses import Pose
from freeocc_ros.core.reprojection import Point, moved, projected
from freeocc_ros.slam.alignment.pyramid import bilinear
from freeocc_ros.slam.alignment.template import depth_sigma

GAIN_RANGE = (0.125, 8.0)
SHOWN = 0.25
"""The contrast from which a view is said to show an edge."""

_GREY_SIGMA = 3.0
_PIXEL_SIGMA = 0.35
_DEPTH_LAG_M = 0.008  # how far a camera may move between taking depth and colour


@compiled
def surface_equations(
    surfaces: Array, depth: Array, intrinsics: Intrinsics, pose: Pose, spread: float, normal: Array, moments: Array
) -> tuple[int, int, int, float]:
    """Point-to-plane. Returns how many samples met a reading, agreed and were hidden, and the typical residual.

    `normal` gets the (7, 7) sums of (Jacobian, residual) products, and `moments` the (4, 4) ones of (point, 1).
    """
    rows, sizes = np.empty((7, len(surfaces)), np.float32), np.empty(len(surfaces), np.float32)
    points = np.empty((4, len(surfaces)), np.float32)
    used = met = agreed = hidden = 0
    for i in range(len(surfaces)):
        x, y, z = moved(pose, _triple(surfaces, i, 0), 1.0)
        u, v, _ = projected(intrinsics, (x, y, z))
        if not _inside(depth, u, v, z):
            continue
        seen = depth[int(v + 0.5), int(u + 0.5)]
        nx, ny, nz = moved(pose, _triple(surfaces, i, 3), 0.0)
        facing = nx * x + ny * y + nz * z
        if seen <= 0.0 or facing >= 0.0:
            continue
        smooth = bilinear(depth, u, v)
        if abs(smooth - seen) < 0.03 * seen:
            seen = smooth
        close = abs(seen - z) < 0.1 + 0.15 * z
        # Weighting by one view's depth alone would favour the samples that its noise has drawn nearer.
        sigma = depth_sigma(max(z, surfaces[i, 2]) + 0.5 * (seen - z) * close)
        residual = facing * (1.0 - seen / z) / sigma
        met += 1
        tolerance = 3.0 + (_DEPTH_LAG_M + 2.0 * z / intrinsics[0]) / sigma
        if close and abs(residual) < tolerance:
            agreed += 1
        elif not close and seen < z:
            hidden += 1
        if close:
            weight = 1.0 / (1.0 + (residual / spread) ** 2 / 3.0)
            sizes[used] = abs(residual)
            _put_row(rows, used, surfaces, i, math.sqrt(weight), sigma, residual)
            points[3, used] = math.sqrt(weight) / sigma
            for axis in range(3):
                points[axis, used] = surfaces[i, axis] * points[3, used]
            used += 1
    _gram(rows, used, normal)
    _gram(points, used, moments)
    return met, agreed, hidden, _typical(sizes[:used])


@compiled
def edge_equations(
    edges: Array,
    grey: Array,
    depth: Array,
    intrinsics: Intrinsics,
    pose: Pose,
    spread: float,
    exposure: Array,
    normal: Array,
) -> float:
    """Photometric. Refits `exposure` (gain, bias), and returns the typical residual."""
    rows, sizes = np.empty((7, len(edges)), np.float32), np.empty(len(edges), np.float32)
    used = 0
    total = sum_then = sum_now = square_then = square_now = 0.0
    gain, bias = exposure[0], exposure[1]
    for i in range(len(edges)):
        x, y, z = moved(pose, _triple(edges, i, 0), 1.0)
        u, v, _ = projected(intrinsics, (x, y, z))
        if not _inside(grey, u, v, z) or _hidden(depth, u, v, z):
            continue
        then, now = edges[i, 6], bilinear(grey, u, v)
        sigma = _GREY_SIGMA + _PIXEL_SIGMA * edges[i, 7]
        residual = (now - min(gain * then + bias, 255.0)) / (gain * sigma)
        weight = 1.0 / (1.0 + (residual / spread) ** 2 / 3.0)
        sizes[used] = abs(residual)
        _put_row(rows, used, edges, i, math.sqrt(weight), sigma, residual)
        used += 1
        if now < 253.0:
            total += weight
            sum_then += weight * then
            sum_now += weight * now
            square_then += weight * then * then
            square_now += weight * now * now
    _gram(rows, used, normal)
    if total > 10.0:
        contrast = (square_now - sum_now * sum_now / total + total) / (
            square_then - sum_then * sum_then / total + total
        )
        exposure[0] = min(max(math.sqrt(contrast), GAIN_RANGE[0]), GAIN_RANGE[1])
        exposure[1] = (sum_now - exposure[0] * sum_then) / total
    return _typical(sizes[:used])


@compiled
def edge_contrasts(edges: Array, grey: Array, depth: Array, intrinsics: Intrinsics, pose: Pose, gain: float) -> Array:
    """How steeply the view rises across each edge, as a share of the edge's own slope. NaN where it is out of sight.

    Unlike brightness itself, that outlasts blur and glare, and two unrelated faint textures do not share it.
    """
    contrasts = np.full(len(edges), np.nan, np.float32)
    for i in range(len(edges)):
        x, y, z = moved(pose, _triple(edges, i, 0), 1.0)
        u, v, _ = projected(intrinsics, (x, y, z))
        dx, dy, dz = moved(pose, _triple(edges, i, 3), 0.0)
        du, dv = dx - dz * x / z, dy - dz * y / z
        length = max(math.sqrt(du * du + dv * dv), 1e-9)
        du, dv = du / length, dv / length
        if _inside(grey, u + du, v + dv, z) and _inside(grey, u - du, v - dv, z) and not _hidden(depth, u, v, z):
            rise = bilinear(grey, u + du, v + dv) - bilinear(grey, u - du, v - dv)
            contrasts[i] = rise / (2.0 * gain * edges[i, 7])
    return contrasts


@compiled
def _typical(sizes: Array) -> float:
    """A standard deviation that outliers do not inflate."""
    return 1.48 * float(np.median(sizes[:: 1 + len(sizes) // 300])) if len(sizes) else 0.0


@inlined
def _triple(samples: Array, row: int, first: int) -> Point:
    return samples[row, first], samples[row, first + 1], samples[row, first + 2]


@inlined
def _inside(image: Array, u: float, v: float, z: float) -> bool:
    return bool(z > 0.05 and 0.0 <= u < image.shape[1] - 1 and 0.0 <= v < image.shape[0] - 1)


@inlined
def _hidden(depth: Array, u: float, v: float, z: float) -> bool:
    return bool(0.0 < depth[int(v + 0.5), int(u + 0.5)] < 0.85 * z - 0.05)


@inlined
def _put_row(rows: Array, row: int, samples: Array, i: int, root: float, sigma: float, residual: float) -> None:
    x, y, z, scale = samples[i, 0], samples[i, 1], samples[i, 2], np.float32(root / sigma)
    dx, dy, dz = samples[i, 3] * scale, samples[i, 4] * scale, samples[i, 5] * scale
    rows[0, row], rows[1, row], rows[2, row] = y * dz - z * dy, z * dx - x * dz, x * dy - y * dx
    rows[3, row], rows[4, row], rows[5, row], rows[6, row] = dx, dy, dz, root * residual


@inlined
def _gram(rows: Array, count: int, normal: Array) -> None:
    for a in range(len(rows)):
        for b in range(a + 1):
            total = 0.0
            for i in range(count):
                total += np.float64(rows[a, i]) * rows[b, i]
            normal[a, b] = normal[b, a] = total
