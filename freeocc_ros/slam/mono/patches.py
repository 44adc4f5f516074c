"""Finds a point's own patch in a new image. It is always the first patch, warped, so a track never creeps."""

from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled, inlined

RADIUS = 4
_SIDE = 2 * RADIUS + 1
_STEPS = 8


@compiled
def align_patches(hosts: Array, image: Array, slots: Array, origins: Array, warps: Array, pixels: Array) -> Array:
    """Move `pixels` to where the patches at `origins` of `hosts[slots]` fit, and return the correlations.

    `warps` are (N, 2, 2), from a step in `image` to a step in the host.
    """
    scores = np.zeros(len(pixels))
    wide = np.empty((_SIDE + 2, _SIDE + 2), np.float32)
    terms, seen = np.empty((3, _SIDE * _SIDE), np.float32), np.empty(_SIDE * _SIDE, np.float32)
    patch, across, down = terms[0], terms[1], terms[2]
    for n in range(len(pixels)):
        _cut(hosts[slots[n]], origins[n, 0], origins[n, 1], warps[n], wide)
        for i in range(_SIDE):
            for j in range(_SIDE):
                patch[i * _SIDE + j] = wide[i + 1, j + 1]
                across[i * _SIDE + j] = 0.5 * (wide[i + 1, j + 2] - wide[i + 1, j])
                down[i * _SIDE + j] = 0.5 * (wide[i + 2, j + 1] - wide[i, j + 1])
        _centre(patch), _centre(across), _centre(down)
        energy, xx, xy, yy = _dot(patch, patch), _dot(across, across), _dot(across, down), _dot(down, down)
        own_x, own_y, determinant = _dot(across, patch), _dot(down, patch), xx * yy - xy * xy
        u, v = pixels[n, 0], pixels[n, 1]
        for _ in range(_STEPS if determinant > 1.0 else 0):
            if not (RADIUS <= u < image.shape[1] - RADIUS - 1 and RADIUS <= v < image.shape[0] - RADIUS - 1):
                scores[n] = 0.0
                break
            _read(image, u, v, seen)
            _centre(seen)
            gain = np.sqrt(energy / (_dot(seen, seen) + 1.0))
            scores[n] = gain * _dot(seen, patch) / energy
            x, y = own_x - gain * _dot(across, seen), own_y - gain * _dot(down, seen)
            du, dv = (yy * x - xy * y) / determinant, (xx * y - xy * x) / determinant
            u, v = u + du, v + dv
            if du * du + dv * dv < 4e-4:
                break
        if scores[n] > 0.5:
            pixels[n, 0], pixels[n, 1] = u, v
    return scores


@inlined
def _cut(host: Array, u: float, v: float, warp: Array, wide: Array) -> None:
    for i in range(len(wide)):
        for j in range(len(wide)):
            dx, dy = j - RADIUS - 1, i - RADIUS - 1
            x = min(max(u + warp[0, 0] * dx + warp[0, 1] * dy, 0.0), host.shape[1] - 1.001)
            y = min(max(v + warp[1, 0] * dx + warp[1, 1] * dy, 0.0), host.shape[0] - 1.001)
            wide[i, j] = _blend(host, int(y), int(x), np.float32(y - int(y)), np.float32(x - int(x)))


@inlined
def _read(image: Array, u: float, v: float, seen: Array) -> None:
    row, column, down, across = int(v) - RADIUS, int(u) - RADIUS, np.float32(v - int(v)), np.float32(u - int(u))
    for i in range(_SIDE):
        for j in range(_SIDE):
            seen[i * _SIDE + j] = _blend(image, row + i, column + j, down, across)


@inlined
def _blend(image: Array, row: int, column: int, down: Any, across: Any) -> Any:
    a, b = np.float32(image[row, column]), np.float32(image[row, column + 1])
    c, d = np.float32(image[row + 1, column]), np.float32(image[row + 1, column + 1])
    top = a + across * (b - a)
    return top + down * (c + across * (d - c) - top)


@inlined
def _centre(values: Array) -> None:
    mean = np.float32(values.sum() / len(values))
    for i in range(len(values)):
        values[i] -= mean


@inlined
def _dot(first: Array, second: Array) -> Any:
    total = np.float32(0.0)
    for i in range(len(first)):
        total += first[i] * second[i]
    return total
