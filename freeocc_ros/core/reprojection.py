"""One point from camera to camera, inside compiled loops. Pixel centres are at integers."""

from typing import Any

from freeocc_ros.core.camera import Intrinsics
from freeocc_ros.core.jit import inlined
from freeocc_ros.core.poses import Pose

Point = tuple[Any, Any, Any]


@inlined
def lifted(lens: Intrinsics, u: float, v: float, z: float) -> Point:
    return (u - lens[2]) / lens[0] * z, (v - lens[3]) / lens[1] * z, z


@inlined
def moved(pose: Pose, point: Point, w: float) -> Point:
    """`w` is the homogeneous coordinate: 1 for a point, 0 for a direction."""
    x, y, z = point
    return (
        pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z + pose[0, 3] * w,
        pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z + pose[1, 3] * w,
        pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z + pose[2, 3] * w,
    )


@inlined
def projected(lens: Intrinsics, point: Point) -> Point:
    """The pixel (u, v), which means nothing unless the depth that follows it is positive."""
    x, y, z = point
    return x / z * lens[0] + lens[2], y / z * lens[1] + lens[3], z
