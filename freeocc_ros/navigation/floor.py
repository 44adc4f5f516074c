"""Finds the floor on which the robot stands."""

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config.robot import RobotConfig
from freeocc_ros.occupancy.grid import State, VoxelGrid

_WINDOW_M = 4.0
_WINDOW_VOXELS = 100
"""The search reaches this far around the camera, by whichever is less."""
_CAMERA_HEIGHTS_M = (0.08, 2.2)
_LEVEL_M = 0.04
"""Half the thickness of one level."""
_SMALLEST_FLOOR_M2 = 0.25
_SMALLEST_SHARE = 0.15
"""Of the largest level's area."""
_HOLLOW_SHARE = 0.1
"""A level with free space under more of it than this is a table."""
_FEWEST_STANDS = 3


def find_floor(grid: VoxelGrid, robot: RobotConfig) -> Array | None:
    """A point near the camera on the level that it has been carried over, or else on the lowest broad one."""
    if grid.position is None:
        return None
    if robot.camera_height:
        return np.asarray(grid.position - (0.0, 0.0, robot.camera_height))
    reach = min(_WINDOW_M, _WINDOW_VOXELS * grid.voxel)
    low = np.floor((grid.position - (reach, reach, _CAMERA_HEIGHTS_M[1])) / grid.voxel).astype(int)
    high = np.floor((grid.position + np.array([reach, reach, 0.0])) / grid.voxel).astype(int) + 1
    low, high = np.maximum(low, grid.extent[0]), np.minimum(high, grid.extent[1])
    if (low >= high).any():
        return None
    states, heights = grid.read_box(low, high)
    x, y, z = np.unravel_index(np.flatnonzero(states == State.OCCUPIED), states.shape)

    # A surface faces up if free space begins within three voxels above it: carving leaves a margin.
    above = states[x[:, None], y[:, None], np.minimum(z[:, None] + (1, 2, 3), states.shape[2] - 1)]
    faces_up = (above[:, 0] != State.OCCUPIED) & (above == State.FREE).any(axis=1)
    x, y, z = x[faces_up], y[faces_up], z[faces_up]
    tops, hollow = heights[x, y, z], (states[x, y] == State.FREE).argmax(axis=1) < z

    stood = np.zeros(states.shape[:2], bool)
    trail = np.floor(grid.storey_trail / grid.voxel).astype(int) - low
    trail = trail[((trail[:, :2] >= 0) & (trail[:, :2] < stood.shape)).all(axis=1)]
    stood[trail[:, 0], trail[:, 1]] = True

    levels = [
        members
        for members in sorted(_levels(tops, grid.voxel), key=lambda members: tops[members[0]])
        if hollow[members].mean() < _HOLLOW_SHARE and np.median(tops[members]) < grid.position[2] - _CAMERA_HEIGHTS_M[0]
    ]
    stands = [stood[x[members], y[members]].sum() for members in levels]
    for members, count in zip(levels, stands, strict=True):
        if max(stands) < _FEWEST_STANDS or 3 * count >= max(stands):
            # The middle half of the level, since its fringes may be the feet of other things.
            typical = members[len(members) // 4 : len(members) - len(members) // 4]
            points = np.column_stack([grid.centres(np.column_stack([x[typical], y[typical]]) + low[:2]), tops[typical]])
            return np.asarray(points[np.argmin(np.linalg.norm(points - grid.position, axis=1))])
    return None


def _levels(tops: Array, voxel: float) -> list[Array]:
    """Groups of surfaces at one height that are broad enough for a floor, as indices into `tops`."""
    levels: list[Array] = []
    left = np.argsort(tops)
    while len(left):
        heights = tops[left]
        ends = np.searchsorted(heights, heights + 2 * _LEVEL_M)
        start = int(np.argmax(ends - np.arange(len(left))))
        size = ends[start] - start
        if size * voxel**2 < _SMALLEST_FLOOR_M2 or (levels and size < _SMALLEST_SHARE * len(levels[0])):
            break
        levels.append(left[start : ends[start]])
        left = left[np.abs(heights - np.median(tops[levels[-1]])) > 2 * _LEVEL_M]
    return levels
