"""Whole Gaussians into and out of a block map, outside the hot path."""

from typing import NamedTuple

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled_in_place
from freeocc_ros.core.updates import MOVING, SUBVOXEL_BITS
from freeocc_ros.gaussians import fusion
from freeocc_ros.gaussians.table import Table, prune
from freeocc_ros.map.index import SIDE, VoxelSet
from freeocc_ros.map.layers import BlockMap


class Members(NamedTuple):
    """Some of a map's Gaussians, for as long as it is not changed."""

    at: Array  # (N,) rows of the pools
    homes: Array  # (N,) rows of their blocks

    def where(self, chosen: Array) -> "Members":
        return Members(self.at[chosen], self.homes[chosen])


def members_of(blocks: BlockMap, rows: Array) -> Members:
    return Members(blocks.members(rows), rows.repeat(blocks["headers"]["count"][rows]))


def lasting(blocks: BlockMap, rows: Array) -> Members:
    """Without those of things in motion."""
    members = members_of(blocks, rows)
    return members.where(blocks["splats"]["patch"][members.at] != MOVING)


def cells_of(blocks: BlockMap, members: Members) -> Array:
    """(N, 3) int32."""
    corners = SIDE * blocks.index.blocks.take(members.homes, axis=0)
    return np.asarray(corners + (blocks["splats"]["position"][members.at] >> SUBVOXEL_BITS))


def insert(blocks: BlockMap, gaussians: Array, cells: Array, merge: bool) -> Array:
    """Add Gaussians to their (N, 3) voxels, and return the row of each one's block."""
    homes = blocks.add(cells, 3)
    rows, counts = np.unique(homes, return_counts=True)
    blocks.make_room(rows, blocks["headers"]["count"][rows] + counts)
    fusion.insert(blocks.select(Table), homes, cells, gaussians, blocks.voxel, merge)
    blocks.touch(rows, "changed", "unsaved")
    return homes


def remove(blocks: BlockMap, members: Members) -> None:
    rows = np.unique(members.homes)
    blocks["splats"]["opacity"][members.at] = 0
    _prune_all(blocks.select(Table), rows)
    blocks.touch(rows, "changed", "unsaved")


def remove_at(blocks: BlockMap, points: Array) -> None:
    """Take out the Gaussians in the voxels of (N, 3) points. Nothing becomes free that was not seen to be."""
    cells = VoxelSet.of(np.floor(points / blocks.voxel).astype(np.int32))
    found = members_of(blocks, blocks.index.find(cells.content().blocks))
    remove(blocks, found.where(cells.holds(cells_of(blocks, found))))


def set_patches(blocks: BlockMap, members: Members, patches: Array) -> None:
    blocks.touch(members.homes[patches != blocks["splats"]["patch"][members.at]], "changed", "unsaved")
    blocks["gaussians"]["patch"][members.at] = blocks["splats"]["patch"][members.at] = patches


@compiled_in_place
def _prune_all(held: Table, rows: Array) -> None:
    for row in rows:
        prune(held, row)
