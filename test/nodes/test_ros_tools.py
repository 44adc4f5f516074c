"""One contract, for ROS's own libraries where they are installed and else for our equivalents."""

import numpy as np
import pytest
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import Image, PointCloud2

from freeocc_ros.core.rotations import pose_from
from freeocc_ros.nodes.messages import conversions
from freeocc_ros.nodes.messages.ros_tools import make_decoder, make_transforms
from freeocc_ros.nodes.messages.vectors import header
from freeocc_ros.recordings.decoding.image_messages import decode_colour, decode_depth
from freeocc_ros.recordings.losses import BadImageError

NOW = 1_798_000_000.123456789
MOUNT = pose_from((0.1, 0, 0.5), (-0.5, 0.5, -0.5, 0.5))


def moved(x, yaw):
    return pose_from((x, 0, 0), (0, 0, np.sin(yaw / 2), np.cos(yaw / 2)))


@pytest.fixture
def tree():
    tree = make_transforms()
    tree.add(conversions.stamped_transform(header("base", 0.0), "camera", MOUNT), static=True)
    for stamp, pose in ((NOW, moved(0, 0)), (NOW + 0.1, moved(0.1, 0.2))):
        tree.add(conversions.stamped_transform(header("odom", stamp), "base", pose), static=False)
    return tree


@pytest.mark.parametrize("share", [0.0, 0.25, 1.0])
def test_transforms_are_chained_and_interpolated(tree, share):
    truth = moved(0.1 * share, 0.2 * share) @ MOUNT
    assert tree.lookup("odom", "camera", NOW + 0.1 * share) == pytest.approx(truth, abs=1e-5)
    assert tree.lookup("camera", "odom", NOW + 0.1 * share) == pytest.approx(np.linalg.inv(truth), abs=1e-5)


def test_transforms_are_never_extrapolated_or_invented(tree):
    assert [tree.lookup("odom", "camera", stamp) for stamp in (NOW - 1, NOW + 1, 0.0)] == [None] * 3
    assert tree.lookup("map", "camera", NOW) is None
    assert [tree.connected(frame, "camera") for frame in ("odom", "map", "")] == [True, False, False]


def test_clearing_keeps_the_static_transforms(tree):
    tree.clear()
    assert tree.lookup("odom", "camera", NOW) is None
    assert tree.lookup("base", "camera", 5.0) == pytest.approx(MOUNT)


def image_of(pixels, encoding, padding=0):
    rows = np.pad(pixels.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
    height, width = pixels.shape[:2]
    image = Image(height=height, width=width, encoding=encoding, step=rows.shape[1])
    image.is_bigendian = int(pixels.dtype.byteorder == ">")
    image.data.frombytes(rows.tobytes())
    return image


@pytest.mark.parametrize("padding", [0, 12])
@pytest.mark.parametrize(("encoding", "kind"), [("16UC1", "<u2"), ("mono16", ">u2"), ("32FC1", "<f4")])
def test_depth_is_decoded(encoding, kind, padding):
    depth = (300 * np.arange(48).reshape(6, 8)).astype(kind)
    decoded = decode_depth(image_of(depth, encoding, padding), make_decoder())
    assert decoded.dtype.isnative
    assert np.array_equal(decoded, depth)


@pytest.mark.parametrize("padding", [0, 1, 12])
@pytest.mark.parametrize(("encoding", "order"), [("rgb8", [0, 1, 2]), ("bgr8", [2, 1, 0]), ("bgra8", [2, 1, 0, 0])])
def test_colour_is_decoded(encoding, order, padding):
    rgb = np.arange(144, dtype=np.uint8).reshape(6, 8, 3)
    image = image_of(np.ascontiguousarray(rgb[..., order]), encoding, padding)
    assert np.array_equal(decode_colour(image, make_decoder()), rgb)


def test_a_short_image_is_refused():
    image = image_of(np.zeros((6, 8), np.uint16), "16UC1")
    image.height = 60
    with pytest.raises(BadImageError):
        decode_depth(image, make_decoder())


@pytest.mark.parametrize("count", [0, 3])
def test_a_cloud_has_the_layout_that_rviz_reads(count):
    points, colours = np.arange(3.0 * count).reshape(-1, 3), np.full((count, 3), (0xF1, 0x22, 0x33))
    cloud = deserialize_message(serialize_message(conversions.cloud(header("map", NOW), points, colours)), PointCloud2)
    layout = [(field.name, field.offset, field.datatype, field.count) for field in cloud.fields]
    assert layout == [("x", 0, 7, 1), ("y", 4, 7, 1), ("z", 8, 7, 1), ("rgb", 12, 7, 1)]
    assert (cloud.height, cloud.width, cloud.point_step, cloud.row_step) == (1, count, 16, 16 * count)
    records = np.frombuffer(cloud.data, [("xyz", "<f4", 3), ("rgb", "<u4")])
    assert np.array_equal(records["xyz"], points)
    assert records["rgb"].tolist() == [0xF12233] * count
