"""Puts the tracked pose on TF, as REP 105 asks: from the map to the top of the robot's tree, which is `odom` if any."""

from collections import deque
from typing import Any

import numpy as np
from tf2_msgs.msg import TFMessage

from freeocc_ros.core.poses import Pose
from freeocc_ros.nodes.camera_input import CameraInput
from freeocc_ros.nodes.messages import conversions
from freeocc_ros.nodes.messages.vectors import header, xyz_of
from freeocc_ros.nodes.stage_node import StageNode
from freeocc_ros.recordings.sync.frame_names import ancestry, is_odom
from freeocc_ros.recordings.sync.messages import frame_name, frame_of

_VALID_FOR_S = 0.2  # `map` to `odom` is dated ahead, so that a planner can look up the present


class TfOutput:
    def __init__(self, node: StageNode) -> None:
        self._node = node
        self._map_frame = frame_name(node.config.input.map_frame)
        self._odom_frame = frame_name(node.config.input.odom_frame)
        self._shared_topic = node.resolve_topic_name("/tf")
        self._publishers = {self._shared_topic: node.create_publisher(TFMessage, "/tf", 100)}
        self._topics: dict[str, str] = {}  # where the links below a frame are published, if in a robot's namespace
        self._parents: dict[str, str] = {}  # as others publish them
        self._sent: deque[Any] = deque(maxlen=1000)
        self._map_from_odom: Pose | None = None

    def screen(self, topic: str, message: TFMessage) -> None:
        """Take our own transforms out of a message, and learn the tree from the rest."""
        if self._sent:
            message.transforms = [
                item for item in message.transforms if frame_of(item) != self._map_frame or _key(item) not in self._sent
            ]
        self._parents |= {frame_name(item.child_frame_id): frame_of(item) for item in message.transforms}
        if (topic := topic.removesuffix("_static")) != self._shared_topic:
            self._topics |= dict.fromkeys(map(frame_of, message.transforms), topic)

    def forget(self) -> None:
        """The last `map` to `odom` no longer holds, or is no longer ours to send."""
        self._map_from_odom = None
        self._node.health.clear("tf")

    def publish(self, camera: CameraInput, stamp: float, pose: Pose | None) -> None:
        """With no pose, odometry carries the last one on."""
        above = ancestry(self._parents, camera.frame_id)
        if self._map_frame in above:
            advice = "Set slam.poses to external, or input.map_frame to a frame of its own."
            self._node.health.warn(
                "tf", f"Another node publishes '{self._map_frame}' on TF, so this one won't. {advice}"
            )
            return
        top = above[-1]
        top_from_camera = np.eye(4) if len(above) == 1 else camera.transforms.lookup(top, above[0], stamp)
        map_from_top = None
        if pose is not None and top_from_camera is not None:
            map_from_top = pose @ np.linalg.inv(top_from_camera @ camera.optical_in_camera())
        if self._odom_frame in above or any(map(is_odom, above)):
            map_from_top = self._map_from_odom = self._map_from_odom if map_from_top is None else map_from_top
            stamp += _VALID_FOR_S
        if map_from_top is not None and top:
            transform = conversions.stamped_transform(header(self._map_frame, stamp), top, map_from_top)
            self._sent.appendleft(_key(transform))
            topic = self._topics.get(top, self._shared_topic)
            if topic not in self._publishers:
                self._publishers[topic] = self._node.create_publisher(TFMessage, topic, 100)
            self._publishers[topic].publish(TFMessage(transforms=[transform]))


def _key(transform: Any) -> tuple[Any, ...]:
    stamp = transform.header.stamp
    return stamp.sec, stamp.nanosec, transform.child_frame_id, *xyz_of(transform.transform.translation)
