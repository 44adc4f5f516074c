"""A thinned depth image for Nav2. It comes only with a trusted pose, so its silence stops the robot."""

import numpy as np
from sensor_msgs.msg import PointCloud2

from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import transform
from freeocc_ros.nodes.camera_input import CameraInput
from freeocc_ros.nodes.messages import conversions
from freeocc_ros.nodes.messages.vectors import header
from freeocc_ros.nodes.stage_node import StageNode

_FOCAL_PX = 60.0  # a point every 5 cm at 3 m


class PointsOutput:
    def __init__(self, node: StageNode) -> None:
        self._node, self._publisher = node, node.create_publisher(PointCloud2, "points", 1)

    def publish(self, frame: Frame, camera: CameraInput) -> None:
        """Without depth, the cloud is empty. The robot's own body is left out, or it would stop for ever."""
        if not self._publisher.get_subscription_count():
            return
        step = max(1, round(frame.camera.fx / _FOCAL_PX))
        colour = frame.colour[::step, ::step]
        depth = np.zeros(colour.shape[:2], np.float32) if frame.depth is None else frame.depth[::step, ::step]
        points, kept = frame.camera.strided(step).unproject(depth), depth > 0
        if frame.mount is not None:
            kept &= np.linalg.norm(transform(frame.mount, points)[..., :2], axis=-1) > self._node.config.robot.radius
        points = transform(camera.optical_in_camera(), points[kept])
        self._publisher.publish(conversions.cloud(header(camera.frame_id, frame.stamp), points, colour[kept]))
