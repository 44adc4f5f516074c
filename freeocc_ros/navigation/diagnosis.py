"""Why a robot cannot drive on its 2D grid, and what to change."""

import numpy as np

from freeocc_ros.core.camera import Camera
from freeocc_ros.core.config.robot import RobotConfig
from freeocc_ros.core.poses import Pose
from freeocc_ros.navigation.columns import BLOCKED, FLOOR, SEEN
from freeocc_ros.navigation.ground import GroundMapper
from freeocc_ros.navigation.reach import clearance, way_lengths
from freeocc_ros.occupancy.grid import State, VoxelGrid

_REACH_M = 5.0
_OVERLAP_M = 0.3  # of the vouched circle with what is seen
_ENOUGH_M2 = 1.0
_SEEN_SHARE = 0.2
"""The band counts as out of sight when it was seen over less of the open floor than this."""
_USEFUL_M = 2.5
"""In a room, what the camera sees only from farther away than this stays unknown."""


def judge_mount(views: list[tuple[Camera, Pose]], robot: RobotConfig) -> tuple[bool, str]:
    """Whether a robot can drive by these cameras, each given as base_from_camera, and why. The base is on the floor."""
    floor, top = (min(_in_sight_from(*view, height) for view in views) for height in (0.0, robot.height))
    if floor > _USEFUL_M:
        return (
            False,
            f"The camera sees {_nearest('the floor', floor)}, so little will be free. Tilt it down.",
        )
    if top > _USEFUL_M:
        return False, (
            f"The camera sees {_nearest(f'a height of {robot.height:g} m (robot.height)', top)}, so little will be "
            "free. Tilt it up or raise it, or lower robot.height if the robot is not that tall."
        )
    blind = max(floor, top)
    seen = f"The camera sees the floor and the robot's height from {blind:.1f} m on."
    if robot.clear_radius >= blind or robot.radius >= blind:
        return True, seen
    return False, (
        f"{seen} Unknown floor will shut the robot in at its start. Drive it that far by hand, or start it on clear "
        f"floor with robot.clear_radius set to {blind + _OVERLAP_M:.1f}."
    )


def _in_sight_from(camera: Camera, mount: Pose, height: float) -> float:
    """The least distance from the base at which a ray of the middle row or column is at this height."""
    steps = np.linspace(0.0, 1.0, 50)
    u = np.append(steps * camera.width, [camera.cx] * len(steps))
    v = np.append([camera.cy] * len(steps), steps * camera.height)
    rays = np.column_stack([(u - camera.cx) / camera.fx, (v - camera.cy) / camera.fy, np.ones(len(u))])
    rays, rise = rays @ mount[:3, :3].T, height - mount[2, 3] or 1e-9
    rays = rays[rays[:, 2] * rise > 0]
    return float(np.linalg.norm(mount[:2, 3] + rays[:, :2] * rise / rays[:, 2:], axis=1).min(initial=np.inf))


def _nearest(what: str, distance: float) -> str:
    return f"{what} only from {distance:.1f} m on" if distance < 100 else f"{what} nowhere"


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
