"""The pictures of the map's things. Like the patches that they name, they hold no positions."""

from dataclasses import replace

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.patches import Crop

_KEPT = 2  # of each scale, for a patch
_SCALE_STEP = 4.0  # in patches shown
_NEEDED_SHARE = 0.2  # of a crop's patches, for which it must be one of those


class CropTable:
    def __init__(self, crops: list[Crop]) -> None:
        self._crops = {crop.id: crop for crop in crops}
        self._next_id = max(self._crops, default=-1) + 1
        self._changed: set[int] = set()
        self._unsaved = set(self._crops)

    def add(self, crop: Crop) -> None:
        """It gets a new id."""
        self._write(replace(crop, id=self._next_id))
        self._next_id += 1

    def keep(self, live: Array) -> None:
        """Forget the patches that are not `live`, whose ids get used again, and the crops that newer ones replace."""
        crops = sorted(self._crops.values(), key=lambda crop: -crop.id)
        if not crops:
            return
        sizes = np.array([len(crop.patches) for crop in crops])
        owners, patches = np.arange(len(crops)).repeat(sizes), np.concatenate([crop.patches for crop in crops])
        keys = patches + len(live) * (np.log(sizes) // np.log(_SCALE_STEP)).astype(np.int64)[owners]
        order = np.argsort(keys, kind="stable")
        among_newest = order[np.arange(len(keys)) - np.searchsorted(keys[order], keys[order]) < _KEPT]
        needed = np.bincount(owners[among_newest], live[patches[among_newest]], len(crops)) > _NEEDED_SHARE * sizes
        for index in np.flatnonzero(~needed | (np.bincount(owners, live[patches]) < sizes)):
            crop = crops[index]
            left = live[crop.patches] & needed[index]
            self._write(replace(crop, patches=crop.patches[left], boxes=crop.boxes[left]))

    def changes(self) -> list[Crop]:
        changed, self._changed = self._changed, set()
        return self._rows(changed)

    def snapshot(self) -> list[Crop]:
        return self._rows(set(self._crops))

    def unsaved(self) -> list[Crop]:
        return self._rows(self._unsaved)

    def mark_saved(self) -> None:
        self._unsaved = set()

    def _write(self, crop: Crop) -> None:
        self._crops[crop.id] = crop
        if not len(crop.patches):
            del self._crops[crop.id]
        self._changed.add(crop.id)
        self._unsaved.add(crop.id)

    def _rows(self, ids: set[int]) -> list[Crop]:
        return [self._crops.get(id) or Crop(id) for id in sorted(ids)]
