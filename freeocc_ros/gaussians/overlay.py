"""The things in motion in the newest keyframe. They are added to the map's updates, and never to the map."""

from dataclasses import replace

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.blocks import CellIndex, VoxelSet
from freeocc_ros.core.paging import pager
from freeocc_ros.core.updates import MAX_PER_VOXEL, MOVING, SPLAT, GaussianUpdate
from freeocc_ros.gaussians import fusion
from freeocc_ros.gaussians.binning import Bins
from freeocc_ros.gaussians.depth_view import DepthView
from freeocc_ros.gaussians.fragment import Fragment
from freeocc_ros.gaussians.motion import move_gaussians
from freeocc_ros.gaussians.submap import Submap
from freeocc_ros.gaussians.table import GaussianTable

_NO_CELLS = np.zeros((0, 3), np.int32)


class Overlay:
    """It hangs on its keyframe's submap, so it follows corrections, and shows while that is in the fragment."""

    def __init__(self, fragment: Fragment, voxel: float) -> None:
        self._fragment, self._voxel = fragment, voxel
        self._held: tuple[Array, Submap, Array] | None = None  # Gaussians, their submap and its anchor pose then
        self._shown = _NO_CELLS  # where a receiver may still hold some of it

    def hold(self, submap: Submap, seen: DepthView, bins: Bins, stamp: float) -> None:
        table = GaussianTable()
        fusion.fuse(table, bins, seen.view, VoxelSet(), 0, submap.id, stamp)
        gaussians = table.gaussians.take(table.members()[0])
        gaussians["patch"] = MOVING
        self._held = gaussians, submap, submap.anchor_pose

    def clear(self) -> None:
        self._held = None

    def changes(self, stamp: float) -> GaussianUpdate:
        """The fragment's changes, with the voxels that the overlay has entered or left."""
        if self._held is None and not len(self._shown):
            return self._fragment.changes(stamp)
        cells, splats = self._splats()
        named, self._shown = np.concatenate([self._shown, cells]), cells
        table = self._fragment.table
        table.mark_changed(named[table.index.find(named >> 3) > 0])  # an update holds all that is in its voxels
        return _overlaid(self._fragment.changes(stamp), named, cells, splats)

    def snapshot(self, stamp: float) -> GaussianUpdate:
        if self._held is None:
            return self._fragment.snapshot(stamp)
        cells, splats = self._splats()
        self._shown = np.concatenate([self._shown, cells])
        return _overlaid(self._fragment.snapshot(stamp), cells, cells, splats)

    def _splats(self) -> tuple[Array, Array]:
        """The voxel of each splat, and the splats, where their submap now is."""
        if self._held is None or self._held[1].id not in self._fragment.submaps:
            return _NO_CELLS, np.zeros(0, SPLAT)
        gaussians, submap, anchor_pose = self._held
        gaussians, table = gaussians.copy(), GaussianTable()
        move_gaussians(gaussians, submap.anchor_pose @ np.linalg.inv(anchor_pose))
        fusion.insert(table, gaussians, np.floor(gaussians["mean"] / self._voxel).astype(np.int32), self._voxel, False)
        cells, counts, splats = table.all_splats()
        return cells.repeat(counts, axis=0), splats


def _overlaid(update: GaussianUpdate, named: Array, cells: Array, splats: Array) -> GaussianUpdate:
    """The update, naming these voxels too, with more splats in some of them."""
    index = CellIndex()
    rows = index.add(named)
    named = named[np.unique(rows, return_index=True)[1]]
    homes = index.find(update.cells)
    apart, splat_homes = homes == 0, homes.repeat(update.counts)
    shared = np.flatnonzero(splat_homes)
    owners = np.concatenate([splat_homes[shared], index.find(cells)]) - 1
    # The map's own splats come first. A voxel that they fill is occupied already, however doubtful they are.
    order = np.argsort(owners, kind="stable")
    order = order[np.arange(len(order)) - np.searchsorted(owners[order], owners[order]) < MAX_PER_VOXEL]
    mixed = np.concatenate([update.splats.take(shared), splats], dtype=SPLAT)
    counts = np.bincount(owners[order], minlength=len(named)).astype(np.uint8)
    return replace(
        update,
        cells=np.concatenate([update.cells[apart], named]),
        counts=np.concatenate([update.counts[apart], counts]),
        splats=pager.gather([update.splats, mixed], [np.flatnonzero(splat_homes == 0), order]),
    )
