"""The fields that the streams' messages share. Any node may have sent one, so each is checked as it is read.

Whatever reads a message raises ValueError or UserError, and its arrays are views of the message's own.
"""

import array
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from freeocc_ros import msg
from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.frames import Viewpoint
from freeocc_ros.recordings.decoding.encodings import check_size, raw_pixels
from freeocc_ros.slam.graph.state import AnchoredPoses


def put(field: "array.array[Any]", values: ArrayLike) -> None:
    """Append to a sequence of numbers, in one copy. Assigning it would go through Python, number by number."""
    field.frombytes(np.ascontiguousarray(values, field.typecode).reshape(-1).view(np.uint8).data)


def take(message: Any, name: str, *shape: int) -> Array:
    """A sequence of numbers in this shape, of which the first length may be -1."""
    field = getattr(message, name)
    values = field if isinstance(field, np.ndarray) else np.frombuffer(field, field.typecode)
    try:
        values = values.reshape(shape)
    except ValueError:
        expected = " x ".join("N" if length < 0 else str(length) for length in shape)
        raise ValueError(f"`{name}` has {len(field)} numbers, and needs {expected}") from None
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise ValueError(f"`{name}` holds NaN or infinity")
    return values


def take_poses(message: Any, name: str, count: int = -1) -> Array:
    poses = take(message, name, count, 4, 4)
    if not (np.linalg.det(poses) > 0).all() or np.abs(poses[:, 3, :3]).max(initial=0.0) > 1e-6:
        raise ValueError(f"`{name}` holds what is no pose. Give row-major 4x4 matrices")
    return poses


def write_camera(message: CameraInfo, camera: Camera) -> None:
    message.width, message.height = int(camera.width), int(camera.height)
    message.k[:] = camera.matrix.ravel()


def read_camera(message: CameraInfo) -> Camera:
    check_size(message.width, message.height)
    fx, _, cx, _, fy, cy, *_ = take(message, "k", 9).tolist()
    if min(fx, fy) <= 0:
        raise ValueError("the camera's focal lengths are not positive")
    return Camera(message.width, message.height, fx, fy, cx, cy)


def write_viewpoint(message: msg.Viewpoint, viewpoint: Viewpoint) -> None:
    message.pose[:], message.anchor_pose[:] = viewpoint.pose.ravel(), viewpoint.anchor_pose.ravel()
    message.submap, message.fragment = int(viewpoint.submap), int(viewpoint.fragment)
    message.scaled = bool(viewpoint.scaled)


def read_viewpoint(message: msg.Viewpoint) -> Viewpoint:
    pose, anchor_pose = take_poses(message, "pose", 1)[0], take_poses(message, "anchor_pose", 1)[0]
    return Viewpoint(pose, message.submap, anchor_pose, message.fragment, message.scaled)


def write_anchored(message: msg.AnchoredPoses, poses: AnchoredPoses) -> None:
    for name in ("poses", "fragments", "submaps"):
        put(getattr(message, name), getattr(poses, name))


def read_anchored(message: msg.AnchoredPoses) -> AnchoredPoses:
    poses = take_poses(message, "poses")
    return AnchoredPoses(poses, take(message, "fragments", len(poses)), take(message, "submaps", len(poses)))


def write_image(message: Image, pixels: Array | None, encoding: str) -> None:
    if pixels is not None:
        rows = np.ascontiguousarray(pixels, np.float32 if encoding == "32FC1" else np.uint8)
        message.height, message.width, message.step = *rows.shape[:2], rows.nbytes // len(rows)
        message.encoding = encoding
        put(message.data, rows.view(np.uint8))


def read_image(message: Any, name: str, encoding: str, camera: Camera) -> Array:
    image = getattr(message, name)
    if (image.encoding, image.width, image.height) != (encoding, camera.width, camera.height):
        raise ValueError(f"`{name}` is not a {camera.width}x{camera.height} image in {encoding}")
    return raw_pixels(image)


def read_depth(message: Any, camera: Camera) -> Array:
    """With 0 for no reading, in place of REP 117's NaN and infinities."""
    depth = read_image(message, "depth", "32FC1", camera)
    # As unsigned integers, the floats from 0 up to infinity come before all others.
    if depth.view(np.uint32).max() >= np.float32(math.inf).view(np.uint32):
        depth[~(np.isfinite(depth) & (depth > 0))] = 0
    return depth


def write_file(message: CompressedImage, data: Array | None, kind: str) -> None:
    if data is not None:
        message.format = kind
        put(message.data, data)


def read_file(message: CompressedImage) -> Array:
    return take(message, "data", -1)
