"""Blocks of Gaussians and of voxels as messages."""

import numpy as np
from std_msgs.msg import Header

from freeocc_ros import msg
from freeocc_ros.core.arrays import Array
from freeocc_ros.core.updates import MAX_PER_BLOCK, MOVING, SPLAT, BlockUpdate, DetachedUpdate, PartUpdate
from freeocc_ros.map.index import SIDE
from freeocc_ros.nodes.messages.fields import put, take
from freeocc_ros.nodes.messages.vectors import time_of
from freeocc_ros.occupancy.grid import State, VoxelGrid
from freeocc_ros.recordings.sync.messages import stamp_of

_FARTHEST_BLOCK = 2**20 - 2  # the block index wraps around beyond its neighbour


def write_map_update(message: msg.MapUpdate, update: BlockUpdate) -> None:
    message.header.stamp = time_of(update.stamp)
    _write_blocks(message.changes, update)


def read_map_update(message: msg.MapUpdate) -> BlockUpdate:
    return _read_blocks(message.changes, stamp_of(message))


def write_detached(message: msg.DetachedParts, update: DetachedUpdate) -> None:
    put(message.ids, update.ids)
    put(message.changed, [part.id for part in update.changes])
    message.changes = [msg.GaussianBlocks() for _ in update.changes]
    for blocks, part in zip(message.changes, update.changes, strict=True):
        message.header.stamp = time_of(part.gaussians.stamp)
        _write_blocks(blocks, part.gaussians)


def read_detached(message: msg.DetachedParts) -> DetachedUpdate:
    ids, changed = list(message.ids), take(message, "changed", len(message.changes)).tolist()
    if not set(changed) <= set(ids):
        raise ValueError("`changed` names a part that is not among the `ids`")
    updates = (_read_blocks(blocks, stamp_of(message)) for blocks in message.changes)
    return DetachedUpdate(ids, list(map(PartUpdate, changed, updates)))


def voxel_blocks(head: Header, grid: VoxelGrid, blocks: Array) -> msg.VoxelBlocks:
    message, (states, colours) = msg.VoxelBlocks(header=head, voxel_size=grid.voxel), grid.read_blocks(blocks)
    put(message.blocks, blocks)
    put(message.states, states)
    put(message.colours, colours.reshape(-1, 3).take(np.flatnonzero(states == State.OCCUPIED.value), axis=0))
    return message


def _write_blocks(message: msg.GaussianBlocks, update: BlockUpdate) -> None:
    message.voxel_size = float(update.voxel)
    message.complete, message.retraced, message.scaled = map(bool, (update.complete, update.retraced, update.scaled))
    for name in ("blocks", "counts", "free", "trail"):
        put(getattr(message, name), getattr(update, name))
    put(message.splats, update.splats.view(np.uint8))
    if update.position is not None:
        put(message.position, update.position)


def _read_blocks(message: msg.GaussianBlocks, stamp: float) -> BlockUpdate:
    if not 0.0 < message.voxel_size < np.inf:
        raise ValueError("`voxel_size` must be positive")
    blocks = take(message, "blocks", -1, 3)
    wide = blocks.astype(np.int64)
    if np.abs(wide).max(initial=0) > _FARTHEST_BLOCK or not np.diff(np.sort(wide @ (2**42, 2**21, 1))).all():
        raise ValueError(f"`blocks` must be distinct, and within {_FARTHEST_BLOCK} of the origin")
    counts, free = take(message, "counts", len(blocks)), take(message, "free", len(blocks), SIDE)
    splats = take(message, "splats", int(counts.sum()) * SPLAT.itemsize).view(SPLAT)
    if counts.max(initial=0) > MAX_PER_BLOCK or splats["patch"].min(initial=0) < MOVING:
        raise ValueError(f"a block holds at most {MAX_PER_BLOCK} Gaussians, each with a patch of at least {MOVING}")
    trail, position = take(message, "trail", -1, 3), take(message, "position", 3) if message.position else None
    content = blocks, counts, splats, free, trail, position
    return BlockUpdate(message.voxel_size, stamp, message.complete, *content, message.scaled, message.retraced)
