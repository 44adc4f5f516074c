"""The map in room-sized sectors, each segmented on its own, so that upkeep follows what changed.

A sector is segmented with a margin of its surroundings, and so sees whole the objects that straddle its edge.
"""

import itertools
import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from freeocc_ros.core.arrays import Array, with_room
from freeocc_ros.core.patches import PatchUpdate
from freeocc_ros.core.threads import CORES
from freeocc_ros.core.updates import MOVING, UNTAGGED
from freeocc_ros.map.index import SIDE, BlockIndex
from freeocc_ros.occupancy.grid import VoxelGrid
from freeocc_ros.query.crops import CropIndex
from freeocc_ros.query.segments import Segments, segment
from freeocc_ros.query.surface import describe_surface

Key: TypeAlias = tuple[int, ...]

_SIDE_M = 6.4
_MARGIN_M = 1.2
_WORTH_THREADS = 2  # sectors


@dataclass(frozen=True, eq=False)
class Sector:
    voxel: float
    occupied: int  # voxels inside it, which the margin is not, with or without a feature
    inside: Array  # (V,) which of the segments' voxels are inside it
    segments: Segments
    crops: CropIndex  # those that show any of it


class Sectors:
    """Follows a VoxelGrid and the patch table."""

    def __init__(self, grid: VoxelGrid, patches: PatchUpdate) -> None:
        self._grid, self._revision = grid, 0
        self.patches = patches  # row i is patch i
        self.crops = CropIndex(patches.crops)
        self._built: dict[Key, Sector] = {}
        self._wanted: dict[Key, Array] = {}  # the patch ids that each sector's voxels name
        self._stale: dict[Key, None] = {}  # longest waiting first

    @property
    def behind(self) -> bool:
        return bool(self._stale)

    def follow_voxels(self) -> None:
        changed, self._revision = self._grid.changed_blocks(self._revision), self._grid.revision
        if changed is None:
            self._built, self._wanted, self._stale, changed = {}, {}, {}, self._grid.blocks()
        side, margin = self._dimensions()
        centred = SIDE * changed + side // 2
        corners = np.array(list(itertools.product((-margin, margin), repeat=3)))
        keys = BlockIndex()
        keys.add(((centred[:, None] + corners) // side).reshape(-1, 3).astype(np.int32))
        self._stale.update(dict.fromkeys(map(tuple, keys.blocks[1 : keys.size].tolist())))

    def patches_changed(self, update: PatchUpdate, patches: PatchUpdate) -> None:
        """`patches` is the table after the update."""
        if _starts_over(self.patches, update):
            self._built.clear()
            self._stale.update(dict.fromkeys(self._wanted))
        self.patches, self.crops = patches, CropIndex(patches.crops)
        if len(update.ids):
            touched = (key for key, ids in self._wanted.items() if np.isin(ids, update.ids, kind="table").any())
            self._stale.update(dict.fromkeys(touched))

    def current(self, patience: float = math.inf) -> list[Sector]:
        """All sectors. After `patience` seconds, those that have an earlier version are left as they were."""
        deadline = time.monotonic() + patience
        if len(new := [key for key in self._stale if key not in self._built]) > _WORTH_THREADS:
            self._grid.project()
            with ThreadPoolExecutor(CORES) as pool:
                list(pool.map(self._build, new))
            self._stale = {key: None for key in self._stale if key not in new}
        for key in list(self._stale):
            if key not in self._built or time.monotonic() < deadline:
                self._build(key)
                del self._stale[key]
        return [self._built[key] for key in sorted(self._built)]

    def _dimensions(self) -> tuple[int, int]:
        """A sector's side and margin, in cells. Sector (0, 0, 0) is centred on the origin, and edges follow blocks."""
        block = SIDE * self._grid.voxel
        return 2 * SIDE * math.ceil(_SIDE_M / 2 / block - 1e-6), SIDE * math.ceil(_MARGIN_M / block - 1e-6)

    def _build(self, key: Key) -> None:
        side, margin = self._dimensions()
        bounds = np.array(key) * side + np.array([[-side // 2], [side // 2]])
        voxels = self._grid.occupied_between(bounds[0] - margin, bounds[1] + margin)
        if (moving := voxels["patch"] == MOVING).any():  # or they would borrow their neighbours' features
            voxels = voxels.compress(~moving)
        occupied = int(_within(voxels["cell"], bounds).sum())
        if not occupied:
            self._built.pop(key, None)
            self._wanted.pop(key, None)
            return
        table, named = self.patches, np.array(voxels["patch"])
        self._wanted[key] = np.unique(named)
        # Voxels and patches arrive separately, so a voxel may name a patch that is yet to come, or gone.
        usable = np.append(table.weights > 0, False)
        surface = describe_surface(voxels, np.where(usable[np.minimum(named, len(usable) - 1)], named, UNTAGGED))
        ids = surface.patches
        segments = segment(surface, table.codes[ids], table.scales[ids], table.weights[ids], self._grid.voxel)
        inside = _within(segments.voxels["cell"], bounds)
        self._built[key] = Sector(self._grid.voxel, occupied, inside, segments, self.crops.showing(ids))


def updated_patches(held: PatchUpdate, update: PatchUpdate) -> PatchUpdate:
    """The table in which row i is patch i. It may write into `held`."""
    if _starts_over(held, update):
        held = PatchUpdate(codes=np.zeros((0, update.codes.shape[1]), np.int8))
    rows = int(update.ids.max(initial=-1)) + 1
    codes, scales, weights = (with_room(table, rows) for table in (held.codes, held.scales, held.weights))
    codes[update.ids], scales[update.ids], weights[update.ids] = update.codes, update.scales, update.weights
    crops = {crop.id: crop for crop in (*held.crops, *update.crops)}
    kept = [crop for crop in crops.values() if len(crop.patches)]
    return PatchUpdate(update.encoder, codes=codes, scales=scales, weights=weights, crops=kept)


def _starts_over(held: PatchUpdate, update: PatchUpdate) -> bool:
    return update.complete or update.encoder != held.encoder


def _within(cells: Array, bounds: Array) -> Array:
    return np.asarray(
        np.logical_and.reduce([(axis >= low) & (axis < high) for axis, low, high in zip(cells.T, *bounds, strict=True)])
    )
