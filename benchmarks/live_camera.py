"""Frames on the topics of the RealSense driver and a robot's TF, for the live benchmark and the nodes' tests."""

from collections.abc import Collection
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.qos import (
    DurabilityPolicy,
    QoSProfile,
    ReliabilityPolicy,
    qos_profile_sensor_data,
    qos_profile_system_default,
)
from sensor_msgs.msg import CameraInfo, Image, Imu, PointCloud2
from tf2_msgs.msg import TFMessage

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import Pose
from scenes import messages
from scenes.messages import BODY_FROM_OPTICAL, COLOUR, COLOUR_INFO, DEPTH, DEPTH_INFO, IMU, TF, TF_STATIC

_KINDS = {COLOUR: Image, DEPTH: Image, COLOUR_INFO: CameraInfo, DEPTH_INFO: CameraInfo, TF: TFMessage}


def driver_qos(topic: str) -> QoSProfile | None:
    """As realsense2_camera publishes: under Fast DDS, it keeps only its last image. None for what is not its own."""
    if not topic.startswith("/camera/"):
        return None
    if topic == IMU:
        return qos_profile_sensor_data
    return QoSProfile(depth=10) if topic.endswith("camera_info") else qos_profile_system_default


class LiveCamera:
    def __init__(
        self, node: Node, qos: QoSProfile | None = None, imu: bool = False, mount: Pose = BODY_FROM_OPTICAL
    ) -> None:
        """`qos` replaces the driver's own, for those who publish many frames at once."""
        self._node, self._mount = node, mount
        self._publishers = {
            topic: node.create_publisher(kind, topic, 200 if topic == TF else qos or driver_qos(topic))
            for topic, kind in (_KINDS | {IMU: Imu} if imu else _KINDS).items()
        }
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._publishers[TF_STATIC] = node.create_publisher(TFMessage, TF_STATIC, latched)
        self._publishers[TF_STATIC].publish(_cdr(messages.static_transforms(0.0, mount)))

    def heard(self, without: Collection[str] = ()) -> bool:
        """Whether every topic has a subscriber that has matched its reliability, and so will not subscribe again."""

        def matched(topic: str, publisher: Any) -> bool:
            wishes = {info.qos_profile.reliability for info in self._node.get_subscriptions_info_by_topic(topic)}
            lossy = publisher.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT
            offer = ReliabilityPolicy.BEST_EFFORT if lossy else ReliabilityPolicy.RELIABLE
            return bool(publisher.get_subscription_count()) and wishes == {offer}

        return all(matched(topic, one) for topic, one in self._publishers.items() if topic not in without)

    def show(self, frame: Frame, without: Collection[str] = ()) -> None:
        self.send(serialised(frame, self._mount), without)

    def send(self, frame: dict[str, bytes], without: Collection[str] = ()) -> None:
        for topic, message in frame.items():
            if topic not in without:
                self._publishers[topic].publish(message)

    def unplug(self) -> None:
        for publisher in self._publishers.values():
            self._node.destroy_publisher(publisher)


def serialised(frame: Frame, mount: Pose = BODY_FROM_OPTICAL) -> dict[str, bytes]:
    """Of several IMU samples, the last is kept."""
    return {topic: _cdr(item) for topic, item in messages.frame_messages(frame, mount, compressed=False)}


def _cdr(message: Any) -> bytes:
    return bytes(messages.TYPES.serialize_cdr(message, message.__msgtype__))


def cloud_points(cloud: PointCloud2) -> Array:
    """(N, 3) of a cloud that begins with float32 x, y and z."""
    return np.frombuffer(cloud.data, np.float32).reshape(-1, cloud.point_step // 4)[:, :3]


def cells_of(points: Array, voxel: float = 0.05) -> set[tuple[int, ...]]:
    return set(map(tuple, np.floor(points / voxel).astype(int).tolist()))
