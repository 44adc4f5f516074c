"""Frames as the messages that the RealSense driver and a robot's TF would send."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import Pose
from scenes.paths import aimed
from scenes.sensor import COLOUR_FROM_DEPTH

COLOUR = "/camera/camera/color/image_raw"
COLOUR_INFO = "/camera/camera/color/camera_info"
DEPTH = "/camera/camera/aligned_depth_to_color/image_raw"
DEPTH_INFO = "/camera/camera/aligned_depth_to_color/camera_info"
WHOLE_DEPTH = "/camera/camera/depth/image_rect_raw"
WHOLE_DEPTH_INFO = "/camera/camera/depth/camera_info"
IMU = "/camera/camera/imu"
TF = "/tf"
TF_STATIC = "/tf_static"

OPTICAL_FRAME = "camera_color_optical_frame"
DEPTH_FRAME = "camera_depth_optical_frame"
IMU_FRAME = "camera_imu_optical_frame"
BODY_FROM_OPTICAL = aimed((0, 0, 0), 0, 0)
TYPES = get_typestore(Stores.ROS2_JAZZY)

_JPEG_QUALITY = 72
_DEPTH_HEADER = bytes(12)  # its parameters matter only to float depth


def static_transforms(stamp: float, mount: Pose) -> Any:
    """`mount` is base_link_from_camera, in optical axes."""
    link_from_colour = np.eye(4)
    link_from_colour[1, 3] = COLOUR_FROM_DEPTH[0, 3]
    link_from_optical = link_from_colour @ BODY_FROM_OPTICAL
    links = [
        ("base_link", "camera_link", mount @ np.linalg.inv(link_from_optical)),
        ("camera_link", "camera_color_frame", link_from_colour),
        ("camera_color_frame", OPTICAL_FRAME, BODY_FROM_OPTICAL),
        ("camera_link", DEPTH_FRAME, BODY_FROM_OPTICAL),
        ("camera_link", IMU_FRAME, link_from_optical),
    ]
    return _transforms(stamp, links)


def frame_messages(frame: Frame, mount: Pose, compressed: bool) -> Iterator[tuple[str, Any]]:
    """(topic, message) pairs. The IMU and the pose come first, so that they are there when the images arrive."""
    for reading in () if frame.imu is None else frame.imu:
        yield IMU, _imu(reading)
    odometry_pose = frame.map_pose if frame.odometry_pose is None else frame.odometry_pose
    if odometry_pose is not None:
        links = [("odom", "base_link", odometry_pose @ np.linalg.inv(mount))]
        if frame.map_pose is not None:
            links.insert(0, ("map", "odom", frame.map_pose @ np.linalg.inv(odometry_pose)))
        yield TF, _transforms(frame.stamp, links)

    header = _header(frame.stamp, OPTICAL_FRAME)
    yield COLOUR_INFO, _camera_info(header, frame.camera)
    if compressed:
        yield f"{COLOUR}/compressed", _jpeg(header, frame.colour)
    else:
        yield COLOUR, _image(header, frame.colour, "rgb8")
    for other in frame.others:
        yield from _depth_messages(other.frame, DEPTH_FRAME, WHOLE_DEPTH, WHOLE_DEPTH_INFO, compressed)
    yield from _depth_messages(frame, OPTICAL_FRAME, DEPTH, DEPTH_INFO, compressed)


def _depth_messages(frame: Frame, frame_id: str, topic: str, info: str, compressed: bool) -> Iterator[tuple[str, Any]]:
    if frame.depth is None:
        return
    header = _header(frame.stamp, frame_id)
    millimetres = np.where(frame.depth < 65.535, np.rint(frame.depth * 1000), 0).astype("<u2")
    yield info, _camera_info(header, frame.camera)
    if compressed:
        yield f"{topic}/compressedDepth", _png(header, millimetres)
    else:
        yield topic, _image(header, millimetres, "16UC1")


def _new(kind: str, *fields: Any) -> Any:
    return TYPES.types[kind.replace("/", "/msg/")](*fields)


def _header(stamp: float, frame_id: str) -> Any:
    seconds, nanoseconds = divmod(round(stamp * 1e6) * 1000, 10**9)
    return _new("std_msgs/Header", _new("builtin_interfaces/Time", seconds, nanoseconds), frame_id)


def _transforms(stamp: float, links: list[tuple[str, str, Pose]]) -> Any:
    stamped = []
    for parent, child, pose in links:
        rotation = _new("geometry_msgs/Quaternion", *Rotation.from_matrix(pose[:3, :3]).as_quat())
        transform = _new("geometry_msgs/Transform", _new("geometry_msgs/Vector3", *pose[:3, 3]), rotation)
        stamped.append(_new("geometry_msgs/TransformStamped", _header(stamp, parent), child, transform))
    return _new("tf2_msgs/TFMessage", stamped)


def _imu(reading: Array) -> Any:
    no_orientation = _new("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 0.0), np.array([-1.0, *[0.0] * 8])
    rate, force = (_new("geometry_msgs/Vector3", *values) for values in (reading[1:4], reading[4:]))
    covariance = 0.01 * np.eye(3).ravel()
    return _new("sensor_msgs/Imu", _header(reading[0], IMU_FRAME), *no_orientation, rate, covariance, force, covariance)


def _camera_info(header: Any, camera: Camera) -> Any:
    matrices = camera.matrix.ravel(), np.eye(3).ravel(), (camera.matrix @ np.eye(3, 4)).ravel()
    whole = _new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    size = camera.height, camera.width
    return _new("sensor_msgs/CameraInfo", header, *size, "plumb_bob", np.zeros(5), *matrices, 0, 0, whole)


def _image(header: Any, image: Array, encoding: str) -> Any:
    pixels = image.reshape(-1).view(np.uint8)
    return _new("sensor_msgs/Image", header, *image.shape[:2], encoding, 0, image.strides[0], pixels)


def _jpeg(header: Any, colour: Array) -> Any:
    options = [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    _, encoded = cv2.imencode(".jpg", cv2.cvtColor(colour, cv2.COLOR_RGB2BGR), options)
    return _new("sensor_msgs/CompressedImage", header, "rgb8; jpeg compressed bgr8", encoded.ravel())


def _png(header: Any, millimetres: Array) -> Any:
    options = [cv2.IMWRITE_PNG_COMPRESSION, 9, cv2.IMWRITE_PNG_STRATEGY, cv2.IMWRITE_PNG_STRATEGY_FILTERED]
    _, encoded = cv2.imencode(".png", millimetres, options)
    payload = np.frombuffer(_DEPTH_HEADER + encoded.tobytes(), np.uint8)
    return _new("sensor_msgs/CompressedImage", header, "16UC1; compressedDepth png", payload)
