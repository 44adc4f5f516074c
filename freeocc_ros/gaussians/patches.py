"""The feature table. It holds no positions, so loop closures and deletions never concern it."""

import numpy as np

from freeocc_ros.core.arrays import Array, with_room
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.paging import pager
from freeocc_ros.core.patches import Crop, PatchUpdate, dequantise, quantise
from freeocc_ros.core.poses import Pose
from freeocc_ros.core.updates import UNTAGGED, FeatureView
from freeocc_ros.gaussians import lifting
from freeocc_ros.gaussians.crops import CropTable

_FORGETTING = 0.05
"""Each view of a patch discounts its past by this share, so that weights level off and patches adapt."""


class PatchTable:
    """One embedding per patch: the mean over the views that saw it, weighted by how well they did."""

    def __init__(self, voxel: float, snapshot: PatchUpdate | None = None) -> None:
        snapshot = snapshot or PatchUpdate()
        self._voxel = voxel
        self._encoder = snapshot.encoder
        self._names = dict.fromkeys(snapshot.names)
        self._crops = CropTable(snapshot.crops)
        self._codes = np.zeros((0, snapshot.codes.shape[1]), np.int8)
        self._scales = np.zeros(0, np.float32)
        self._weights = np.zeros(0, np.float32)  # 0 marks a free row
        self._changed = np.zeros(0, bool)
        self._unsaved = np.zeros(0, bool)
        self._write(snapshot.ids, snapshot.codes, snapshot.scales, snapshot.weights)
        self._changed[:] = False

    def lift(self, view: FeatureView, pose: Pose, gaussians: Array) -> Array:
        """Add a view, taken from `pose`, to the patches of the Gaussians that it sees. Returns all their patch ids."""
        self._adopt(view)
        patches = np.array(gaussians["patch"], np.int32)
        observation = lifting.observe(view, pose, gaussians, self._voxel)
        if not len(observation.rows):
            return patches
        known, groups = lifting.group(observation, patches[observation.rows], self._voxel)
        ids = np.concatenate([known, self._free_rows(int(groups.max()) + 1 - len(known))])
        patches[observation.rows] = ids[groups]

        features, weights = lifting.pool(view, observation, groups, len(ids))
        past = self._weights[ids] * (1 - _FORGETTING)
        share = (weights / (weights + past))[:, None]
        mean = share * features + (1 - share) * dequantise(self._codes[ids], self._scales[ids])
        self._write(ids, *quantise(mean), weights + past)
        if len(view.embedding):
            (code,), (scale,) = quantise(view.embedding[None])
            boxes = lifting.boxes(view, observation, groups, len(ids), self._voxel)
            self._crops.add(Crop(0, ids.astype(np.int32), boxes, code, float(scale), view.picture))
        return patches

    def keep(self, used: Array) -> None:
        """Free every patch whose id is not in `used`, which may hold repeats and UNTAGGED."""
        unused = self._weights > 0
        unused[used[used != UNTAGGED]] = False
        self._weights[unused] = 0.0
        self._changed |= unused
        self._unsaved |= unused
        self._crops.keep(self._weights > 0)

    def pooled(self, ids: Array) -> Array:
        """The mean embedding of some patches, which may hold repeats and UNTAGGED. Empty if none is tagged."""
        ids = ids[ids >= 0]
        rows = dequantise(self._codes[ids], self._scales[ids])
        return np.asarray(rows.mean(axis=0) if len(ids) else [], np.float16)

    def changes(self) -> PatchUpdate:
        """The patches that changed since the last call."""
        ids = np.flatnonzero(self._changed)
        self._changed[ids] = False
        return self._update(ids, self._crops.changes(), complete=False)

    def snapshot(self) -> PatchUpdate:
        return self._update(np.flatnonzero(self._weights), self._crops.snapshot(), complete=True)

    def unsaved(self) -> PatchUpdate:
        return self._update(np.flatnonzero(self._unsaved), self._crops.unsaved(), complete=False)

    def mark_saved(self) -> None:
        self._unsaved[:] = False
        self._crops.mark_saved()

    def _adopt(self, view: FeatureView) -> None:
        if not self._encoder:
            self._encoder = view.encoder
            self._codes = np.zeros((0, view.features.shape[-1]), np.int8)
        if view.encoder != self._encoder:
            raise UserError(
                f"This map was tagged by the model {self._encoder}, not {view.encoder}.\n"
                f"Set semantics.model to {self._encoder}, or start a new map."
            )
        self._names.update(dict.fromkeys(view.names))

    def _free_rows(self, count: int) -> Array:
        self._make_room(int(np.count_nonzero(self._weights)) + count)
        return np.flatnonzero(self._weights == 0)[:count]

    def _make_room(self, rows: int) -> None:
        self._codes, self._scales = with_room(self._codes, rows), with_room(self._scales, rows)
        self._weights, self._changed = with_room(self._weights, rows), with_room(self._changed, rows)
        self._unsaved = with_room(self._unsaved, rows)

    def _write(self, ids: Array, codes: Array, scales: Array, weights: Array) -> None:
        self._make_room(int(ids.max(initial=-1)) + 1)
        self._scales[ids], self._weights[ids] = scales, weights
        self._changed[ids] = self._unsaved[ids] = True
        for part in pager.in_parts(len(ids), codes.shape[1]):
            self._codes[ids[part]] = codes[part]

    def _update(self, ids: Array, crops: list[Crop], complete: bool) -> PatchUpdate:
        rows = pager.take(self._codes, ids), self._scales[ids], self._weights[ids]
        return PatchUpdate(self._encoder, complete, ids.astype(np.int32), *rows, list(self._names), crops)
