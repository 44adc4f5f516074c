"""Submaps that share a frame of reference, with one index over all their Gaussians.

Because the index is shared, a revisit fuses into what is there, a frame carves every submap that it sees, and the
cost of a frame does not depend on how many submaps overlap it. A move touches only the box around what moves.
"""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from itertools import chain

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.blocks import VoxelSet, widen
from freeocc_ros.core.paging import pager
from freeocc_ros.core.poses import Pose, transform
from freeocc_ros.core.updates import GaussianUpdate, SweptBlocks
from freeocc_ros.gaussians import carving, erosion, fusion
from freeocc_ros.gaussians.binning import Bins
from freeocc_ros.gaussians.depth_view import DepthView
from freeocc_ros.gaussians.frustum import visible_blocks
from freeocc_ros.gaussians.motion import move_gaussians
from freeocc_ros.gaussians.state import FragmentScope, FragmentState
from freeocc_ros.gaussians.submap import Submap
from freeocc_ros.gaussians.table import GaussianTable

TRAIL_SPACING_M = 0.1


class Fragment:
    def __init__(self, voxel: float, state: FragmentState | None = None) -> None:
        self._voxel = voxel
        self.table = GaussianTable()
        self.submaps: dict[int, Submap] = {}
        self._swept = VoxelSet()
        self._visited: set[tuple[float, ...]] = set()  # the cells of the trail
        self._swept_rows: set[int] = set()  # this and the three below: what has not been handed on
        self._new_trail: list[Array] = []
        self._retraced = False
        self._stale = True
        self._saved_submaps: set[int] | None = None  # those that have not changed since
        self._position = deepcopy(state.position) if state else None
        self._position_submap: int | None = None
        if state is not None:
            for part in pager.in_parts(len(state.gaussians), state.gaussians.itemsize):
                fusion.insert(self.table, state.gaussians[part], state.cells[part], voxel, merge=False)
            for submap in state.submaps:
                self._attach(Submap.restore(deepcopy(submap), voxel))

    def state(self, id: int) -> FragmentState:
        return self._state(id, None, self.submaps.keys())

    def unsaved(self, id: int) -> tuple[FragmentState, FragmentScope]:
        """What changed since `mark_saved`, or all if that was never called."""
        submaps = np.array(list(self.submaps), np.int64)
        if self._saved_submaps is None:
            return self.state(id), FragmentScope(None, submaps)
        rows = np.flatnonzero(self.table.unsaved[1:]).astype(np.int32) + 1
        changed = self._state(id, rows, self.submaps.keys() - self._saved_submaps)
        return changed, FragmentScope(self.table.index.blocks.take(rows, axis=0), submaps)

    def mark_saved(self) -> None:
        self.table.unsaved[:], self._saved_submaps = False, set(self.submaps)

    def fuse(self, submap: Submap, seen: DepthView, bins: Bins, count: int, stamp: float) -> None:
        """Mark what the view hits, then carve what it sees through. `count` tells this view from the others."""
        fusion.fuse(self.table, bins, seen.view, self._swept, count, submap.id, stamp)
        blocks, clearance = visible_blocks(seen.view, seen.tiles)
        erosion.erode(self.table, seen, blocks, count)
        swept = carving.sweep(seen, blocks, clearance, submap.swept)
        submap.swept.add(swept)
        widen(submap.box, bins.cells, 3)
        widen(submap.box, swept.blocks, 0)
        self._swept_rows.update(self._swept.add(swept).tolist())
        self._position, self._position_submap = seen.view["position"], submap.id
        self._extend_trail(submap, self._position)
        self._mark_unsaved(submap)

    def release(self, anchor_poses: Mapping[int, Pose]) -> list[tuple[Submap, Array]]:
        """Take submaps out, and return them and their Gaussians moved to new anchor poses."""
        leaving = [self.submaps.pop(id) for id in sorted(anchor_poses)]
        corners = np.concatenate([submap.box for submap in leaving])
        low, high = corners[::2].min(axis=0), corners[1::2].max(axis=0)
        gaussians = self._take_gaussians(leaving, low, high)
        self._unsweep(leaving, low, high)
        for submap, own in zip(leaving, gaussians, strict=True):
            motion = submap.motion_to(anchor_poses[submap.id])
            move_gaussians(own, motion)
            if submap.id == self._position_submap and self._position is not None:
                self._position = transform(motion, self._position)
            self._visited -= _trail_cells(submap.trail)
            submap.move_to(anchor_poses[submap.id])
        self._retraced = True
        return list(zip(leaving, gaussians, strict=True))

    def receive(self, arrivals: list[tuple[Submap, Array]]) -> None:
        """Take submaps in. Gaussians that land on their like are merged with them."""
        for submap, gaussians in arrivals:
            cells = np.floor(gaussians["mean"] / self._voxel).astype(np.int32)
            fusion.insert(self.table, gaussians, cells, self._voxel, merge=True)
            widen(submap.box, cells, 3)
            self._attach(submap)

    def changes(self, stamp: float) -> GaussianUpdate:
        if self._stale:
            self.forget_changes()
            return self.snapshot(stamp)
        splats = self.table.take_changes()
        swept = self._swept.content(np.fromiter(self._swept_rows, np.int64))
        trail = self._trail() if self._retraced else np.array(self._new_trail, np.float32).reshape(-1, 3)
        update = GaussianUpdate(self._voxel, stamp, False, *splats, swept, trail, self._position, True, self._retraced)
        self._retraced, self._swept_rows, self._new_trail = False, set(), []
        return update

    def forget_changes(self) -> None:
        self.table.forget_changes()
        self._stale, self._retraced, self._swept_rows, self._new_trail = False, False, set(), []

    def start_over(self) -> None:
        """The next `changes` gives everything."""
        self._stale = True

    def snapshot(self, stamp: float) -> GaussianUpdate:
        return GaussianUpdate(
            self._voxel, stamp, True, *self.table.all_splats(), self._swept.content(), self._trail(), self._position
        )

    def _state(self, id: int, block_rows: Array | None, submap_ids: Iterable[int]) -> FragmentState:
        rows, cells = self.table.members(block_rows)
        submaps = [self.submaps[one].state() for one in submap_ids]
        return FragmentState(id, pager.take(self.table.gaussians, rows), cells, submaps, self._position)

    def _mark_unsaved(self, submap: Submap) -> None:
        if self._saved_submaps:
            self._saved_submaps.discard(submap.id)

    def _attach(self, submap: Submap) -> None:
        self.submaps[submap.id] = submap
        self._mark_unsaved(submap)
        for swept in submap.all_swept():
            widen(submap.box, swept.blocks, 0)
            self._swept_rows.update(self._swept.add(swept).tolist())
        self._visited |= _trail_cells(submap.trail)
        self._retraced = True

    def _take_gaussians(self, submaps: list[Submap], low: Array, high: Array) -> list[Array]:
        """Those of each submap, in the order of their ids. All lie in the blocks from `low` to `high`."""
        ids = [submap.id for submap in submaps]
        rows, cells = self.table.members(self.table.index.find_between(low, high))
        owners = self.table.gaussians["submap"][rows]
        chosen = np.flatnonzero(np.isin(owners, ids))
        chosen = chosen[np.argsort(owners[chosen], kind="stable")]
        self._stale |= 2 * len(chosen) > len(self.table)  # a snapshot is then the smaller update
        return np.split(self.table.take_out(rows[chosen], cells[chosen]), np.searchsorted(owners[chosen], ids[1:]))

    def _unsweep(self, gone: list[Submap], low: Array, high: Array) -> None:
        """Empty the blocks that these submaps swept, and put back what the others swept there."""
        for swept in chain.from_iterable(submap.all_swept() for submap in gone):
            self._swept_rows.update(self._swept.put(SweptBlocks(swept.blocks, np.zeros_like(swept.bits))).tolist())
        others = list(self.submaps.values())
        boxes = np.array([submap.box for submap in others]).reshape(-1, 2, 3)
        for index in np.flatnonzero(((boxes[:, 0] <= high) & (boxes[:, 1] >= low)).all(axis=1)):
            for swept in others[index].all_swept():
                self._swept.add(swept)

    def _trail(self) -> Array:
        return np.concatenate([np.zeros((0, 3), np.float32), *(submap.trail for submap in self.submaps.values())])

    def _extend_trail(self, submap: Submap, position: Array) -> None:
        point = position[None].astype(np.float32)
        if not (cell := _trail_cells(point)) <= self._visited:
            self._visited |= cell
            self._new_trail.append(position)
            submap.trail = np.concatenate([submap.trail, point])


def _trail_cells(points: Array) -> set[tuple[float, ...]]:
    return set(map(tuple, (points // TRAIL_SPACING_M).tolist()))
