"""Which voxels and blocks a splat reaches. Neighbour n of either lies at (n // 9 − 1, n // 3 % 3 − 1, n % 3 − 1)."""

from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import inlined, substituted
from freeocc_ros.core.updates import SUBVOXEL_BITS
from freeocc_ros.map.index import SIDE, place_of

SUBVOXELS = 1 << SUBVOXEL_BITS
CERTAIN = 65535
"""An opacity or a probability of 1."""

REACH_SIGMAS = 2.0 / 1.702
"""A splat adds nothing to a voxel whose gaps from its centre, in σ and summed over the axes, come to this."""
WIDEST = int(0.85 * SUBVOXELS)
"""The largest spread, so that a splat reaches only adjacent voxels."""
_REACH = int(REACH_SIGMAS * 1024) + 1

NEIGHBOURS = np.indices((3, 3, 3), np.int32).reshape(3, -1).T.copy() - 1
SELF = 13
FACES = (NEIGHBOURS < 0) @ (1, 4, 16) + (NEIGHBOURS > 0) @ (2, 8, 32)
"""Those that lie between the middle and each neighbour. Bit 2·axis is the lower face, and the next the upper."""
BEYOND = np.array([sum(1 << n for n in range(27) if n != SELF and not FACES[n] & ~faces) for faces in range(64)], "u4")
"""For each set of faces, the neighbours that lie beyond those alone."""


@inlined
def voxel_of(splat: Any) -> tuple[Any, Any, Any]:
    """Within its block."""
    position = splat["position"]
    return position[0] >> SUBVOXEL_BITS, position[1] >> SUBVOXEL_BITS, position[2] >> SUBVOXEL_BITS


@inlined
def place_of_splat(splat: Any) -> int:
    return place_of(*voxel_of(splat))


@inlined
def note_reach(splat: Any) -> None:
    spills = leaves = np.int64(0)
    for axis in range(3):
        position, reach = np.int64(splat["position"][axis]), np.int64(splat["spread"][axis]) * _REACH >> 10
        inset, voxel = position & (SUBVOXELS - 1), position >> SUBVOXEL_BITS
        below, above = inset <= reach, SUBVOXELS - inset <= reach
        spills |= (below + 2 * above) << 2 * axis
        leaves |= ((below & (voxel == 0)) + 2 * (above & (voxel == SIDE - 1))) << 2 * axis
    splat["spills"], splat["leaves"] = spills, leaves


@substituted
def own_rows(pool: Array, header: Any) -> Array:
    return pool[header["start"] : header["start"] + header["count"]]


@inlined
def reach_of(splats: Array) -> Any:
    """The neighbours of their block that these reach into."""
    reach = np.uint32(0)
    for i in range(len(splats)):
        reach |= BEYOND[splats[i]["leaves"]]
    return reach
