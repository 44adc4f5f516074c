"""What each room looks like: the mean embedding of its views, each by how much of the room's contents it shows."""

from typing import Any

import numpy as np
import scipy.sparse

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.patches import Crop, dequantise
from freeocc_ros.navigation.rooms import Plan, RoomMap
from freeocc_ros.navigation.storeys import CELL_M
from freeocc_ros.query.catalogue import FOUND_ABOVE, Catalogue
from freeocc_ros.query.language import Language

_TILE_M = 1.0
_FULL_VIEW_PATCHES = 150  # a crop that shows fewer says less about its room
_BLUR_M = 0.7
_SMALLEST_PART_M2, _OPEN_PLAN_M2 = 6.0, 35.0
_EVEN_Z, _RIVALRY, _STEEPNESS = 1.75, 1.5, 2.0  # as in scoring.py, but among the kinds of room
_CLEAR = 0.8  # the score that some part needs, for a space to be divided
_BARE = 0.02  # what a bare wall counts for, beside a thing


class RoomLooks:
    def __init__(self, layout: RoomMap, catalogue: Catalogue, language: Language) -> None:
        self._kinds, self._crops = language.room_kinds, catalogue.crops.crops
        voxels, contents = catalogue.patches()
        points, contents = voxels["point"], contents + _BARE
        if self._crops:
            self._shown = catalogue.crops.incidence(voxels["patch"])
            self._views = catalogue.crops.embeddings
        else:  # in a map from before crops were kept, each patch stands for a view
            table, self._shown = catalogue.sectors.patches, scipy.sparse.identity(len(voxels), format="csr")
            self._views = dequantise(table.codes[voxels["patch"]], table.scales[voxels["patch"]])
        self._sizes = np.asarray(self._shown.sum(axis=0)).ravel()
        keys = np.column_stack([layout.at(points), np.floor(points[:, :2] / _TILE_M).astype(int)])
        tiles, members = np.unique(keys, axis=0, return_inverse=True)
        self.layout = self._divided(layout, tiles, self._shares(members.ravel(), len(tiles), contents))
        self._rooms, count = self.layout.at(points), int(self.layout.plans[-1].labels.max()) + 1
        self._embeddings = self._shares(self._rooms, count, contents).power(2) @ self._views
        self.last_seen = np.zeros(count)
        np.maximum.at(self.last_seen, self._rooms, voxels["last_seen"])

    def scores(self, text: Array) -> Array:
        """From 0 to 1, by room id."""
        return self._score(self._embeddings, text[None])[:, 0]

    def kind(self, room: int) -> str | None:
        scores = self._score(self._embeddings[room][None], self._kinds.embeddings)[0]
        return self._kinds.names[scores.argmax()] if scores.max() > FOUND_ABOVE else None

    def best_crop(self, room: int) -> Crop | None:
        """The one that shows most of it and little else."""
        own = self._shown.T @ (self._rooms == room)
        return (
            self._crops[int((own**3 / np.maximum(self._sizes, 1) ** 2).argmax())] if self._crops and own.any() else None
        )

    def _shares(self, groups: Array, count: int, weights: Array) -> Any:
        """A sparse (count, views) matrix of how much of each view the patches of each group fill."""
        members = scipy.sparse.csr_matrix((weights, (groups, np.arange(len(groups)))), (count, len(groups)))
        return (members @ self._shown).multiply(1 / np.maximum(self._sizes, _FULL_VIEW_PATCHES)).tocsr()

    def _score(self, embeddings: Array, texts: Array) -> Array:
        cosines, rivals = embeddings @ texts.T, embeddings @ self._kinds.embeddings.T
        mean, best, spread = (reduce(rivals, axis=1, keepdims=True) for reduce in (np.mean, np.max, np.std))
        fits = (cosines - mean - _RIVALRY * np.maximum(best - cosines, 0)) / np.maximum(spread, 1e-20)
        return np.asarray(1 / (1 + np.exp(-_STEEPNESS * (fits - _EVEN_Z))))

    def _divided(self, layout: RoomMap, tiles: Array, shares: Any) -> RoomMap:
        plans, count = [], 0
        for plan in layout.plans:
            labels = np.zeros_like(plan.labels)
            for room, cells in plan.floors():
                own = tiles[:, 0] == room
                parts = self._parts(plan.storey.centres(cells), (tiles[own, 1:] + 0.5) * _TILE_M, shares[own])
                labels[tuple(cells.T)] = count + 1 + parts
                count += int(parts.max()) + 1
            plans.append(Plan(plan.storey, labels))
        return RoomMap(plans, layout.trail)

    def _parts(self, floor: Array, tiles: Array, shares: Any) -> Array:
        """For each place on a room's floor, its part, counted from 0."""
        from scipy.spatial import KDTree
        from skimage.measure import label

        whole = np.zeros(len(floor), int)
        if len(floor) * CELL_M**2 < _OPEN_PLAN_M2 or not len(tiles):
            return whole
        tree = KDTree(tiles)
        near = tree.sparse_distance_matrix(tree, 3 * _BLUR_M, output_type="coo_matrix")
        near.data = np.exp(-0.5 * (near.data / _BLUR_M) ** 2)
        scores = self._score((near @ shares).power(2) @ self._views, self._kinds.embeddings)
        kinds, clear = scores.argmax(axis=1), scores.max(axis=1) > FOUND_ABOVE
        if scores.max() < _CLEAR:
            return whole
        pixels = np.rint((floor - floor.min(axis=0)) / CELL_M).astype(int)
        image = np.zeros(pixels.max(axis=0) + 1, int)
        image[tuple(pixels.T)] = 1 + kinds[clear][KDTree(tiles[clear]).query(floor)[1]]
        parts = label(image, connectivity=1)[tuple(pixels.T)]
        large = np.bincount(parts)[parts] * CELL_M**2 >= _SMALLEST_PART_M2
        if not large.any():
            return whole
        return np.asarray(np.unique(parts[large][KDTree(floor[large]).query(floor)[1]], return_inverse=True)[1])
