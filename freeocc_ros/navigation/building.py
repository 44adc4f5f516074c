"""GEM-Occ's building graph: the submaps, linked wherever one can pass from one to the other."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.occupancy.grid import State, VoxelGrid

_REACH_M = 3.0
"""Submaps whose trails come this close are linked if the straight way between them is free."""
_TOUCHING_M = 0.3
"""Trails that come this close are one trail. A camera sweeps little of the space that it moves through."""
_STOREY_GAP_M = 1.5
_STAIR_SHARE = 0.25
"""A height with less of the trail than this share of the busiest height is on the way between storeys."""
_BAND_M = 0.25


@dataclass(frozen=True)
class BuildingGraph:
    submaps: Array  # (N,) ids
    positions: Array  # (N, 3), the middle of each one's trail
    storeys: Array  # (N,), counted from the lowest
    links: Array  # (L, 2) ids, the lower first


def building_graph(grid: VoxelGrid, trails: Mapping[int, Array]) -> BuildingGraph:
    """`trails` holds, for each submap, the (T, 3) places where the camera was."""
    from scipy.spatial import KDTree

    ids = np.array([id for id, trail in trails.items() if len(trail)], np.int64)
    if not len(ids):
        return BuildingGraph(ids, np.zeros((0, 3)), ids, np.zeros((0, 2), np.int64))
    points = np.concatenate([trails[id] for id in ids.tolist()])
    positions = np.array([trails[id].mean(axis=0) for id in ids.tolist()])
    trees = [KDTree(trails[id]) for id in ids.tolist()]
    extent = max(
        np.linalg.norm(tree.data - middle, axis=1).max() for tree, middle in zip(trees, positions, strict=True)
    )
    links = []
    for first, second in sorted(KDTree(positions).query_pairs(_REACH_M + 2 * extent)):
        distances, nearest = trees[first].query(trees[second].data)
        best = int(distances.argmin())
        if _is_passable(grid, trees[first].data[nearest[best]], trees[second].data[best]):
            links.append(sorted((ids[first], ids[second])))
    storeys = np.abs(positions[:, 2:] - storey_heights(points[:, 2])).argmin(axis=1)
    return BuildingGraph(ids, positions, storeys, np.array(links, np.int64).reshape(-1, 2))


def _is_passable(grid: VoxelGrid, start: Array, end: Array) -> bool:
    length = float(np.linalg.norm(end - start))
    if length > _REACH_M:
        return False
    along = np.linspace(0.0, length, int(2 * length / grid.voxel) + 2)
    states = grid.states(np.linspace(start, end, len(along)))
    between = np.minimum(along, length - along) > _TOUCHING_M / 2
    return bool((states != State.OCCUPIED).all() and (states[between] == State.FREE).all())


def storey_heights(heights: Array) -> Array:
    """The camera heights at which much of the trail lies, at least a storey apart."""
    bands, counts = np.unique(np.round(heights / _BAND_M), return_counts=True)
    found: list[float] = []
    for band in np.argsort(-counts, kind="stable"):
        height = bands[band] * _BAND_M
        if counts[band] >= _STAIR_SHARE * counts.max() and all(abs(height - other) > _STOREY_GAP_M for other in found):
            found.append(height)
    return np.sort(found)
