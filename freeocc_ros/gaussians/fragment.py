"""Submaps that share a frame of reference, with one index over all their Gaussians.

Because the index is shared, a revisit fuses into what is there, a frame carves every submap that it sees, and the
cost of a frame does not depend on how many submaps overlap it.
"""

from collections.abc import Mapping

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.blocks import VoxelSet
from freeocc_ros.core.poses import Pose, transform
from freeocc_ros.core.updates import GaussianUpdate
from freeocc_ros.gaussians import carving, erosion, fusion
from freeocc_ros.gaussians.binning import Bins
from freeocc_ros.gaussians.depth_view import DepthView
from freeocc_ros.gaussians.frustum import visible_blocks
from freeocc_ros.gaussians.motion import move_gaussians
from freeocc_ros.gaussians.state import FragmentState
from freeocc_ros.gaussians.submap import Submap
from freeocc_ros.gaussians.table import GaussianTable

TRAIL_SPACING_M = 0.1


class Fragment:
    def __init__(self, voxel: float, state: FragmentState | None = None) -> None:
        self._voxel = voxel
        self.table = GaussianTable()
        self.submaps: dict[int, Submap] = {}
        self._swept_rows: set[int] = set()  # this and the two below: what has not been handed on
        self._new_trail: list[Array] = []
        self._stale = True
        self._position = state.position if state else None
        self._position_submap: int | None = None
        if state is not None:
            fusion.insert(self.table, state.gaussians, state.cells, voxel, merge=False)
            self.submaps = {submap.id: Submap.restore(submap, voxel) for submap in state.submaps}
        self._start_afresh()

    def state(self, id: int) -> FragmentState:
        rows, cells = self.table.members()
        return FragmentState(
            id, self.table.gaussians.take(rows), cells, [s.state() for s in self.submaps.values()], self._position
        )

    def fuse(self, submap: Submap, seen: DepthView, bins: Bins, count: int, stamp: float) -> None:
        """Mark what the view hits, then carve what it sees through. `count` tells this view from the others."""
        fusion.fuse(self.table, bins, seen.view, self._swept, count, submap.id, stamp)
        blocks, clearance = visible_blocks(seen.view, seen.tiles)
        erosion.erode(self.table, seen, blocks, count)
        swept = carving.sweep(seen, blocks, clearance, submap.swept)
        submap.swept.add(swept)
        self._swept_rows.update(self._swept.add(swept).tolist())
        self._position, self._position_submap = seen.view["position"], submap.id
        self._extend_trail(submap, self._position)

    def release(self, anchor_poses: Mapping[int, Pose]) -> dict[int, tuple[Submap, Array]]:
        """Take submaps out, and return them and their Gaussians moved to new anchor poses."""
        rows, cells = self.table.members()
        owners = self.table.gaussians["submap"][rows]
        order = np.argsort(owners, kind="stable")
        in_order = owners[order]
        released = {}
        for id, anchor_pose in anchor_poses.items():
            submap = self.submaps.pop(id)
            gaussians = self.table.gaussians.take(rows[order[slice(*np.searchsorted(in_order, [id, id + 1]))]])
            move_gaussians(gaussians, submap.motion_to(anchor_pose))
            if id == self._position_submap and self._position is not None:
                self._position = transform(submap.motion_to(anchor_pose), self._position)
            submap.move_to(anchor_pose)
            released[id] = submap, gaussians
        staying = ~np.isin(owners, list(anchor_poses))
        gaussians, self.table = self.table.gaussians.take(rows[staying]), GaussianTable()
        fusion.insert(self.table, gaussians, cells[staying], self._voxel, merge=False)
        return released

    def receive(self, arrivals: list[tuple[Submap, Array]]) -> None:
        """Take submaps in. Gaussians that land on their like are merged with them."""
        for submap, gaussians in arrivals:
            self.submaps[submap.id] = submap
            cells = np.floor(gaussians["mean"] / self._voxel).astype(np.int32)
            fusion.insert(self.table, gaussians, cells, self._voxel, merge=True)
        self._start_afresh()

    def changes(self, stamp: float) -> GaussianUpdate:
        splats = self.table.take_changes()
        swept = self._swept.content(np.fromiter(self._swept_rows, np.int64))
        trail = np.array(self._new_trail, np.float32).reshape(-1, 3)
        update = GaussianUpdate(self._voxel, stamp, False, *splats, swept, trail, self._position)
        stale, self._stale, self._swept_rows, self._new_trail = self._stale, False, set(), []
        return self.snapshot(stamp) if stale else update

    def snapshot(self, stamp: float) -> GaussianUpdate:
        return GaussianUpdate(
            self._voxel, stamp, True, *self.table.all_splats(), self._swept.content(), self._trail(), self._position
        )

    def _start_afresh(self) -> None:
        self._swept = VoxelSet()
        for submap in self.submaps.values():
            submap.add_swept_to(self._swept)
        self._visited = {self._trail_cell(point) for point in self._trail()}
        self._swept_rows, self._new_trail = set(), []
        self._stale = True

    def _trail(self) -> Array:
        return np.concatenate([np.zeros((0, 3), np.float32), *(submap.trail for submap in self.submaps.values())])

    def _extend_trail(self, submap: Submap, position: Array) -> None:
        if (cell := self._trail_cell(position)) not in self._visited:
            self._visited.add(cell)
            self._new_trail.append(position)
            submap.trail = np.concatenate([submap.trail, position[None]], dtype=np.float32)

    @staticmethod
    def _trail_cell(point: Array) -> tuple[float, ...]:
        return tuple(value // TRAIL_SPACING_M for value in point.tolist())
