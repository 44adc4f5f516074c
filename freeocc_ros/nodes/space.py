"""What a planner may assume of a box."""

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.poses import MAX_DISTANCE_M
from freeocc_ros.occupancy.grid import State, VoxelGrid

MAX_BOX_VOXELS = 2_000_000


def read_box(grid: VoxelGrid, corners: Array) -> tuple[Array, Array]:
    """One state and one probability for all the voxels that the (2, 3) corners' box touches."""
    if not (np.abs(corners) <= 2 * MAX_DISTANCE_M).all() or (corners[0] > corners[1]).any():
        raise UserError("Give some points, or a box on the map with box_min at most box_max on each axis.")
    low, high = np.floor(corners / grid.voxel).astype(int)
    if (high - low + 1.0).prod() > MAX_BOX_VOXELS:
        raise UserError(f"The box holds more than {MAX_BOX_VOXELS} voxels. Ask about smaller ones.")
    states, probabilities = grid.read(grid.centres(np.indices(high - low + 1).reshape(3, -1).T + low))
    worst = next(state for state in (State.OCCUPIED, State.UNKNOWN, State.FREE) if (states == state).any())
    return np.array([worst]), np.fmax.reduce(probabilities, keepdims=True)
