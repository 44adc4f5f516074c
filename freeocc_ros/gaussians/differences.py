"""Where two states of one place differ: a surface in one of them stands where the other saw free space."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from freeocc_ros.core.annotations import Annotation, Kind, boxed
from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled_in_place
from freeocc_ros.core.updates import BlockMask
from freeocc_ros.gaussians import members
from freeocc_ros.map.index import BlockIndex, VoxelSet, is_set
from freeocc_ros.map.layers import BlockMap
from freeocc_ros.map.splats import CERTAIN, NEIGHBOURS

CLEAR_M = 0.1
"""Noise and a pose's error move a surface by less."""
LINK_M = 0.25
"""Changed voxels this close belong to one thing."""

_FEWEST_CLEAR_M2 = 0.03
_NARROWEST_M = 0.14  # of a change's second longest side; a sensor loses a thinner thing from afar
_FACES = NEIGHBOURS[np.abs(NEIGHBOURS).sum(axis=1) == 1]


class Surfaces(NamedTuple):
    cells: Array  # (N, 3) int32
    splats: Array  # (N,) SPLAT

    def where(self, chosen: Array) -> "Surfaces":
        return Surfaces(self.cells[chosen], self.splats[chosen])


class Excerpt:
    """Some blocks of a map, and as much of their surroundings as a comparison needs."""

    def __init__(self, blocks: BlockMap, coordinates: Array) -> None:
        self.voxel = blocks.voxel
        near = BlockIndex()
        near.add(coordinates)
        own = near.size - 1
        for step in NEIGHBOURS:
            near.add(coordinates + step)
        rows = blocks.index.find(near.blocks[1 : near.size])
        inner, outer = (_surfaces(blocks, some[some > 0]) for some in (rows[:own], rows[own:]))
        self.solid = inner.where(_is_solid(inner))
        self._any = VoxelSet.of(inner.cells)
        self._solid = VoxelSet.of(np.vstack([self.solid.cells, outer.cells[_is_solid(outer)]]))
        self._free = VoxelSet(BlockMask(blocks.index.blocks[rows[rows > 0]], blocks["free"][rows[rows > 0]]))

    def lacks(self, cells: Array, reach: int = 1) -> Array:
        """Whether it has no surface within so many voxels of each."""
        lacking = np.empty(len(cells), np.bool_)
        _lacking(self._solid.index.table, self._solid.bits, cells, reach, lacking)
        return lacking

    def is_empty(self, cells: Array) -> Array:
        return np.asarray(self._free.holds(cells) & ~self._any.holds(cells))

    def is_clear(self, cells: Array) -> Array:
        """Free all round, and far from any surface."""
        free = np.logical_and.reduce([self._free.holds(cells + step) for step in _FACES])
        return np.asarray(free & self.lacks(cells, min(max(round(CLEAR_M / self.voxel), 1), 8)))


@dataclass(frozen=True)
class Difference:
    annotation: Annotation
    surfaces: Surfaces


def only_in(one: Excerpt, other: Excerpt, kind: Kind) -> list[Difference]:
    """The things that the first has, where the other saw nothing."""
    apart = one.solid.where(other.lacks(one.solid.cells))
    return grouped(apart.where(other.is_empty(apart.cells)), other, kind)


def grouped(changed: Surfaces, other: Excerpt, kind: Kind) -> list[Difference]:
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    if not len(changed.cells):
        return []
    changed, voxel = changed.where(np.unique(changed.cells, axis=0, return_index=True)[1]), other.voxel
    side = max(round(0.1 / voxel), 1)
    coarse, homes = np.unique(changed.cells // side, axis=0, return_inverse=True)
    pairs = KDTree(coarse).query_pairs(max(LINK_M / (side * voxel), 1.8), output_type="ndarray")
    labels = connected_components(coo_matrix((np.ones(len(pairs)), pairs.T), (len(coarse),) * 2))[1][homes.ravel()]
    clear, order = other.is_clear(changed.cells), np.argsort(labels, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    return [_difference(changed.where(rows), int(clear[rows].sum()), voxel, kind) for rows in groups]


def is_large(change: Annotation, voxel: float) -> bool:
    """Whether it is beyond what noise does."""
    return change.voxels >= max(_FEWEST_CLEAR_M2 / voxel**2, 3) and sorted(change.size)[1] >= _NARROWEST_M


def _difference(own: Surfaces, clear: int, voxel: float, kind: Kind) -> Difference:
    red, green, blue = np.median(own.splats["colour"], axis=0).astype(int).tolist()
    box, seen = boxed(own.cells.min(axis=0) * voxel, (own.cells.max(axis=0) + 1) * voxel), own.splats["last_seen"]
    times = {"first_seen": float(seen.min()), "last_seen": float(seen.max())}
    return Difference(Annotation(kind, *box, voxels=clear, colour=(red, green, blue), **times), own)  # type: ignore[arg-type]


def _surfaces(blocks: BlockMap, rows: Array) -> Surfaces:
    found = members.lasting(blocks, rows)
    return Surfaces(members.cells_of(blocks, found).astype(np.int32), blocks["splats"].take(found.at))


def _is_solid(surfaces: Surfaces) -> Array:
    return np.asarray(surfaces.splats["opacity"] > CERTAIN // 2)


@compiled_in_place
def _lacking(table: Array, bits: Array, cells: Array, reach: int, lacking: Array) -> None:
    side = 2 * reach + 1
    for i in range(len(cells)):
        x, y, z = cells[i, 0], cells[i, 1], cells[i, 2]
        n, found = 0, is_set(table, bits, x, y, z)
        while n < side**3 and not found:
            found = is_set(table, bits, x + n // side**2 - reach, y + n // side % side - reach, z + n % side - reach)
            n += 1
        lacking[i] = not found
