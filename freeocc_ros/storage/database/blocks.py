"""A fragment's Gaussians and free evidence as rows of `blocks`, and back.

Every block in which anything is free has a row. A reader of a damaged file therefore needs no list of what it has lost:
free space holds only where the block's row is intact.
"""

from collections.abc import Iterator

import numpy as np

from freeocc_ros.core.arrays import Array, with_room
from freeocc_ros.core.paging import pager
from freeocc_ros.core.updates import BlockMask
from freeocc_ros.gaussians.motion import moved_mask
from freeocc_ros.gaussians.state import FragmentState, FreeEvidence, SubmapState
from freeocc_ros.gaussians.table import GAUSSIAN
from freeocc_ros.map.index import SIDE
from freeocc_ros.storage.database.blobs import Compressor, block_keys, decompress, record_bytes
from freeocc_ros.storage.database.schema import GAUSSIAN_FIELDS, STORED_GAUSSIAN, Row

_BATCH = 1024  # blocks that are converted at once
_BYTES_PER_BLOCK = 2**15  # a generous guess, by which the pager sizes its parts
_NO_BLOCKS = np.zeros((0, 3), np.int32)


def observed_free(submaps: list[SubmapState], voxel: float) -> Iterator[BlockMask]:
    """On their fragment's lattice."""
    for submap in submaps:
        yield submap.free
        if earlier := submap.earlier:
            yield moved_mask(earlier.free, submap.anchor_pose @ np.linalg.inv(earlier.anchor_pose), voxel)


def blocks_seen_free(submaps: list[SubmapState], voxel: float) -> Array:
    """With repeats."""
    return np.concatenate([_NO_BLOCKS, *(space.blocks for space in observed_free(submaps, voxel))])


def block_rows(part: FragmentState, also: Array, compressor: Compressor) -> Iterator[Row]:
    """Of the blocks that hold anything, and of the (B, 3) blocks `also`."""
    keys, free = block_keys(part.cells >> 3), part.free
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    filled = part.cells[order[np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1))]] >> 3
    blocks = np.concatenate([free.blocks if free else _NO_BLOCKS, filled, also])
    all_keys, firsts = np.unique(block_keys(blocks), return_index=True)
    starts = np.append(np.searchsorted(keys, all_keys), len(keys))
    for batch in pager.in_parts(len(all_keys), _BYTES_PER_BLOCK):
        bounds = starts[batch.start : batch.stop + 1]
        stored = _stored(part, order[bounds[0] : bounds[-1]])
        bounds = (bounds - bounds[0]).tolist()
        for first, start, stop in zip(firsts[batch].tolist(), bounds, bounds[1:], strict=False):
            stamp, evidence = 0.0, b""
            if free and first < len(free.blocks):
                stamp, evidence = float(free.stamps[first]), free.views[first].tobytes() + free.ages[first].tobytes()
            gaussians = compressor.records(stored[start:stop]) if stop > start else b""
            yield part.id, *blocks[first].tolist(), gaussians, stamp, compressor.compress(evidence)


def _stored(part: FragmentState, rows: Array) -> Array:
    stored, gaussians = np.empty(len(rows), STORED_GAUSSIAN), part.gaussians.take(rows)
    stored["voxel"] = part.cells.take(rows, axis=0) & (SIDE - 1)
    for name, *_ in GAUSSIAN_FIELDS:
        stored[name] = gaussians[name]
    return stored


class BlockCollector:
    """Takes one fragment's rows, one at a time."""

    def __init__(self) -> None:
        self._waiting: list[Row] = []
        self._blocks, self._gaussians, self._cells = (
            _Column(_NO_BLOCKS),
            _Column(np.zeros(0, GAUSSIAN)),
            _Column(_NO_BLOCKS),
        )
        self._free_blocks, self._stamps = _Column(_NO_BLOCKS), _Column(np.zeros(0))
        self._views, self._ages = (_Column(np.zeros((0, SIDE**3), np.uint8)) for _ in range(2))

    def add(self, row: Row) -> None:
        self._waiting.append(row)
        if len(self._waiting) == _BATCH:
            self._convert()

    def finish(self) -> tuple[Array, Array, FreeEvidence | None, Array]:
        """The Gaussians, their voxels, the evidence, and all blocks that had a row."""
        self._convert()
        free = FreeEvidence(self._free_blocks.all, self._views.all, self._stamps.all, self._ages.all)
        return self._gaussians.all, self._cells.all, free if len(free.blocks) else None, self._blocks.all

    def _convert(self) -> None:
        rows, self._waiting = self._waiting, []
        blocks = np.array([row[1:4] for row in rows], np.int32).reshape(-1, 3)
        self._blocks.extend(blocks)
        if filled := [index for index, row in enumerate(rows) if row[4]]:
            pieces = [record_bytes(rows[index][4], STORED_GAUSSIAN) for index in filled]
            counts = list(map(len, pieces))
            stored = np.empty(sum(counts), STORED_GAUSSIAN)
            np.concatenate(pieces, out=stored.view(np.uint8).reshape(len(stored), -1))
            gaussians = np.zeros(len(stored), GAUSSIAN)
            for name, *_ in GAUSSIAN_FIELDS:
                gaussians[name] = stored[name]
            self._gaussians.extend(gaussians)
            self._cells.extend(np.repeat(blocks[filled] * SIDE, counts, axis=0) + stored["voxel"])
        if seen := [index for index, row in enumerate(rows) if row[6]]:
            evidence = np.frombuffer(b"".join(decompress(rows[index][6]) for index in seen), np.uint8)
            views, ages = evidence.reshape(len(seen), 2, SIDE**3).swapaxes(0, 1)
            self._free_blocks.extend(blocks[seen])
            self._stamps.extend(np.array([rows[index][5] for index in seen]))
            self._views.extend(views)
            self._ages.extend(ages)


class _Column:
    """An array that grows within the memory budget."""

    def __init__(self, empty: Array) -> None:
        self._room, self._count = empty, 0

    @property
    def all(self) -> Array:
        return self._room[: self._count]

    def extend(self, values: Array) -> None:
        start, self._count = self._count, self._count + len(values)
        self._room = with_room(self._room, self._count)
        self._room[start : self._count] = values
