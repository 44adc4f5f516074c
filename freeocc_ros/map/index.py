"""Sparse storage over the voxel lattice, in hashed blocks of 8x8x8 voxels.

Rows of every table start at 1. Row 0 stands for "none" and stays zero, so a missing block reads as an empty one.
"""

from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array, with_room
from freeocc_ros.core.jit import compiled_in_place, inlined
from freeocc_ros.core.updates import BlockMask

SIDE = 8
ONE = np.uint64(1)
_AXIS_MASK = 2**21 - 1
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inlined
def key_of(x: int, y: int, z: int) -> int:
    return ((x & _AXIS_MASK) << 42) | ((y & _AXIS_MASK) << 21) | (z & _AXIS_MASK)


@inlined
def bucket_of(key: int, buckets: int) -> int:
    return np.int64((np.uint64(key) * _GOLDEN) >> np.uint64(36)) & (buckets - 1)  # type: ignore[return-value]


@inlined
def _probe(table: Array, key: int) -> int:
    bucket = bucket_of(key, len(table))
    while table[bucket, 1] != 0 and table[bucket, 0] != key:
        bucket = (bucket + 1) & (len(table) - 1)
    return bucket


@inlined
def find_block(table: Array, x: int, y: int, z: int) -> Any:
    return table[_probe(table, key_of(x, y, z)), 1]


@inlined
def place_of(x: int, y: int, z: int) -> int:
    """Where a voxel lies in its block. The top three bits pick a word of a bit mask, the rest a bit."""
    return ((x & 7) << 6) | ((y & 7) << 3) | (z & 7)


@inlined
def bit_of(place: int) -> np.uint64:
    return ONE << np.uint64(place & 63)


@inlined
def find_slot(table: Array, slots: Array, x: int, y: int, z: int) -> Any:
    return slots[find_block(table, x >> 3, y >> 3, z >> 3), place_of(x, y, z)]


@inlined
def is_set(table: Array, bits: Array, x: int, y: int, z: int) -> Any:
    place = place_of(x, y, z)
    return bits[find_block(table, x >> 3, y >> 3, z >> 3), place >> 6] & bit_of(place) != 0


class BlockIndex:
    """Numbers blocks in the order in which they are added."""

    def __init__(self) -> None:
        self.table = np.zeros((1024, 2), np.int64)  # key, row
        self.blocks = np.zeros((512, 3), np.int32)
        self.size = 1

    def add(self, coordinates: Array, shift: int = 0) -> Array:
        """The rows of (N, 3) int32 blocks or, with a shift of 3, of the blocks that hold (N, 3) voxels."""
        rows = np.empty(len(coordinates), np.int32)
        done = 0
        while True:
            done, self.size = _add_blocks(self.table, self.blocks, self.size, coordinates, shift, rows, done)
            if done == len(rows):
                return rows
            self.blocks = with_room(self.blocks, 2 * self.size)
            self.table = np.zeros((2 * len(self.blocks), 2), np.int64)
            held = self.blocks[1 : self.size].copy()
            _add_blocks(self.table, self.blocks, 1, held, 0, np.empty(len(held), np.int32), 0)

    def find(self, blocks: Array) -> Array:
        rows = np.empty(len(blocks), np.int32)
        _find_blocks(self.table, blocks, rows)
        return rows

    def find_between(self, low: Array, high: Array) -> Array:
        """The rows of the blocks from `low` to `high`, both included."""
        blocks = self.blocks[1 : self.size]
        return np.flatnonzero(((blocks >= low) & (blocks <= high)).all(axis=1)).astype(np.int32) + 1


class CellIndex:
    """Numbers voxels in the order in which they are added."""

    def __init__(self) -> None:
        self.index = BlockIndex()
        self.slots = np.zeros((1, SIDE**3), np.int32)
        self.size = 1

    def add(self, cells: Array) -> Array:
        rows = self.index.add(cells, 3)
        self.slots = with_room(self.slots, self.index.size)
        self.size = _add_cells(self.slots, self.size, cells, rows)
        return rows

    def find(self, cells: Array) -> Array:
        rows = np.empty(len(cells), np.int32)
        _find_cells(self.index.table, self.slots, cells, rows)
        return rows


class VoxelSet:
    """A set of voxels, at one bit each."""

    def __init__(self, content: BlockMask | None = None) -> None:
        self.index = BlockIndex()
        self.bits = np.zeros((1, SIDE), np.uint64)
        if content is not None:
            self.add(content)

    @classmethod
    def of(cls, cells: Array) -> "VoxelSet":
        members = cls()
        rows = members.index.add(cells, 3)
        members.bits = with_room(members.bits, members.index.size)
        _set_cells(members.bits, rows, cells)
        return members

    def add(self, content: BlockMask) -> None:
        rows = self.index.add(content.blocks)
        self.bits = with_room(self.bits, self.index.size)
        _unite(self.bits, rows, content.bits)

    def remove(self, content: BlockMask) -> bool:
        """Of distinct blocks. Returns whether it held any of their voxels."""
        rows = self.index.find(content.blocks)
        common = self.bits[rows] & content.bits
        self.bits[rows] ^= common
        return bool(common.any())

    def content(self, rows: Array | None = None) -> BlockMask:
        chosen = np.arange(1, self.index.size) if rows is None else rows
        return BlockMask(self.index.blocks.take(chosen, axis=0), self.bits.take(chosen, axis=0))

    def holds(self, cells: Array) -> Array:
        held = np.empty(len(cells), np.bool_)
        _test_cells(self.index.table, self.bits, cells, held)
        return held

    def cells(self) -> Array:
        """(N, 3) int32."""
        content = self.content()
        bits = np.unpackbits(content.bits.view(np.uint8), axis=1, bitorder="little")
        row, place = np.nonzero(bits)
        offsets = np.indices((SIDE,) * 3, np.int32).reshape(3, -1).T
        return np.asarray((content.blocks * SIDE).take(row, axis=0) + offsets.take(place, axis=0))


@compiled_in_place
def widen(box: Array, coordinates: Array, shift: int) -> None:
    """Make a (2, 3) box of blocks, corners included, hold more. `shift` is as for `BlockIndex.add`."""
    for axis in range(3):
        low, high = box[0, axis], box[1, axis]
        for i in range(len(coordinates)):
            low, high = min(low, coordinates[i, axis] >> shift), max(high, coordinates[i, axis] >> shift)
        box[0, axis], box[1, axis] = low, high


@compiled_in_place
def _add_blocks(
    table: Array, blocks: Array, size: int, coordinates: Array, shift: int, rows: Array, start: int
) -> tuple[int, int]:
    """Stops early when `blocks` is full. Returns how far it got, and the new size."""
    last_key, bucket = -1, 0
    for i in range(start, len(coordinates)):
        x, y, z = coordinates[i, 0] >> shift, coordinates[i, 1] >> shift, coordinates[i, 2] >> shift
        key = key_of(x, y, z)
        if key != last_key:
            bucket, last_key = _probe(table, key), key
        if table[bucket, 1] == 0:
            if size == len(blocks):
                return i, size
            table[bucket, 0], table[bucket, 1] = key, size
            blocks[size, 0], blocks[size, 1], blocks[size, 2] = x, y, z
            size += 1
        rows[i] = table[bucket, 1]
    return len(coordinates), size


@compiled_in_place
def _find_blocks(table: Array, blocks: Array, rows: Array) -> None:
    for i in range(len(blocks)):
        rows[i] = find_block(table, blocks[i, 0], blocks[i, 1], blocks[i, 2])


@compiled_in_place
def _add_cells(slots: Array, size: int, cells: Array, rows: Array) -> int:
    """Turns `rows` from blocks' rows into voxels' rows."""
    for i in range(len(cells)):
        place = place_of(cells[i, 0], cells[i, 1], cells[i, 2])
        if slots[rows[i], place] == 0:
            slots[rows[i], place] = size
            size += 1
        rows[i] = slots[rows[i], place]
    return size


@compiled_in_place
def _find_cells(table: Array, slots: Array, cells: Array, rows: Array) -> None:
    for i in range(len(cells)):
        rows[i] = find_slot(table, slots, cells[i, 0], cells[i, 1], cells[i, 2])


@compiled_in_place
def _test_cells(table: Array, bits: Array, cells: Array, held: Array) -> None:
    for i in range(len(cells)):
        held[i] = is_set(table, bits, cells[i, 0], cells[i, 1], cells[i, 2])


@compiled_in_place
def _set_cells(bits: Array, rows: Array, cells: Array) -> None:
    for i in range(len(cells)):
        bits[rows[i], cells[i, 0] & 7] |= bit_of(place_of(cells[i, 0], cells[i, 1], cells[i, 2]))


@compiled_in_place
def _unite(bits: Array, rows: Array, more: Array) -> None:
    for i in range(len(rows)):
        for word in range(SIDE):
            bits[rows[i], word] |= more[i, word]
