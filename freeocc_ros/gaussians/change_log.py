"""Notes what appears and vanishes while a map is being fused, by holding it against a copy from a moment before."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from freeocc_ros.core.annotations import CHANGES, Annotation, Kind, boxed
from freeocc_ros.core.arrays import Array
from freeocc_ros.gaussians.differences import LINK_M, Difference, Excerpt, Surfaces, grouped, is_large, only_in
from freeocc_ros.map import exchange
from freeocc_ros.map.layers import BlockMap

MAX_CHANGES = 200
SAME_VISIT_S = 600.0

_EVERY_S = 1.0
_FEWEST_VOXELS = 3
_FADING_REVIEWS = 20
_MOST_IN_DOUBT = 20_000  # voxels


class ChangeLog:
    def __init__(self, blocks: BlockMap, feature_of: Callable[[Array], Array]) -> None:
        """`feature_of` pools the embeddings of some patches."""
        self._blocks, self._feature_of = blocks, feature_of
        self._copy, self._feed = BlockMap(blocks.voxel), exchange.Feed(blocks)
        # What each review lost. A thing fades voxel by voxel, and has gone only once its neighbours have too.
        self._fading: deque[Surfaces] = deque()
        self._stamp = blocks.stamp
        self.skip()

    def is_due(self, stamp: float) -> bool:
        return not 0.0 <= stamp - self._stamp < _EVERY_S

    def skip(self) -> None:
        """What has happened since the last review was no change in the world, such as a correction."""
        exchange.apply(self._copy, self._feed.changes())
        self._fading.clear()

    def review(self, annotations: list[Annotation], stamp: float) -> list[Annotation]:
        """The same list if nothing has changed. New ones hang on no submap yet."""
        update, self._stamp = self._feed.changes(), stamp
        if not len(update.blocks):
            return annotations
        dirty = np.vstack([update.blocks, *(batch.cells >> 3 for batch in self._fading)])
        before, now = Excerpt(self._copy, update.blocks), Excerpt(self._blocks, dirty)
        exchange.apply(self._copy, update)
        if len(self._fading) == _FADING_REVIEWS:  # noise is forgotten, but a whole thing may stay in doubt for long
            oldest, next_oldest = self._fading.popleft(), self._fading.popleft()
            apart = oldest.where(np.flatnonzero(now.lacks(oldest.cells))[-_MOST_IN_DOUBT:])
            self._fading.appendleft(_joined([apart, next_oldest]))
        self._fading.append(before.solid)
        gone = []
        for row, batch in enumerate(list(self._fading)):
            lost = batch.where(now.lacks(batch.cells, reach=0))
            empty = now.lacks(lost.cells) & now.is_empty(lost.cells)
            self._fading[row] = lost.where(~empty)
            gone.append(lost.where(empty))
        for found in grouped(_joined(gone), now, Kind.VANISHED) + only_in(now, before, Kind.APPEARED):
            annotations = self._with(annotations, found)
        tagged = [self._tagged(one, now) for one in annotations]
        return annotations if tagged == annotations else tagged

    def _tagged(self, change: Annotation, now: Excerpt) -> Annotation:
        """A new thing gets its features only some time after it was seen."""
        if change.kind is not Kind.APPEARED or len(change.feature) or not is_large(change, now.voxel):
            return change
        (low, high), centres = change.box, (now.solid.cells + 0.5) * now.voxel
        patches = now.solid.splats["patch"][((centres > low) & (centres < high)).all(axis=1)]
        return replace(change, feature=self._feature_of(patches)) if 2 * (patches >= 0).sum() > len(patches) else change

    def _with(self, annotations: list[Annotation], found: Difference) -> list[Annotation]:
        new, voxel = replace(found.annotation, noticed=self._blocks.stamp), self._blocks.voxel
        if len(found.surfaces.cells) < _FEWEST_VOXELS:
            return annotations
        if new.kind is Kind.VANISHED:
            new = replace(new, feature=self._feature_of(found.surfaces.splats["patch"]))
        kept = []
        for old in annotations:
            recent = abs(new.noticed - old.noticed) < SAME_VISIT_S
            if old.kind is new.kind and recent and old.meets(new, LINK_M):
                new = _united(old, new)
            elif old.kind not in CHANGES or recent or is_large(old, voxel) or len(old.feature):
                kept.append(old)
        for old in [one for one in kept if one.kind in CHANGES and one.kind is not new.kind and _covers(new, one)]:
            recent = abs(new.noticed - old.noticed) < SAME_VISIT_S
            if old.kind is Kind.APPEARED or alike(old, new):
                kept.remove(old)
                new = replace(new, voxels=0) if recent else new  # it came and went, or went and came back
        changes = [one for one in kept if one.kind in CHANGES]
        if len(changes) >= MAX_CHANGES:
            kept.remove(min(changes, key=lambda one: is_large(one, voxel)))
        return [*kept, new]


def alike(first: Annotation, second: Annotation) -> bool:
    """In hue, whatever the light."""
    hues = [np.add(one.colour, 10.0) / (sum(one.colour) + 30.0) for one in (first, second)]
    return bool(np.abs(hues[0] - hues[1]).max() < 0.03)


def _joined(batches: list[Surfaces]) -> Surfaces:
    return Surfaces(*map(np.concatenate, zip(*batches, strict=True)))


def _covers(new: Annotation, old: Annotation) -> bool:
    """Most of it, give or take a voxel."""
    (low, high), box = old.box, new.box
    common = np.minimum(high, box[1] + 0.05) - np.maximum(low, box[0] - 0.05)
    return new.part == old.part and bool(np.prod(np.maximum(common, 0.0) / (high - low)) > 0.6)


def _united(old: Annotation, new: Annotation) -> Annotation:
    corners, share = np.vstack([old.box, new.box]), (new.voxels + 1) / (old.voxels + new.voxels + 2)
    position, size = boxed(corners.min(axis=0), corners.max(axis=0))
    feature = max(old.feature, new.feature, key=len)
    if len(old.feature) == len(new.feature):
        feature = ((1 - share) * old.feature + share * new.feature).astype(np.float16)
    return replace(
        new if share > 0.5 else old,
        position=position,
        size=size,
        first_seen=min(old.first_seen, new.first_seen),
        last_seen=max(old.last_seen, new.last_seen),
        noticed=new.noticed,
        voxels=old.voxels + new.voxels,
        feature=feature,
    )
