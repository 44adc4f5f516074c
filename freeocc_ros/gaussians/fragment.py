"""Submaps that share a frame of reference, and so one block map.

Because the map is shared, a revisit fuses into what is there, a frame carves every submap that it sees, and the
cost of a frame does not depend on how many submaps overlap it. A move touches only the box around what moves.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from copy import deepcopy
from itertools import chain

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.paging import pager
from freeocc_ros.core.poses import Pose, transform
from freeocc_ros.core.updates import MOVING, BlockMask
from freeocc_ros.gaussians import free_space, members, table
from freeocc_ros.gaussians.corroboration import Corroboration
from freeocc_ros.gaussians.depth_view import DepthView
from freeocc_ros.gaussians.integration import Integrator
from freeocc_ros.gaussians.motion import move_gaussians
from freeocc_ros.gaussians.state import FragmentScope, FragmentState
from freeocc_ros.gaussians.submap import Submap
from freeocc_ros.gaussians.swept_volume import Body
from freeocc_ros.gaussians.withdrawal import Withdrawal
from freeocc_ros.map.exchange import Feed
from freeocc_ros.map.index import widen
from freeocc_ros.map.layers import BlockMap, DirtySet

TRAIL_SPACING_M = 0.1

_NO_ROWS = np.zeros(0, np.int32)


class Fragment:
    def __init__(self, voxel: float, state: FragmentState | None = None) -> None:
        self.blocks = BlockMap(voxel)
        self.blocks.add_layers(*table.LAYERS, *free_space.LAYERS)
        self.submaps: dict[int, Submap] = {}
        self.feed = Feed(self.blocks)
        self._withdrawals: dict[str, Withdrawal] = defaultdict(Withdrawal)  # by sensor
        self._corroboration = Corroboration()
        self._moving = _NO_ROWS  # the block of each Gaussian of a thing in motion
        self._visited: set[tuple[float, ...]] = set()  # the cells of the trail
        self._vacated = _NO_ROWS  # by `release`, whose evidence `receive` settles
        self._unsaved = DirtySet(self.blocks, "unsaved")
        self._saved_submaps: set[int] | None = None  # those that have not changed since
        self._position_submap: int | None = None
        if state is not None:
            self._restore(state)

    def __len__(self) -> int:
        """The number of lasting Gaussians."""
        return int(self.blocks["headers"]["count"].sum()) - len(self._moving)

    def state(self, id: int) -> FragmentState:
        return self._state(id, self.blocks.rows, self.submaps.keys())

    def unsaved(self, id: int) -> tuple[FragmentState, FragmentScope]:
        """What changed since `mark_saved`, or all if that was never called."""
        submaps = np.array(list(self.submaps), np.int64)
        if self._saved_submaps is None:
            return self.state(id), FragmentScope(None, submaps)
        rows = self._unsaved.peek()
        changed = self._state(id, rows, self.submaps.keys() - self._saved_submaps)
        return changed, FragmentScope(self.blocks.index.blocks.take(rows, axis=0), submaps)

    def mark_saved(self) -> None:
        self._unsaved.clear()
        self._saved_submaps = set(self.submaps)

    def fuse(self, submap: Submap, seen: DepthView, integrator: Integrator, sensor: str) -> None:
        def withdraw_hidden() -> None:
            for space in self._withdrawals[sensor].of(self.blocks, seen):
                self.withdraw(space)

        visited, free, passed = integrator.integrate(self.blocks, seen, withdraw_hidden)
        submap.free.add(free)
        widen(submap.box, visited, 0)
        for space in self._corroboration.review(self.blocks, seen, passed):
            self.withdraw(space)
        self._mark_unsaved(submap)

    def visit(self, submap: Submap, camera: Pose, body: Body | None) -> None:
        """Note where the robot is. Without a body, that is where its camera is."""
        self.blocks.position, self._position_submap = body.centre if body else camera[:3, 3].copy(), submap.id
        self._extend_trail(submap, self.blocks.position)
        if body and (space := body.sweep(self.blocks)):
            submap.free.add(space)
            widen(submap.box, space.blocks, 0)
            free_space.reconcile(self.blocks, self._add_free(space))

    def find_moving(self, seen: DepthView, integrator: Integrator) -> tuple[Array, Array]:
        """A view's surfaces as Gaussians and their voxels, for `hold_moving`."""
        apart = Fragment(self.blocks.voxel).blocks
        integrator.integrate(apart, seen)
        found = members.members_of(apart, apart.rows)
        gaussians, cells = apart["gaussians"].take(found.at), members.cells_of(apart, found)
        gaussians["patch"] = MOVING
        widen(self.submaps[int(seen.camera["submap"])].box, cells, 3)
        return gaussians, cells

    def hold_moving(self, gaussians: Array, cells: Array) -> None:
        """Show them until `drop_moving`. They follow their submap, but no other view meets them."""
        self._note_moving(members.insert(self.blocks, gaussians, cells, merge=False))

    def drop_moving(self) -> None:
        if len(self._moving):
            members.remove(self.blocks, self._moving_in(self._moving))
            self._moving = _NO_ROWS

    def withdraw(self, space: BlockMask) -> None:
        """Make these voxels' free space unknown again, in the map and in every submap that saw it."""
        rows = self.blocks.add(space.blocks)
        self.blocks["free"][rows] &= ~space.bits
        free_space.reconcile(self.blocks, rows)
        for submap in self._overlapping(space.blocks.min(axis=0), space.blocks.max(axis=0)):
            if submap.forget(space):
                self._mark_unsaved(submap)

    def cut_trail(self, low: Array, high: Array) -> None:
        """Forget that the camera has been within a box."""
        for submap in self.submaps.values():
            inside = ((submap.trail >= low) & (submap.trail <= high)).all(axis=1)
            if inside.any():
                self._visited -= _trail_cells(submap.trail[inside])
                submap.trail = submap.trail[~inside]
                self._mark_unsaved(submap)
        self._attach([])

    def release(self, anchor_poses: Mapping[int, Pose]) -> list[tuple[Submap, Array]]:
        """Take submaps out, and return them and their Gaussians moved to new anchor poses. `receive` must follow."""
        leaving = [self.submaps.pop(id) for id in sorted(anchor_poses)]
        corners = np.concatenate([submap.box for submap in leaving])
        low, high = corners[::2].min(axis=0), corners[1::2].max(axis=0)
        gaussians = self._take_gaussians(leaving, low, high)
        self._vacate(leaving, low, high)
        for submap, own in zip(leaving, gaussians, strict=True):
            motion = submap.motion_to(anchor_poses[submap.id])
            move_gaussians(own, motion)
            if submap.id == self._position_submap and self.blocks.position is not None:
                self.blocks.position = transform(motion, self.blocks.position)
            self._visited -= _trail_cells(submap.trail)
            submap.move_to(anchor_poses[submap.id])
        return list(zip(leaving, gaussians, strict=True))

    def receive(self, arrivals: list[tuple[Submap, Array]]) -> None:
        """Take submaps in. Gaussians that land on their like are merged with them."""
        for submap, gaussians in arrivals:
            cells = np.floor(gaussians["mean"] / self.blocks.voxel).astype(np.int32)
            self._note_moving(members.insert(self.blocks, gaussians, cells, merge=True)[gaussians["patch"] == MOVING])
            widen(submap.box, cells, 3)
        self._attach([submap for submap, _ in arrivals])

    def _restore(self, state: FragmentState) -> None:
        self.blocks.position = deepcopy(state.position)
        self.blocks.reserve(len(state.gaussians))
        for part in pager.in_parts(len(state.gaussians), state.gaussians.itemsize):
            members.insert(self.blocks, state.gaussians[part], state.cells[part], merge=False)
        if state.free is not None:
            free_space.restore(self.blocks, state.free)
        self._vacated = self.blocks.rows
        self._attach([Submap.restore(deepcopy(submap), self.blocks.voxel) for submap in state.submaps])
        if state.damaged is not None and len(state.damaged):
            self.withdraw(state.within_reach_of_damage())

    def _state(self, id: int, rows: Array, submap_ids: Iterable[int]) -> FragmentState:
        blocks, lasting = self.blocks, members.lasting(self.blocks, rows)
        gaussians, cells = pager.take(blocks["gaussians"], lasting.at), members.cells_of(blocks, lasting)
        submaps = [self.submaps[one].state() for one in submap_ids]
        return FragmentState(id, gaussians, cells, submaps, blocks.position, free_space.evidence_of(blocks, rows))

    def _mark_unsaved(self, submap: Submap) -> None:
        if self._saved_submaps:
            self._saved_submaps.discard(submap.id)

    def _moving_in(self, rows: Array) -> members.Members:
        found = members.members_of(self.blocks, np.unique(rows))
        return found.where(self.blocks["splats"]["patch"][found.at] == MOVING)

    def _note_moving(self, rows: Array) -> None:
        self._moving = self._moving_in(np.concatenate([self._moving, rows])).homes

    def _attach(self, submaps: list[Submap]) -> None:
        rows, self._vacated = [self._vacated], _NO_ROWS
        for submap in submaps:
            self.submaps[submap.id] = submap
            self._mark_unsaved(submap)
            self._visited |= _trail_cells(submap.trail)
            for free in submap.all_free():
                widen(submap.box, free.blocks, 0)
                rows.append(self._add_free(free))
        free_space.reconcile(self.blocks, np.unique(np.concatenate(rows)))
        trails = [self.submaps[id].trail for id in sorted(self.submaps)]  # its first place stays the map's start
        self.blocks.trail = np.concatenate([self.blocks.trail[:0], *trails])
        self.blocks.retraced = self.blocks.revision

    def _add_free(self, free: BlockMask) -> Array:
        rows = self.blocks.add(free.blocks)
        self.blocks["free"][rows] |= free.bits
        return rows

    def _take_gaussians(self, submaps: list[Submap], low: Array, high: Array) -> list[Array]:
        """Those of each submap, in the order of their ids. All lie in the blocks from `low` to `high`."""
        ids, found = (
            [submap.id for submap in submaps],
            members.members_of(self.blocks, self.blocks.index.find_between(low, high)),
        )
        owners = self.blocks["gaussians"]["submap"][found.at]
        chosen = np.flatnonzero(np.isin(owners, ids))
        chosen = chosen[np.argsort(owners[chosen], kind="stable")]
        taken = self.blocks["gaussians"].take(found.at[chosen])
        members.remove(self.blocks, found.where(chosen))
        self._note_moving(_NO_ROWS)
        return np.split(taken, np.searchsorted(owners[chosen], ids[1:]))

    def _vacate(self, gone: list[Submap], low: Array, high: Array) -> None:
        """Empty the blocks that these submaps saw free, and put back what the others saw there."""
        spaces = chain.from_iterable(submap.all_free() for submap in gone)
        self._vacated = np.concatenate([self.blocks.add(free.blocks) for free in spaces])
        self.blocks["free"][self._vacated] = 0
        for submap in self._overlapping(low, high):
            for free in submap.all_free():
                self._add_free(free)

    def _overlapping(self, low: Array, high: Array) -> list[Submap]:
        submaps = list(self.submaps.values())
        boxes = np.array([submap.box for submap in submaps]).reshape(-1, 2, 3)
        return [submaps[i] for i in np.flatnonzero(((boxes[:, 0] <= high) & (boxes[:, 1] >= low)).all(axis=1))]

    def _extend_trail(self, submap: Submap, position: Array) -> None:
        point = position[None].astype(np.float32)
        if not (cell := _trail_cells(point)) <= self._visited:
            self._visited |= cell
            submap.trail, self.blocks.trail = (
                np.concatenate([trail, point]) for trail in (submap.trail, self.blocks.trail)
            )


def _trail_cells(points: Array) -> set[tuple[float, ...]]:
    return set(map(tuple, (points // TRAIL_SPACING_M).tolist()))
