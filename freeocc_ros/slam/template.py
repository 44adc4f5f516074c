"""The samples of a view against which other views are aligned."""

import math
from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled_in_place, inlined
from freeocc_ros.slam.pyramid import Level, Pyramid

MAX_DEPTH_M = 8.0
_SURFACE_SAMPLES = 2200
_EDGE_SAMPLES = 4000
_MIN_GRADIENT = 3.0  # grey levels a pixel; below it lies noise


@dataclass(frozen=True)
class Samples:
    """Of one pyramid level. Rows are float32 and start with a point, then the direction in which it is felt to move."""

    surfaces: Array  # (N, 6): point, unit normal towards the camera
    edges: Array  # (M, 8): point, gradient of grey by position, grey, gradient by pixel


Template = list[Samples]
"""Coarsest first."""


def build_template(pyramid: Pyramid) -> Template:
    return [_sample(level) for level in pyramid]


def _sample(level: Level) -> Samples:
    intrinsics = level.camera.intrinsics
    step = max(1, round(math.sqrt(level.grey.size / min(_SURFACE_SAMPLES, level.grey.size / 4))))
    surfaces = np.empty((level.grey[::step, ::step].size, 6), np.float32)
    surfaces = surfaces[: _sample_surfaces(level.depth, intrinsics, step, surfaces)].copy()
    step = max(2, round(math.sqrt(level.grey.size / _EDGE_SAMPLES)))
    edges = np.empty((level.grey[::step, ::step].size, 8), np.float32)
    return Samples(surfaces, edges[: _sample_edges(level.grey, level.depth, intrinsics, step, edges)].copy())


@inlined
def depth_sigma(z: float) -> float:
    """The error of a smoothed depth, with the sensor's warp."""
    return 0.002 + 0.002 * z * z


@compiled_in_place
def _sample_surfaces(depth: Array, intrinsics: tuple[float, float, float, float], step: int, out: Array) -> int:
    """Fit planes, which are linear in inverse depth, over windows that widen as the noise grows."""
    fx, fy, cx, cy = intrinsics
    height, width = depth.shape
    count = 0
    for v in range(step // 2, height, step):
        for u in range(step // 2, width, step):
            z = depth[v, u]
            gap = max(1, int(fx * (0.004 + 0.003 * z) + 0.5))
            reach = 2 if fx > 100.0 else 1
            if not (0.0 < z < MAX_DEPTH_M and min(u, v, width - 1 - u, height - 1 - v) >= reach * gap):
                continue
            total = along_u = along_v = squares = moment = 0.0
            for j in range(-reach, reach + 1):
                for i in range(-reach, reach + 1):
                    w = 1.0 / max(depth[v + j * gap, u + i * gap], 1e-3)
                    total += w
                    along_u += i * w
                    along_v += j * w
                    squares += w * w
                    moment += i * i
            taps = (2 * reach + 1) ** 2
            w = total / taps
            misfit = (squares - total * w - (along_u * along_u + along_v * along_v) / moment) / taps
            if misfit > (0.005 + w / fx) ** 2:
                continue
            x, y = (u - cx) / fx, (v - cy) / fy
            nx, ny = along_u / (moment * gap) * fx, along_v / (moment * gap) * fy
            nz = w - nx * x - ny * y
            scale = -1.0 / math.sqrt(nx * nx + ny * ny + nz * nz)
            out[count, 0], out[count, 1], out[count, 2] = x * z, y * z, z
            out[count, 3], out[count, 4], out[count, 5] = nx * scale, ny * scale, nz * scale
            count += 1
    return count


@compiled_in_place
def _sample_edges(
    grey: Array, depth: Array, intrinsics: tuple[float, float, float, float], step: int, out: Array
) -> int:
    """The steepest pixel of each cell, unless it lies on a jump in depth."""
    fx, fy, cx, cy = intrinsics
    height, width = depth.shape
    count = 0
    for top in range(1, height - 1, step):
        for left in range(1, width - 1, step):
            best = _MIN_GRADIENT**2
            for v in range(top, min(top + step, height - 1)):
                for u in range(left, min(left + step, width - 1)):
                    du = 0.5 * (float(grey[v, u + 1]) - float(grey[v, u - 1]))
                    dv = 0.5 * (float(grey[v + 1, u]) - float(grey[v - 1, u]))
                    z = depth[v, u]
                    if du * du + dv * dv <= best or not 0.0 < z < MAX_DEPTH_M:
                        continue
                    across = abs(depth[v, u + 1] + depth[v, u - 1] - 2 * z)
                    down = abs(depth[v + 1, u] + depth[v - 1, u] - 2 * z)
                    if max(across, down) > 0.1 * z:
                        continue
                    best = du * du + dv * dv
                    x, y, gx, gy = (u - cx) / fx, (v - cy) / fy, du * fx / z, dv * fy / z
                    out[count, 0], out[count, 1], out[count, 2] = x * z, y * z, z
                    out[count, 3], out[count, 4], out[count, 5] = gx, gy, -gx * x - gy * y
                    out[count, 6], out[count, 7] = grey[v, u], math.sqrt(best)
            count += best > _MIN_GRADIENT**2
    return count
