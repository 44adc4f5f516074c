"""Bins a frame's pixels into cells of the map's lattice, and keeps each cell's moments."""

from typing import Any, NamedTuple

import numpy as np

from freeocc_ros.core.arrays import Array, with_room
from freeocc_ros.core.blocks import bucket_of, key_of
from freeocc_ros.core.jit import compiled_in_place, inlined
from freeocc_ros.gaussians.depth_view import TILE, DepthView
from freeocc_ros.gaussians.sampling import NO_VOXEL, choose_strides, find_stragglers, is_supported, slot_of, tag_of

FINE_RANGE_M = 1.3
FINEST_CELL_M = 0.02
"""Views closer than FINE_RANGE_M get cells of half a voxel, unless these would be smaller than this."""

AREA, FIRST, SECOND, COLOUR = 0, 1, 4, 10
"""Columns of the moments: sums of area, of positions in the voxel, of their products and of colours."""
_COLUMNS = 13


class Bins(NamedTuple):
    cells: Array  # (N, 3) int32 voxels; a voxel seen from close appears up to eight times
    moments: Array  # (N, 13) float32, lengths in voxels


class Binner:
    """Holds the scratch tables from frame to frame."""

    def __init__(self) -> None:
        self._keys = np.zeros(0, np.int64)
        self._cells = np.zeros((0, 3), np.int32)
        self._moments = np.zeros((0, _COLUMNS), np.float32)
        self._pixels = np.zeros((0, 2), np.int32)

    def bin(self, seen: DepthView, colour: Array, phase: int) -> Bins:
        """`phase` shifts the sampled pixels, so that over several frames all of a surface is met."""
        view, depth = seen.view, seen.depth
        strides = np.empty(seen.tiles.shape[:2], np.int64)
        samples = choose_strides(view, seen.tiles, strides)
        most = samples + depth.size + 1
        self._keys, self._pixels = with_room(self._keys, most), with_room(self._pixels, most)
        self._cells, self._moments = with_room(self._cells, most), with_room(self._moments, most)
        table = np.zeros(1 << (samples + samples // 4).bit_length(), np.int32)
        known = np.full(len(table), NO_VOXEL, np.int32)
        size = _bin_lattice(view, depth, colour, strides, phase, table, known, self._keys, self._cells, self._moments)
        stragglers = self._pixels[: find_stragglers(view, depth, seen.tiles, phase, known, self._pixels)]
        size = _bin_each(view, depth, colour, stragglers, size, self._cells, self._moments)
        return Bins(self._cells[1:size], self._moments[1:size])


@inlined
def _rays(view: Any) -> tuple[Any, Any, Any, Any]:
    """In voxels: the camera's position, the ray through pixel (0, 0), and its change with u and with v."""
    r, scale, position = view["rotation"], 1.0 / view["voxel"], view["position"]
    per_u, per_v = scale / view["fx"], scale / view["fy"]
    along_u, along_v = (
        (r[0, 0] * per_u, r[1, 0] * per_u, r[2, 0] * per_u),
        (r[0, 1] * per_v, r[1, 1] * per_v, r[2, 1] * per_v),
    )
    forward = (r[0, 2] * scale, r[1, 2] * scale, r[2, 2] * scale)
    corner = _step(_step(forward, along_u, -view["cx"]), along_v, -view["cy"])
    return (position[0] * scale, position[1] * scale, position[2] * scale), corner, along_u, along_v


@inlined
def _step(start: Any, direction: Any, length: float) -> tuple[float, float, float]:
    return start[0] + direction[0] * length, start[1] + direction[1] * length, start[2] + direction[2] * length


@compiled_in_place
def _bin_lattice(
    view: Any,
    depth: Array,
    colour: Array,
    strides: Array,
    phase: int,
    table: Array,
    known: Array,
    keys: Array,
    cells: Array,
    moments: Array,
) -> int:
    origin, corner, along_u, along_v = _rays(view)
    max_range, fine_range = view["max_range"], FINE_RANGE_M if view["voxel"] >= 2 * FINEST_CELL_M else 0.0
    size = 1
    for band in range(len(strides)):
        for tile in range(strides.shape[1]):
            stride = strides[band, tile]
            if stride == 0:
                continue
            area = stride * stride * _pixel_area(view)
            first_v, first_u = band * TILE + ((phase * 3) & (stride - 1)), tile * TILE + ((phase * 5) & (stride - 1))
            for v in range(first_v, min((band + 1) * TILE, depth.shape[0]), stride):
                row_ray = _step(corner, along_v, v)
                for u in range(first_u, min((tile + 1) * TILE, depth.shape[1]), stride):
                    z = depth[v, u]
                    if not (0.0 < z <= max_range and is_supported(depth, v, u)):
                        continue
                    point = _step(origin, _step(row_ray, along_u, u), z)
                    i, j, k = int(np.floor(2 * point[0])), int(np.floor(2 * point[1])), int(np.floor(2 * point[2]))
                    coarse = int(z >= fine_range)
                    key, cell = key_of(i | coarse, j | coarse, k | coarse), (i >> 1, j >> 1, k >> 1)
                    bucket = bucket_of(key, len(table))
                    while table[bucket] != 0 and keys[table[bucket]] != key:
                        bucket = (bucket + 1) & (len(table) - 1)
                    if table[bucket] == 0:
                        table[bucket], keys[size] = size, key
                        tag = tag_of(*cell)
                        known[slot_of(tag, known)] = tag
                        _open(cells, moments, size, cell)
                        size += 1
                    _accumulate(moments, table[bucket], area * z * z, point, cell, colour, v, u)
    return size


@compiled_in_place
def _bin_each(view: Any, depth: Array, colour: Array, pixels: Array, size: int, cells: Array, moments: Array) -> int:
    origin, corner, along_u, along_v = _rays(view)
    for i in range(len(pixels)):
        v, u = pixels[i, 0], pixels[i, 1]
        point = _step(origin, _step(_step(corner, along_v, v), along_u, u), depth[v, u])
        cell = int(np.floor(point[0])), int(np.floor(point[1])), int(np.floor(point[2]))
        _open(cells, moments, size + i, cell)
        _accumulate(moments, size + i, _pixel_area(view) * depth[v, u] ** 2, point, cell, colour, v, u)
    return size + len(pixels)


@inlined
def _pixel_area(view: Any) -> Any:
    """At a depth of one metre, in voxel faces."""
    return 1.0 / (view["fx"] * view["fy"] * view["voxel"] ** 2)


@inlined
def _open(cells: Array, moments: Array, row: int, cell: Any) -> None:
    cells[row, 0], cells[row, 1], cells[row, 2] = cell
    for column in range(_COLUMNS):
        moments[row, column] = 0.0


@inlined
def _accumulate(moments: Array, row: int, area: Any, point: Any, cell: Any, colour: Array, v: int, u: int) -> None:
    area, at = np.float32(area), np.uint64(row)
    x, y, z = np.float32(point[0] - cell[0]), np.float32(point[1] - cell[1]), np.float32(point[2] - cell[2])
    red, green, blue = np.float32(colour[v, u, 0]), np.float32(colour[v, u, 1]), np.float32(colour[v, u, 2])
    terms = (np.float32(1.0), x, y, z, x * x, x * y, x * z, y * y, y * z, z * z, red, green, blue)
    for column in range(_COLUMNS):
        moments[at, column] += area * terms[column]
