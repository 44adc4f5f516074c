"""Distance to the nearest obstacle. It is worked out for each question, so it costs nothing to keep."""

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.poses import MAX_DISTANCE_M
from freeocc_ros.occupancy.grid import VoxelGrid

REACH_M = 2.0


def obstacle_distances(grid: VoxelGrid, points: Array, reach: float = REACH_M) -> tuple[Array, Array]:
    """From each of (N, 3) points to the nearest occupied voxel, and the (N, 3) unit vector that leads away from it.

    With none in reach they are `reach` and zero, and for a point that is not finite NaN. Unknown space is no obstacle.
    """
    from scipy.spatial import KDTree

    points = np.asarray(points, np.float64).reshape(-1, 3)
    distances, gradients = np.full(len(points), float(reach)), np.zeros(points.shape)
    invalid = ~np.isfinite(points).all(axis=1)
    distances[invalid] = gradients[invalid] = np.nan
    asked = np.flatnonzero((np.abs(points) < 2 * MAX_DISTANCE_M).all(axis=1))
    # Points that lie together share one look at the map.
    _, regions, sizes = np.unique(points[asked] // (2 * reach), axis=0, return_inverse=True, return_counts=True)
    for members in np.split(asked[np.argsort(regions.ravel(), kind="stable")], np.cumsum(sizes))[:-1]:
        own = points[members]
        low, high = np.floor(np.array([own.min(axis=0) - reach, own.max(axis=0) + reach]) / grid.voxel).astype(int)
        centres = grid.centres(grid.occupied_between(low, high + 1)["cell"])
        if not len(centres):
            continue
        offsets = own - centres[KDTree(centres, balanced_tree=False).query(own)[1]]
        gaps = np.linalg.norm(np.maximum(np.abs(offsets) - grid.voxel / 2, 0.0), axis=1)
        lengths = np.linalg.norm(offsets, axis=1, keepdims=True)
        distances[members] = np.minimum(gaps, reach)
        gradients[members] = np.where(gaps[:, None] < reach, offsets / np.maximum(lengths, 1e-9), 0.0)
    return distances, gradients
