"""The small ROS messages. Every number is cast: rclpy sends a NumPy float32 or an int as garbage."""

import math
from collections.abc import Iterable
from typing import Any

from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion, Vector3
from std_msgs.msg import ColorRGBA, Header


def header(frame: str, stamp: float) -> Header:
    return Header(frame_id=frame, stamp=time_of(stamp))


def time_of(stamp: float) -> Time:
    """The whole seconds are taken out first, so that a stamp which came from a message is that stamp again."""
    whole, fraction = divmod(stamp, 1.0)
    carry, nanoseconds = divmod(round(fraction * 1e9), 10**9)
    return Time(sec=int(whole) + carry, nanosec=nanoseconds)


def point(xyz: Iterable[float]) -> Point:
    return Point(**dict(zip("xyz", map(float, xyz), strict=True)))


def vector(xyz: Iterable[float]) -> Vector3:
    return Vector3(**dict(zip("xyz", map(float, xyz), strict=True)))


def quaternion(xyzw: Iterable[float]) -> Quaternion:
    return Quaternion(**dict(zip("xyzw", map(float, xyzw), strict=True)))


def xyz_of(message: Any) -> tuple[float, float, float]:
    return message.x, message.y, message.z


def colour(rgb: Iterable[int], alpha: float = 1.0) -> ColorRGBA:
    return ColorRGBA(a=alpha, **{name: int(value) / 255 for name, value in zip("rgb", rgb, strict=True)})


def stamped_pose(head: Header, position: Iterable[float], xyzw: Iterable[float]) -> PoseStamped:
    return PoseStamped(header=head, pose=Pose(position=point(position), orientation=quaternion(xyzw)))


def ground_pose(frame: str, pose: tuple[float, float, float]) -> PoseStamped:
    """Of x, y and yaw. Its stamp is 0, which to TF means the latest."""
    x, y, yaw = pose
    return stamped_pose(header(frame, 0.0), (x, y, 0), (0, 0, math.sin(yaw / 2), math.cos(yaw / 2)))
