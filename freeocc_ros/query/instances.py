"""Objects that answer to a text, and ids that stay with them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.patches import Crop

_CRUMB, _AS_GOOD = 0.05, 0.15  # a crumb is this small beside a match that scores within this of it
_SAME_OBJECT = 0.3  # the least overlap of patches, as intersection over union


@dataclass(frozen=True, eq=False)
class Instance:
    score: float
    voxels: Array  # (V,) VOXEL
    voxel: float
    crop: Crop | None = None  # the one that shows it best
    frame: Array | None = None  # left, top, right and bottom of it there, from 0 to 1
    room: int = 0  # if it is a room, that room's id; its voxels are then places on the floor

    @cached_property
    def box(self) -> Array:
        """(2, 3) corners. Each point stands for half a voxel of surface around it."""
        points = self.voxels["point"].T
        return np.array(
            [[axis.min() - self.voxel / 4 for axis in points], [axis.max() + self.voxel / 4 for axis in points]], float
        )

    @property
    def size(self) -> tuple[float, float, float]:
        x, y, z = (self.box[1] - self.box[0]).tolist()
        return x, y, z

    @property
    def position(self) -> tuple[float, float, float]:
        x, y, z = self.box.mean(axis=0).tolist()
        return x, y, z

    @property
    def bulk(self) -> float:
        """What makes one thing bigger than another: a room's floor, or the diagonal of an object's box."""
        return len(self.voxels) if self.room else float(np.linalg.norm(self.size))

    @property
    def last_seen(self) -> float:
        return float(self.voxels["last_seen"].max())

    @cached_property
    def patches(self) -> Array:
        """Ids, those with most voxels first."""
        ids, counts = np.unique(self.voxels["patch"], return_counts=True)
        return np.asarray(ids[np.argsort(-counts, kind="stable")])


def distinct(instances: list[Instance], crumbs: bool = False) -> list[Instance]:
    """Best first, without what lies mostly in a better one's box: its parts, and copies from a margin."""
    scores, sizes = np.array([one.score for one in instances]), np.array([len(one.voxels) for one in instances])
    if not crumbs:
        instances = [one for one in instances if len(one.voxels) >= _CRUMB * sizes[scores > one.score - _AS_GOOD].max()]
    kept: list[Instance] = []
    boxes = np.empty((len(instances), 2, 3))
    for instance in sorted(instances, key=lambda one: -one.score):
        (low, high), better = instance.box, boxes[: len(kept)]
        common = np.minimum(high, better[:, 1] + instance.voxel) - np.maximum(low, better[:, 0] - instance.voxel)
        if not (np.prod(np.maximum(common, 0) / (high - low), axis=1) > 0.5).any():
            boxes[len(kept)] = instance.box
            kept.append(instance)
    return kept


class Identities:
    """An object is known by its patches, which keep their ids when the map grows or a loop closure moves it."""

    def __init__(self) -> None:
        self._patches: dict[int, set[int]] = {}  # by object id, which is the id of one of its first patches

    def identify(self, instances: list[Instance]) -> list[int]:
        ids: list[int] = []
        for instance in instances:
            ranked = instance.patches.tolist()
            patches = set(ranked)
            overlaps = {
                id: len(patches & known) / len(patches | known)
                for id, known in self._patches.items()
                if id not in ids and not patches.isdisjoint(known)
            }
            if overlaps and max(overlaps.values()) >= _SAME_OBJECT:
                id = max(overlaps, key=overlaps.__getitem__)
            else:
                unused = (patch for patch in ranked if patch not in self._patches)
                id = next(unused, max(self._patches, default=0) + 1)
            self._patches[id] = patches
            ids.append(id)
        return ids

    def forget(self, patches: Array) -> None:
        """These patches are gone, and their ids may be given to other surfaces."""
        if gone := set(patches.tolist()):
            self._patches = {id: left for id, known in self._patches.items() if (left := known - gone)}
