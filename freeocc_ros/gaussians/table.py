"""The Gaussians' layers of the block map, and the edits that keep one block's Gaussians, splats and links in step."""

from typing import Any, NamedTuple

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.intrinsics import claim
from freeocc_ros.core.jit import compiled_in_place, inlined, substituted
from freeocc_ros.core.updates import MAX_PER_BLOCK, MOVING, SUBVOXEL_BITS
from freeocc_ros.gaussians.depth_view import F
from freeocc_ros.gaussians.evidence import opacity
from freeocc_ros.map.index import SIDE
from freeocc_ros.map.layers import Layer
from freeocc_ros.map.splats import SUBVOXELS, WIDEST, note_reach, own_rows, place_of_splat, reach_of

GAUSSIAN = np.dtype(
    [
        ("last_seen", "f8"),
        ("mean", "f4", 3),
        ("covariance", "f4", 6),  # xx xy xz yy yz zz
        ("weight", "f4"),  # discounted sum of area / σ²
        ("support", "f4"),
        ("closest", "f4"),  # the least depth at which it was hit
        ("submap", "i4"),
        ("patch", "i4"),
        ("next", "u2"),  # the next of its voxel, as in `heads`
        ("log_odds", "i1"),
        ("colour", "u1", 3),
    ],
    align=True,
)

LAYERS = (
    Layer("gaussians", GAUSSIAN, pooled=True),
    Layer("heads", np.uint16, (SIDE**3,)),  # each voxel's first Gaussian, counted from 1 within the block
    Layer("unsaved", np.int64),  # like `changed`, but also for changes that projection can't see
)


class Table(NamedTuple):
    table: Array
    blocks: Array
    headers: Array
    heads: Array
    gaussians: Array
    splats: Array
    pool_end: Array
    changed: Array
    unsaved: Array


@inlined
def room_after_growth(count: Any, more: Any) -> Any:
    return count + max(more, count // 4 + 4)


@inlined
def grow(held: Table, header: Any, more: int) -> None:
    """Move a block's Gaussians to the end of the pools, which must have been reserved. Threads may do so at once."""
    capacity = min(room_after_growth(header["count"], more), MAX_PER_BLOCK)
    old, new = np.uint64(header["start"]), np.uint64(claim(held.pool_end, capacity))
    for i in range(np.uint64(header["count"])):
        held.gaussians[new + i], held.splats[new + i] = held.gaussians[old + i], held.splats[old + i]
    header["start"], header["capacity"] = new, capacity


@substituted
def all_rows(pool: Array, header: Any) -> Array:
    """Spare ones included."""
    return pool[header["start"] : header["start"] + header["capacity"]]


@inlined
def append(gaussians: Array, header: Any, heads: Array, place: int, last: int, new: Any) -> Any:
    """Link a Gaussian in after `last`, the end of its voxel's chain, and return its number."""
    header["count"] += 1
    number = np.int64(np.uint16(header["count"]))
    gaussians[number - 1] = new
    gaussians[number - 1]["next"] = 0
    if last:
        gaussians[last - 1]["next"] = number
    elif new["patch"] != MOVING:
        heads[place] = number
    return number


@inlined
def write_splat(splat: Any, gaussian: Any, origin: Any, place: int, voxel: float) -> None:
    """`origin` is the block's lowest corner."""
    splat["last_seen"], splat["patch"], splat["opacity"] = gaussian["last_seen"], gaussian["patch"], opacity(gaussian)
    scale = F(SUBVOXELS / voxel)
    for axis, diagonal in enumerate((0, 3, 5)):
        low = (place >> 6 - 3 * axis & 7) << SUBVOXEL_BITS
        position = np.int64(F(gaussian["mean"][axis] - origin[axis]) * scale)
        splat["position"][axis] = min(max(position, low + 1), low + SUBVOXELS - 1)
        splat["spread"][axis] = min(max(np.int64(np.sqrt(abs(gaussian["covariance"][diagonal])) * scale), 1), WIDEST)
        splat["colour"][axis] = gaussian["colour"][axis]
    note_reach(splat)


@inlined
def origin_of(blocks: Array, row: int, voxel: float) -> tuple[float, float, float]:
    return blocks[row, 0] * SIDE * voxel, blocks[row, 1] * SIDE * voxel, blocks[row, 2] * SIDE * voxel


@compiled_in_place
def prune(held: Table, row: int) -> None:
    """Drop the Gaussians whose splats have been given an opacity of 0, and note what the rest reach."""
    header, heads = held.headers[row], held.heads[row]
    gaussians, splats, count = own_rows(held.gaussians, header), own_rows(held.splats, header), header["count"]
    for i in range(count - 1, -1, -1):
        if splats[i]["opacity"] == 0:
            _redirect(gaussians, heads, splats[i], i + 1, gaussians[i]["next"])
            count -= 1
            if i < count:
                _redirect(gaussians, heads, splats[count], count + 1, i + 1)
                gaussians[i], splats[i] = gaussians[count], splats[count]
    header["count"], header["reach"] = count, reach_of(splats[:count])


@inlined
def _redirect(gaussians: Array, heads: Array, splat: Any, old: int, new: int) -> None:
    """Make the link to one Gaussian point at another. Those of things in motion are in no chain."""
    place = place_of_splat(splat)
    number = heads[place]
    if number == old:
        heads[place] = new
    while number != old and number:
        if gaussians[number - 1]["next"] == old:
            gaussians[number - 1]["next"] = new
            return
        number = gaussians[number - 1]["next"]
