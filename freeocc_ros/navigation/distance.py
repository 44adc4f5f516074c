"""Distance to the nearest obstacle. It is worked out for each question, so it costs nothing to keep."""

from functools import lru_cache

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.jit import compiled_in_place, inlined
from freeocc_ros.core.poses import MAX_DISTANCE_M
from freeocc_ros.map.index import SIDE, find_block
from freeocc_ros.occupancy.grid import VoxelGrid
from freeocc_ros.occupancy.kernel import OCCUPIED
from freeocc_ros.occupancy.layers import Voxels

REACH_M = 2.0
MAX_REACH_VOXELS = 400


def obstacle_distances(grid: VoxelGrid, points: Array, reach: float = REACH_M) -> tuple[Array, Array]:
    """From each of (N, 3) points to the nearest occupied voxel, and the (N, 3) unit vector that leads away from it.

    With none in reach they are `reach` and zero, and for a point that is not finite NaN. Unknown space is no obstacle.
    """
    if not 0 < reach <= (most := MAX_REACH_VOXELS * grid.voxel):
        raise UserError(f"The distance to search must be above 0 and at most {most:g} m.")
    points = np.asarray(points, np.float64).reshape(-1, 3)
    distances, gradients = np.full(len(points), reach / grid.voxel), np.zeros(points.shape)
    asked = np.flatnonzero((np.abs(points) < 2 * MAX_DISTANCE_M).all(axis=1))
    steps, least = _blocks_by_distance(int(reach / grid.voxel / SIDE) + 1)
    _search(grid.tables.voxels, points / grid.voxel, asked, steps, least, distances, gradients)
    distances = np.where(distances < reach / grid.voxel, distances * grid.voxel, reach)
    invalid = ~np.isfinite(points).all(axis=1)
    distances[invalid] = gradients[invalid] = np.nan
    return distances, gradients


@lru_cache(maxsize=2)
def _blocks_by_distance(radius: int) -> tuple[Array, Array]:
    """(M, 3) steps from one block to others, and the least gap between the two, in voxels."""
    steps = np.indices((2 * radius + 1,) * 3).reshape(3, -1).T - radius
    gaps = SIDE * np.linalg.norm(np.maximum(np.abs(steps) - 1, 0), axis=1)
    order = np.lexsort((np.square(steps).sum(axis=1), gaps))
    return steps[order], gaps[order]


@inlined
def _outside(at: float, low: float, size: int) -> float:
    return at - min(max(at, low), low + size)


@compiled_in_place
def _search(
    voxels: Voxels, points: Array, asked: Array, steps: Array, least: Array, distances: Array, gradients: Array
) -> None:
    """All in voxels. `distances` hold the reach at first."""
    for i in asked:
        x, y, z, best = points[i, 0], points[i, 1], points[i, 2], distances[i] ** 2
        for k in range(len(steps)):
            if least[k] ** 2 >= best:
                break
            a, b, c = int(x // SIDE) + steps[k, 0], int(y // SIDE) + steps[k, 1], int(z // SIDE) + steps[k, 2]
            gap = _outside(x, SIDE * a, SIDE) ** 2 + _outside(y, SIDE * b, SIDE) ** 2 + _outside(z, SIDE * c, SIDE) ** 2
            row = find_block(voxels.table, a, b, c) if gap < best else 0
            for line in range(SIDE**2 if voxels.halos[row]["surface"] else 0):
                u, v = _outside(x, SIDE * a + (line >> 3), 1), _outside(y, SIDE * b + (line & 7), 1)
                for layer in range(SIDE if u * u + v * v < best else 0):
                    if voxels.state[row, SIDE * line + layer] == OCCUPIED:
                        w = _outside(z, SIDE * c + layer, 1)
                        if u * u + v * v + w * w < best:
                            best, distances[i] = u * u + v * v + w * w, np.sqrt(u * u + v * v + w * w)
                            scale = 1.0 / max(distances[i], 1e-12)
                            gradients[i, 0], gradients[i, 1], gradients[i, 2] = u * scale, v * scale, w * scale
