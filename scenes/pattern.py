"""Colour for painted triangles: three turned grids of random cells, filtered over each pixel's footprint."""

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled, inlined
from scenes.raster import Hits
from scenes.shapes import Mesh

_LIGHT = (0.27, 0.45, 0.85)
_TURN = (3 * np.cos(0.55), 3 * np.sin(0.55))  # each grid is three times finer than the last, and askew to it
_SHARES = (0.5, 0.5, 0.4)
_BIAS = 1 << 20  # keeps cell coordinates positive, so that truncation rounds down


def shade(mesh: Mesh, hits: Hits) -> Array:
    """(H, W, 3) uint8. A surface has the same colour from every side."""
    colour = np.zeros((*hits.depth.shape, 3), np.uint8)
    _shade(mesh.triangles, mesh.uv, mesh.paints, hits.weights, hits.triangle, hits.depth, colour)
    return colour


@compiled
def _shade(triangles: Array, uv: Array, paints: Array, weights: Array, seen: Array, depth: Array, out: Array) -> None:
    height, width = seen.shape
    plane = np.empty((3, 3))
    gain = np.empty(width, np.float32)
    for row in range(height):
        start = 0
        while start < width:
            index, stop = seen[row, start], start + 1
            while stop < width and seen[row, stop] == index:
                stop += 1
            if index >= 0:
                paint = paints[index]
                gain[start:stop] = 1
                if paint.contrast > 0:
                    _pattern_plane(weights[index], uv[index], paint.cell, plane)
                    for scale in range(3):
                        seed = np.uint32(3 * paint.seed + scale)
                        _add_grid(plane, row, start, stop, depth[row], seed, paint.contrast * _SHARES[scale], gain)
                        _turn(plane)
                light = _light(triangles[index])
                for channel in range(3):
                    lit = np.float32(light * paint.colour[channel])
                    for u in range(np.uint32(start), np.uint32(stop)):
                        out[row, u, channel] = min(max(lit * gain[u], np.float32(0)), np.float32(255))
            start = stop


@inlined
def _pattern_plane(weights: Array, uv: Array, cell: float, plane: Array) -> None:
    """plane @ (u, v, 1) is (s, t, 1) over the depth, where s and t count cells."""
    for j in range(3):
        a, b, c = weights[0, j], weights[1, j], weights[2, j]
        plane[0, j] = (a * uv[0, 0] + b * uv[1, 0] + c * uv[2, 0]) / cell
        plane[1, j] = (a * uv[0, 1] + b * uv[1, 1] + c * uv[2, 1]) / cell
        plane[2, j] = a + b + c


@inlined
def _turn(plane: Array) -> None:
    for j in range(3):
        s, t = plane[0, j], plane[1, j]
        plane[0, j], plane[1, j] = _TURN[0] * s - _TURN[1] * t, _TURN[1] * s + _TURN[0] * t


@inlined
def _add_grid(
    plane: Array, row: int, start: int, stop: int, depth: Array, seed: np.uint32, share: float, gain: Array
) -> None:
    (su, sv, s0), (tu, tv, t0), (wu, wv, _) = plane[0], plane[1], plane[2]
    for u in range(np.uint32(start), np.uint32(stop)):
        z = depth[u]
        s, t = (su * u + sv * row + s0) * z, (tu * u + tv * row + t0) * z
        s_width = np.float32((abs(su - s * wu) + abs(sv - s * wv)) * z)
        t_width = np.float32((abs(tu - t * wu) + abs(tv - t * wv)) * z)
        i, across = _nearest_edge(s, s_width)
        j, down = _nearest_edge(t, t_width)
        upper = _mix(_random(i, j, seed), _random(i + 1, j, seed), across)
        lower = _mix(_random(i, j + 1, seed), _random(i + 1, j + 1, seed), across)
        # Cells smaller than a pixel would shimmer, so they fade out.
        fade = min(max(np.float32(1.5) - max(s_width, t_width), np.float32(0)), np.float32(1))
        gain[u] += np.float32(share) * fade * _mix(upper, lower, down)


@inlined
def _nearest_edge(place: float, width: np.float32) -> tuple[np.int32, np.float32]:
    """The number of the nearest cell edge, and the share of the footprint that lies past it."""
    edge = np.int32(place + (_BIAS + 0.5))
    past = np.float32(place + _BIAS - edge) / min(width, np.float32(1)) + np.float32(0.5)
    return edge, min(max(past, np.float32(0)), np.float32(1))


@inlined
def _mix(first: np.float32, second: np.float32, share: np.float32) -> np.float32:
    return first + (second - first) * share


@inlined
def _random(i: np.int32, j: np.int32, seed: np.uint32) -> np.float32:
    """A hash of the cell, in -0.5..0.5."""
    bits = np.uint32(np.uint32(i * 0x2C1B3C6D) ^ np.uint32(j * 0x297A2D39) ^ np.uint32(seed * 0x7FEB352D))
    bits = np.uint32(np.uint32(bits ^ (bits >> 15)) * 0x5BD1E995)
    bits = np.uint32(np.uint32(bits ^ (bits >> 13)) * 0x27D4EB2F)
    return np.float32(np.int32(bits)) * np.float32(2.0**-32)


@inlined
def _light(corners: Array) -> float:
    ax, ay, az = corners[1, 0] - corners[0, 0], corners[1, 1] - corners[0, 1], corners[1, 2] - corners[0, 2]
    bx, by, bz = corners[2, 0] - corners[0, 0], corners[2, 1] - corners[0, 1], corners[2, 2] - corners[0, 2]
    x, y, z = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
    return float(0.65 + 0.4 * abs(x * _LIGHT[0] + y * _LIGHT[1] + z * _LIGHT[2]) / np.sqrt(x * x + y * y + z * z))
