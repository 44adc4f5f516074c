"""Small fields of ROS messages. rclpy's and rosbags' have the same attributes."""

from typing import Any

from freeocc_ros.recordings.sync.pose_buffer import Sample


def stamp_of(message: Any) -> float:
    stamp = message.header.stamp
    return float(stamp.sec + stamp.nanosec * 1e-9)


def frame_name(name: str) -> str:
    """ROS 1 allowed a leading slash."""
    return name.lstrip("/")


def frame_of(message: Any) -> str:
    return frame_name(message.header.frame_id)


def sample_of(position: Any, quaternion: Any) -> Sample:
    return position.x, position.y, position.z, quaternion.x, quaternion.y, quaternion.z, quaternion.w
