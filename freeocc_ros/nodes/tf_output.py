"""Puts the tracked pose on TF, as REP 105 asks: from the map to the top of the robot's tree, which is `odom` if any."""

from collections import deque
from typing import Any

import numpy as np
from tf2_msgs.msg import TFMessage

from freeocc_ros.core.poses import Pose
from freeocc_ros.nodes.messages import conversions
from freeocc_ros.nodes.messages.vectors import header, xyz_of
from freeocc_ros.nodes.stage_node import StageNode
from freeocc_ros.recordings.sync.messages import frame_name, frame_of
from freeocc_ros.recordings.sync.tf_tree import Transforms

_VALID_FOR_S = 0.2  # `map` to `odom` is dated ahead, so that a planner can look up the present


class TfOutput:
    def __init__(self, node: StageNode) -> None:
        self._node = node
        self._map_frame = frame_name(node.config.input.map_frame)
        self._odom_frame = frame_name(node.config.input.odom_frame)
        self._publisher = node.create_publisher(TFMessage, "/tf", 100)
        self._parents: dict[str, str] = {}  # as others publish them
        self._sent: deque[Any] = deque(maxlen=1000)
        self._map_from_odom: Pose | None = None

    def screen(self, message: TFMessage) -> None:
        """Take our own transforms out of a message, and learn the tree from the rest."""
        if self._sent:
            message.transforms = [
                item for item in message.transforms if frame_of(item) != self._map_frame or _key(item) not in self._sent
            ]
        self._parents |= {frame_name(item.child_frame_id): frame_of(item) for item in message.transforms}

    def forget(self) -> None:
        """The last `map` to `odom` no longer holds, or is no longer ours to send."""
        self._map_from_odom = None
        self._node.health.clear("tf")

    def publish(self, camera: str, stamp: float, pose: Pose | None, transforms: Transforms) -> None:
        """With no pose, odometry carries the last one on."""
        above = self._ancestry(camera)
        if self._map_frame in above:
            advice = "Set slam.poses to external, or input.map_frame to a frame of its own."
            self._node.health.warn(
                "tf", f"Another node publishes '{self._map_frame}' on TF, so this one won't. {advice}"
            )
            return
        top = above[-1]
        top_from_camera = np.eye(4) if top == camera else transforms.lookup(top, camera, stamp)
        map_from_top = None if pose is None or top_from_camera is None else pose @ np.linalg.inv(top_from_camera)
        if self._odom_frame in above:
            map_from_top = self._map_from_odom = self._map_from_odom if map_from_top is None else map_from_top
            stamp += _VALID_FOR_S
        if map_from_top is not None and top:
            transform = conversions.stamped_transform(header(self._map_frame, stamp), top, map_from_top)
            self._sent.appendleft(_key(transform))
            self._publisher.publish(TFMessage(transforms=[transform]))

    def _ancestry(self, frame: str) -> list[str]:
        frames = [frame]
        while (frame := self._parents.get(frame, frame)) not in frames:
            frames.append(frame)
        return frames


def _key(transform: Any) -> tuple[Any, ...]:
    stamp = transform.header.stamp
    return stamp.sec, stamp.nanosec, transform.child_frame_id, *xyz_of(transform.transform.translation)
