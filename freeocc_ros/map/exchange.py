"""Keeps a copy of a BlockMap's splats and free space up to date, whole block by whole block."""

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled_in_place
from freeocc_ros.core.paging import pager
from freeocc_ros.core.updates import SPLAT, BlockUpdate
from freeocc_ros.map.layers import BlockMap, DirtySet, copy_runs
from freeocc_ros.map.splats import WIDEST, note_reach, own_rows, reach_of


class Feed:
    """What one receiver has yet to be sent."""

    def __init__(self, blocks: BlockMap) -> None:
        self._blocks, self._dirty = blocks, DirtySet(blocks)
        self._sent: tuple[int, int] | None = None  # the trail's version and length

    def changes(self) -> BlockUpdate:
        """The first call gives everything."""
        blocks, sent, rows = self._blocks, self._sent, self._dirty.peek()
        self.skip()
        if sent is None:
            return snapshot(blocks)
        retraced = sent[0] != blocks.retraced
        return _update(blocks, rows, blocks.trail[0 if retraced else sent[1] :], False, retraced)

    def skip(self) -> None:
        """The receiver has all of it by other means."""
        self._dirty.clear()
        self._sent = self._blocks.retraced, len(self._blocks.trail)


def snapshot(blocks: BlockMap) -> BlockUpdate:
    return _update(blocks, blocks.rows, blocks.trail, True, False)


def apply(blocks: BlockMap, update: BlockUpdate) -> None:
    rows, counts = blocks.add(update.blocks), update.counts.astype(np.int32)
    blocks.make_room(rows, counts)
    headers = blocks["headers"]
    copy_runs(update.splats, np.cumsum(counts) - counts, counts, blocks["splats"], headers["start"][rows])
    headers["count"][rows], blocks["free"][rows] = counts, update.free
    _note_reaches(headers, blocks["splats"], rows)
    blocks.touch(rows, "changed")
    blocks.stamp, blocks.position, blocks.scaled = update.stamp, update.position, update.scaled
    if update.retraced:
        blocks.trail, blocks.retraced = blocks.trail[:0], blocks.revision
    if len(update.trail):
        blocks.trail = np.concatenate([blocks.trail, update.trail])


def _update(blocks: BlockMap, rows: Array, trail: Array, complete: bool, retraced: bool) -> BlockUpdate:
    starts, counts = blocks["headers"]["start"][rows], blocks["headers"]["count"][rows]
    splats = (pager.zeros if complete else np.empty)((int(counts.sum()),), SPLAT)
    copy_runs(blocks["splats"], starts, counts, splats, np.cumsum(counts) - counts)
    content = blocks.index.blocks[rows], counts.astype(np.uint16), splats, blocks["free"][rows], trail
    return BlockUpdate(blocks.voxel, blocks.stamp, complete, *content, blocks.position, blocks.scaled, retraced)


@compiled_in_place
def _note_reaches(headers: Array, pool: Array, rows: Array) -> None:
    for row in rows:
        splats = own_rows(pool, headers[row])
        for i in range(len(splats)):
            for axis in range(3):
                splats[i]["spread"][axis] = min(max(splats[i]["spread"][axis], 1), WIDEST)
            note_reach(splats[i])
        headers[row]["reach"] = reach_of(splats)
