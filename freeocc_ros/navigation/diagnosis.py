"""Why a robot cannot drive on its 2D grid, and what to change."""

import numpy as np

from freeocc_ros.core.config.robot import RobotConfig
from freeocc_ros.navigation.columns import BLOCKED, FLOOR, SEEN
from freeocc_ros.navigation.ground import GroundMapper
from freeocc_ros.navigation.reach import clearance, way_lengths
from freeocc_ros.occupancy.grid import State, VoxelGrid

_REACH_M = 5.0
_ENOUGH_M2 = 1.0
_SEEN_SHARE = 0.2
"""The band counts as out of sight when it was seen over less of the open floor than this."""


def diagnose(grid: VoxelGrid, mapper: GroundMapper, robot: RobotConfig) -> str | None:
    """What keeps the robot from driving where it now is, or None."""
    whole, camera = mapper.current(), grid.position
    if camera is None or not grid.scaled:
        return None
    if whole.floor is None:
        return "The camera has seen no floor, so nothing is free. Tilt it down."
    ground, evidence = whole.around(camera, _REACH_M), mapper.evidence(camera, _REACH_M)
    floor = evidence & (FLOOR | BLOCKED) == FLOOR
    seen = floor & (evidence & SEEN > 0)
    if floor.sum() * grid.voxel**2 > _ENOUGH_M2 and seen.sum() < _SEEN_SHARE * floor.sum():
        places = ground.centres(np.argwhere(floor)[:: floor.sum() // 200 + 1, ::-1])
        heights = np.arange(0.0, robot.height, grid.voxel)
        points = np.column_stack([places.repeat(len(heights), axis=0), np.tile(heights + whole.floor, len(places))])
        top = np.median(((grid.states(points) == State.FREE).reshape(len(places), -1) * heights).max(axis=1))
        return (
            f"The camera sees up to {top:.2f} m above the floor, and robot.height is {robot.height:g} m, so little "
            "is free. Tilt the camera up or raise it, or lower robot.height if the robot is not that tall."
        )
    room = clearance(ground)
    roomy = seen & (room > robot.radius)
    if roomy.any() and not np.isfinite(way_lengths(ground, room, camera, robot.radius)[roomy]).any():
        nearest = np.linalg.norm(ground.centres(np.argwhere(roomy)[:, ::-1]) - camera[:2], axis=1).min()
        return (
            f"The robot is shut in: the nearest floor that was seen to have room for it is {nearest:.1f} m away. Drive "
            f"it there by hand, or start it on clear floor with robot.clear_radius set to {nearest + 0.05:.1f}."
        )
    return None
