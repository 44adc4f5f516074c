"""A thinned depth image for Nav2. It comes only with a trusted pose, so its silence stops the robot."""

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2

from freeocc_ros.core.frames import Frame
from freeocc_ros.nodes.messages import conversions
from freeocc_ros.nodes.messages.vectors import header

_FOCAL_PX = 60.0  # a point every 5 cm at 3 m


class PointsOutput:
    def __init__(self, node: Node) -> None:
        self._publisher = node.create_publisher(PointCloud2, "points", 1)

    def publish(self, frame: Frame, frame_id: str) -> None:
        """Without depth, the cloud is empty."""
        if not self._publisher.get_subscription_count():
            return
        step = max(1, round(frame.camera.fx / _FOCAL_PX))
        colour = frame.colour[::step, ::step]
        depth = np.zeros(colour.shape[:2], np.float32) if frame.depth is None else frame.depth[::step, ::step]
        points = frame.camera.strided(step).unproject(depth)
        self._publisher.publish(conversions.cloud(header(frame_id, frame.stamp), points[depth > 0], colour[depth > 0]))
