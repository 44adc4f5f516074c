"""The grid as OctoMap's binary tree: depth first, with two bits for each child of each inner node."""

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.errors import UserError
from freeocc_ros.map.index import SIDE, VoxelSet
from freeocc_ros.occupancy.grid import VoxelGrid

_DEPTH = 16
_ORIGIN_KEY = 2 ** (_DEPTH - 1)
_FREE, _OCCUPIED, _INNER = 1, 2, 3
_EVERY_CHILD = 0x5555  # times a state, the word of a node whose children all have it


def encode(grid: VoxelGrid) -> bytes:
    """The body of a .bt file, which is also the data of a binary octomap_msgs/Octomap. Equal children are pruned."""
    keys, words = _lowest_nodes(grid)
    corners, depths, written = [], [], []
    for height in range(_DEPTH):
        uniform = (words == _FREE * _EVERY_CHILD) | (words == _OCCUPIED * _EVERY_CHILD)
        corners.append(keys[~uniform] << 3 * height)
        depths.append(np.full(len(corners[-1]), _DEPTH - 1 - height))
        written.append(words[~uniform])
        shares = np.where(uniform, words & 3, _INNER) << 2 * (keys & 7)
        firsts = np.flatnonzero(np.diff(keys >> 3, prepend=-1))
        keys, words = keys[firsts] >> 3, np.add.reduceat(shares, firsts)
    # A node shares its corner with its first descendants, and comes before them.
    order = np.lexsort((np.concatenate(depths), np.concatenate(corners)))
    return np.concatenate(written)[order].astype("<u2").tobytes()


def binary_file(grid: VoxelGrid) -> bytes:
    body = encode(grid)
    bits = np.unpackbits(np.frombuffer(body, np.uint8))
    nodes = np.count_nonzero(bits[::2] | bits[1::2]) + bool(body)
    return f"# Octomap OcTree binary file\nid OcTree\nsize {nodes}\nres {grid.voxel!r}\ndata\n".encode() + body


def _lowest_nodes(grid: VoxelGrid) -> tuple[Array, Array]:
    """The sorted keys of the known 2x2x2 groups of voxels, and the word of each."""
    cells = np.ascontiguousarray(grid.occupied()["cell"])
    known = VoxelSet(grid.free().content())
    rows = known.index.add(cells, 3)
    blocks = known.index.blocks[: known.index.size]
    states = np.zeros((len(blocks), SIDE**3), np.uint8)
    free = np.unpackbits(known.bits[: len(blocks)].view(np.uint8), axis=1, bitorder="little")
    states[: len(free)] = free * _FREE
    states[rows, (cells & 7) @ (64, 8, 1)] = _OCCUPIED

    used = np.flatnonzero(states.any(axis=1))
    corners = blocks[used].astype(np.int64) + _ORIGIN_KEY // SIDE
    if ((corners < 0) | (corners >= 2**_DEPTH // SIDE)).any():
        raise UserError(
            f"An OctoMap of {grid.voxel} m voxels reaches only {_ORIGIN_KEY * grid.voxel:.0f} m from the origin, and "
            "this map goes farther. Use larger voxels, or a map frame whose origin is nearer."
        )
    block_keys = _interleave(corners)
    order = np.argsort(block_keys)
    in_tree_order = np.argsort(_interleave(np.indices((SIDE,) * 3).reshape(3, -1).T))
    children = states.take(used[order], axis=0).take(in_tree_order, axis=1).reshape(-1, 8)
    words = children @ (4 ** np.arange(8)).astype(np.uint16)
    nodes = np.flatnonzero(words)
    return block_keys[order][nodes >> 6] << 6 | nodes & 63, words[nodes].astype(np.int64)


def _interleave(cells: Array) -> Array:
    """The path from the root to each of (N, 3) cells, at three bits a level: x + 2y + 4z."""
    keys = np.zeros(len(cells), np.int64)
    for bit in range(_DEPTH):
        keys |= (cells >> bit & 1) @ (1, 2, 4) << 3 * bit
    return keys
