"""Bins a frame's pixels into cells of the map's lattice, and keeps each cell's moments."""

from typing import Any, NamedTuple

import numpy as np

from freeocc_ros.core.arrays import Array, with_room
from freeocc_ros.core.blocks import bucket_of, key_of
from freeocc_ros.core.jit import compiled_in_place, inlined
from freeocc_ros.gaussians.depth_view import TILE, DepthView

SAMPLES_PER_VOXEL = 3.0
"""Pixels are skipped for as long as at least this many remain along a voxel's edge."""

FINE_RANGE_M = 1.3
FINEST_CELL_M = 0.02
"""Views closer than FINE_RANGE_M get cells of half a voxel, unless these would be smaller than this."""

EDGE_STEP = 0.04
"""Neighbouring depths that differ by more than this share are on different surfaces."""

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

    def bin(self, seen: DepthView, colour: Array, phase: int) -> Bins:
        """`phase` shifts the sampled pixels, so that a thin thing missed in one frame is met in another."""
        strides = np.empty(seen.tiles.shape[:2], np.int64)
        samples = _choose_strides(seen.view, seen.tiles, strides)
        self._keys, self._cells = with_room(self._keys, samples + 1), with_room(self._cells, samples + 1)
        self._moments = with_room(self._moments, samples + 1)
        table = np.zeros(1 << (samples + samples // 4).bit_length(), np.int32)
        size = _bin(
            seen.view, seen.depth, colour, seen.tiles, strides, phase, table, self._keys, self._cells, self._moments
        )
        return Bins(self._cells[1:size], self._moments[1:size])


@compiled_in_place
def _choose_strides(view: Any, tiles: Array, strides: Array) -> int:
    """The step between sampled pixels in each tile, or 0 to skip it. Returns the number of samples."""
    samples = 0
    for row in range(len(tiles)):
        for column in range(tiles.shape[1]):
            nearest, farthest = tiles[row, column, 0], tiles[row, column, 1]
            stride = 0
            if farthest > 0.0 and nearest <= view["max_range"]:
                pixels = view["voxel"] * min(view["fx"], view["fy"]) / min(farthest, view["max_range"])
                stride = 1
                while 2 * stride * SAMPLES_PER_VOXEL <= pixels and 2 * stride < TILE:
                    stride *= 2
                samples += (TILE // stride) ** 2
            strides[row, column] = stride
    return samples


@inlined
def _is_flying(depth: Array, v: int, u: int) -> Any:
    """Whether a pixel hangs between a nearer and a farther surface, as stereo leaves them at edges."""
    z, nearer, farther = depth[v, u], False, False
    left, right = max(u - 1, 0), min(u + 1, depth.shape[1] - 1)
    for other in (depth[v, left], depth[v, right], depth[max(v - 1, 0), u], depth[min(v + 1, len(depth) - 1), u]):
        nearer |= (other > 0.0) & (other < z * (1.0 - EDGE_STEP))
        farther |= other > z * (1.0 + EDGE_STEP)
    return nearer & farther


@compiled_in_place
def _bin(
    view: Any,
    depth: Array,
    colour: Array,
    tiles: Array,
    strides: Array,
    phase: int,
    table: Array,
    keys: Array,
    cells: Array,
    moments: Array,
) -> int:
    r, per_metre = view["rotation"], 1.0 / view["voxel"]
    ox, oy, oz = view["position"][0] * per_metre, view["position"][1] * per_metre, view["position"][2] * per_metre
    per_u, per_v, cx, cy, max_range = (
        per_metre / view["fx"],
        per_metre / view["fy"],
        view["cx"],
        view["cy"],
        view["max_range"],
    )
    ux, uy, uz = r[0, 0] * per_u, r[1, 0] * per_u, r[2, 0] * per_u
    fine_range = FINE_RANGE_M if view["voxel"] >= 2 * FINEST_CELL_M else 0.0
    size, row, last_key = 1, 0, -1
    for band in range(len(strides)):
        for tile in range(strides.shape[1]):
            stride = strides[band, tile]
            if stride == 0:
                continue
            has_edge = tiles[band, tile, 1] > tiles[band, tile, 0] * (1.0 + 2 * EDGE_STEP)
            pixel_area = stride * stride * per_u * per_v
            first_v, first_u = band * TILE + ((phase * 3) & (stride - 1)), tile * TILE + ((phase * 5) & (stride - 1))
            for v in range(first_v, min((band + 1) * TILE, depth.shape[0]), stride):
                down = (v - cy) * per_v
                vx, vy, vz = (
                    r[0, 1] * down + r[0, 2] * per_metre,
                    r[1, 1] * down + r[1, 2] * per_metre,
                    r[2, 1] * down + r[2, 2] * per_metre,
                )
                for u in range(first_u, min((tile + 1) * TILE, depth.shape[1]), stride):
                    range_ = depth[v, u]
                    if not 0.0 < range_ <= max_range or ((has_edge or True) and _is_flying(depth, v, u)):
                        continue
                    x, y, z = (
                        ox + (vx + ux * (u - cx)) * range_,
                        oy + (vy + uy * (u - cx)) * range_,
                        oz + (vz + uz * (u - cx)) * range_,
                    )
                    half_x, half_y, half_z = int(np.floor(2 * x)), int(np.floor(2 * y)), int(np.floor(2 * z))
                    coarse = int(range_ >= fine_range)
                    key = key_of(half_x | coarse, half_y | coarse, half_z | coarse)
                    if key != last_key:
                        bucket = bucket_of(key, len(table))
                        while table[bucket] != 0 and keys[table[bucket]] != key:
                            bucket = (bucket + 1) & (len(table) - 1)
                        row, last_key = table[bucket], key
                        if row == 0:
                            row = table[bucket] = size
                            keys[row] = key
                            cells[row, 0], cells[row, 1], cells[row, 2] = half_x >> 1, half_y >> 1, half_z >> 1
                            for column in range(_COLUMNS):
                                moments[row, column] = 0.0
                            size += 1
                    area = np.float32(pixel_area * range_ * range_)
                    _accumulate(moments, row, area, x - (half_x >> 1), y - (half_y >> 1), z - (half_z >> 1))
                    for channel in range(3):
                        moments[row, COLOUR + channel] += area * np.float32(colour[v, u, channel])
    return size


@inlined
def _accumulate(moments: Array, row: int, area: Any, x: Any, y: Any, z: Any) -> None:
    x, y, z = np.float32(x), np.float32(y), np.float32(z)
    ax, ay, az = area * x, area * y, area * z
    for column, term in enumerate((area, ax, ay, az, ax * x, ax * y, ax * z, ay * y, ay * z, az * z)):
        moments[row, column] += term
