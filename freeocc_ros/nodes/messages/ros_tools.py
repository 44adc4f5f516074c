"""tf2_ros, cv_bridge and sensor_msgs_py where ROS provides them, and else the bag reader's own equivalents."""

from importlib.util import find_spec
from typing import Any

import numpy as np
from rclpy.duration import Duration
from rclpy.time import Time
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.poses import Pose
from freeocc_ros.recordings.decoding.encodings import RawDecoder, raw_pixels
from freeocc_ros.recordings.losses import BadImageError
from freeocc_ros.recordings.sync.messages import sample_of
from freeocc_ros.recordings.sync.pose_buffer import pose_of
from freeocc_ros.recordings.sync.tf_tree import TfTree, Transforms

_STAMP_ROUNDING_NS = 500  # a float holds today's time in seconds to about half of this


def make_transforms() -> Transforms:
    return _Tf2Transforms() if find_spec("tf2_ros") else TfTree()


def make_decoder() -> RawDecoder:
    if not find_spec("cv_bridge"):
        return raw_pixels
    from cv_bridge import CvBridge, CvBridgeError

    bridge = CvBridge()

    def decode(image: Any) -> Array:
        if image.width and image.step % image.width:  # cv_bridge shears rows whose padding is no whole pixel
            return raw_pixels(image)
        try:
            pixels = bridge.imgmsg_to_cv2(image)
        except (CvBridgeError, TypeError, ValueError) as error:
            raise BadImageError(f"A {image.encoding} image is unusable: {error}") from error
        return np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))

    return decode


def make_cloud(header: Header, points: Array) -> PointCloud2:
    """From records whose fields are all float32."""
    names = points.dtype.names or ()
    fields = [PointField(name=name, offset=4 * i, datatype=PointField.FLOAT32, count=1) for i, name in enumerate(names)]
    if find_spec("sensor_msgs_py") and len(points):  # it cannot make an empty cloud
        from sensor_msgs_py.point_cloud2 import create_cloud

        return create_cloud(header, fields, points)
    size = {"height": 1, "width": len(points), "point_step": points.itemsize, "row_step": points.nbytes}
    cloud = PointCloud2(header=header, fields=fields, **size)
    cloud.data.frombytes(points.view(np.uint8))
    return cloud


class _Tf2Transforms:
    def __init__(self) -> None:
        from tf2_ros import Buffer

        self._buffer = Buffer(Duration(seconds=60))

    def add(self, transform: Any, static: bool) -> None:
        (self._buffer.set_transform_static if static else self._buffer.set_transform)(transform, "freeocc")

    def connected(self, target: str, source: str) -> bool:
        return self._can(target, source, Time())

    def lookup(self, target: str, source: str, stamp: float) -> Pose | None:
        for slack in (0, -_STAMP_ROUNDING_NS, _STAMP_ROUNDING_NS):
            moment = Time(nanoseconds=max(1, round(stamp * 1e9) + slack))  # to tf2, 0 means the latest
            if self._can(target, source, moment):
                motion = self._buffer.lookup_transform(target, source, moment).transform
                return pose_of(sample_of(motion.translation, motion.rotation))
        return None

    def clear(self) -> None:
        self._buffer.clear()

    def _can(self, target: str, source: str, moment: Time) -> bool:
        return bool(target and source and self._buffer.can_transform(target, source, moment))
