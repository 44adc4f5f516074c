"""One view into the block map. One iteration owns a block, so the number of threads changes nothing."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.intrinsics import claim, lowest_bit, prefetch, prefetch_all
from freeocc_ros.core.jit import compiled, compiled_in_place, inlined
from freeocc_ros.core.threads import in_parallel
from freeocc_ros.core.updates import MAX_PER_BLOCK, BlockMask
from freeocc_ros.gaussians.binning import bin_samples, new_bins
from freeocc_ros.gaussians.depth_view import TILE, DepthView, corner_of
from freeocc_ros.gaussians.free_space import Evidence, carve, new_scratch
from freeocc_ros.gaussians.frustum import Visits, bounding_box, plan_visits
from freeocc_ros.gaussians.fusion import doubt_if_noise, fuse_cells
from freeocc_ros.gaussians.misses import IN_VIEW, miss, miss_rims
from freeocc_ros.gaussians.moments import UNSEEN_GREY
from freeocc_ros.gaussians.sampling import SAMPLE, sample
from freeocc_ros.gaussians.table import GAUSSIAN, Table, prune, room_after_growth
from freeocc_ros.map.index import ONE, SIDE, VoxelSet
from freeocc_ros.map.layers import BlockMap

_FREE, _PASSED, _THIN, _NEW = range(4)
"""The masks that a visit leaves: observed free, seen through, too thin to tell, and newly filled in free space."""

_BLOCKS_PER_CLAIM = 4
_PIXEL_S, _SAMPLE_S, _BLOCK_S, _DOUBT_S = 1e-9, 2e-8, 4e-7, 1e-7  # rough costs


class _Work(NamedTuple):
    samples: Array
    visits: Visits
    rows: Array  # of the visited blocks
    masks: Array  # (4, V, 8) uint64
    revision: int


class Integrator:
    """Holds the scratch tables from view to view."""

    def __init__(self) -> None:
        self._samples, self._homes = np.zeros((0, 0), SAMPLE), np.zeros((0, 0), np.uint32)

    def integrate(
        self, blocks: BlockMap, seen: DepthView, first: Callable[[], None] = lambda: None
    ) -> tuple[Array, BlockMask, BlockMask]:
        """Returns the (V, 3) blocks that were visited, the voxels that were observed free, and those seen through.

        `first` may change the map, while other threads already sample the image.
        """
        visits = self._plan(seen, first)
        rows, masks = blocks.add(visits.blocks), np.zeros((4, len(visits.blocks), SIDE), np.uint64)
        blocks.reserve(_most_growth(blocks["headers"], rows, visits.starts))
        blocks.revision += 1
        table, view = blocks.select(Table), seen.camera
        work = _Work(self._samples.reshape(-1), visits, rows, masks, blocks.revision)
        seconds = _SAMPLE_S * len(visits.order) + _BLOCK_S * len(rows)
        in_parallel(_visit, seconds, table, blocks.select(Evidence), seen, work)

        # The halo pass: what needs a look into neighbouring blocks.
        in_parallel(_doubt_new, _DOUBT_S * len(rows), table, view, rows, masks[_NEW])
        named, counts = _drop_empty(visits.blocks, masks[:_NEW])
        free, passed, thin = (BlockMask(named[i, :count], masks[i, :count]) for i, count in enumerate(counts))
        if len(thin.blocks) and len(passed.blocks):
            gone = VoxelSet(passed)
            miss_rims(table, thin.blocks, thin.bits, gone.index.table, gone.bits, view["stamp"], blocks.revision)
        return visits.blocks, free, passed

    def _plan(self, seen: DepthView, meanwhile: Callable[[], None]) -> Visits:
        if not seen.colour.size:
            seen = seen._replace(colour=np.full((*seen.depth.shape, 3), UNSEEN_GREY, np.uint8))
        shape = len(seen.tiles), TILE * seen.depth.shape[1]
        if self._samples.shape != shape:
            self._samples, self._homes = np.empty(shape, SAMPLE), np.empty(shape, np.uint32)
        box, counts = bounding_box(seen.camera, float(seen.camera["max_range"])), np.empty(shape[0], np.int64)
        in_parallel(
            sample, _PIXEL_S * seen.depth.size, seen, box, self._samples, self._homes, counts, meanwhile=meanwhile
        )
        return plan_visits(seen.camera, seen.tiles, box, self._homes, counts)


@compiled_in_place
def _most_growth(headers: Array, rows: Array, starts: Array) -> int:
    total = 0
    for i in range(len(rows)):
        header, samples = headers[rows[i]], starts[i + 1] - starts[i]
        if header["count"] + samples > header["capacity"]:
            total += min(room_after_growth(header["capacity"], samples), MAX_PER_BLOCK)
    return total


@compiled
def _visit(counter: Array, table: Table, evidence: Evidence, seen: DepthView, work: _Work) -> None:
    scratch = (
        new_bins(),
        new_scratch(seen.camera),
        np.zeros(1, GAUSSIAN),
        np.zeros(MAX_PER_BLOCK, np.bool_),
        np.empty(MAX_PER_BLOCK + 1, IN_VIEW),
    )
    _visit_claimed(counter, table, evidence, seen, seen.nearest.reshape(-1), work, scratch)


@compiled_in_place
def _visit_claimed(
    counter: Array, table: Table, evidence: Evidence, seen: DepthView, nearest: Array, work: _Work, scratch: Any
) -> None:
    view, (samples, visits, rows, masks, revision), (bins, carving, observed, hit, looks) = seen.camera, work, scratch
    first = claim(counter, _BLOCKS_PER_CLAIM)
    while first < len(rows):
        for i in range(first, min(first + _BLOCKS_PER_CLAIM, len(rows))):
            row, changed = rows[i], False
            _prefetch_block(table, evidence, rows[min(i + 1, len(rows) - 1)], rows[min(i + 2, len(rows) - 1)])
            cells = bin_samples(samples, visits.order, visits.starts[i], visits.starts[i + 1], bins)
            if cells or table.headers[row]["count"]:
                hit[: table.headers[row]["count"]] = False
                changed = cells > 0 and fuse_cells(table, row, view, bins, cells, observed[0], hit, masks[_NEW, i])
                changed |= miss(table, row, view, seen.passing, hit, looks, masks[_PASSED, i], masks[_THIN, i])
                if changed:
                    prune(table, row)
            for word in range(SIDE):
                masks[_NEW, i, word] &= evidence.free[row, word]
            corner = corner_of(view, visits.blocks[i, 0], visits.blocks[i, 1], visits.blocks[i, 2])
            if (
                carve(
                    evidence,
                    row,
                    view,
                    nearest,
                    corner,
                    (visits.bounds[i, 0], visits.bounds[i, 1]),
                    carving,
                    masks[_FREE, i],
                )
                or changed
            ):
                table.changed[row] = revision
            table.unsaved[row] = revision
        first = claim(counter, _BLOCKS_PER_CLAIM)


@inlined
def _prefetch_block(table: Table, evidence: Evidence, row: int, after: int) -> None:
    prefetch(table.headers, after)
    prefetch(evidence.free, after)
    prefetch(evidence.counted, after)
    if table.headers[row]["count"]:
        prefetch_all(table.heads[row])


@compiled_in_place
def _doubt_new(counter: Array, table: Table, view: Array, rows: Array, masks: Array) -> None:
    first = claim(counter, _BLOCKS_PER_CLAIM)
    while first < len(rows):
        for i in range(first, min(first + _BLOCKS_PER_CLAIM, len(rows))):
            for word in range(SIDE):
                bits = masks[i, word]
                while bits:
                    doubt_if_noise(table, rows[i], 64 * word + lowest_bit(bits), view)
                    bits &= bits - ONE
        first = claim(counter, _BLOCKS_PER_CLAIM)


@compiled
def _drop_empty(blocks: Array, masks: Array) -> tuple[Array, Array]:
    """Moves each kind of mask's used rows to its front. Returns their blocks, and how many there are."""
    named, counts = np.empty((len(masks), len(blocks), 3), np.int32), np.zeros(len(masks), np.int64)
    for kind in range(len(masks)):
        for i in range(len(blocks)):
            either, at = np.uint64(0), counts[kind]
            for word in range(SIDE):
                masks[kind, at, word] = masks[kind, i, word]
                either |= masks[kind, i, word]
            named[kind, at, 0], named[kind, at, 1], named[kind, at, 2] = blocks[i, 0], blocks[i, 1], blocks[i, 2]
            counts[kind] += either != 0
    return named, counts
