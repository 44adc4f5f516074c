import re

import pytest

from freeocc_ros.core.config.input import InputConfig
from freeocc_ros.core.errors import UserError
from freeocc_ros.recordings.sync import topics
from freeocc_ros.recordings.sync.topics import select_topics


def typed(prefix, names):
    endings = {"info": topics.CAMERA_INFO, "compressed": topics.COMPRESSED_IMAGE, "Depth": topics.COMPRESSED_IMAGE}
    endings["zstd"] = topics.COMPRESSED_IMAGE
    kinds = [next((kind for end, kind in endings.items() if name.endswith(end)), topics.IMAGE) for name in names]
    return {prefix + name: kind for name, kind in zip(names, kinds, strict=True)}


REALSENSE = "color/image_raw aligned_depth_to_color/image_raw color/camera_info aligned_depth_to_color/camera_info"
# The namespace; the right colour, depth, colour info and depth info; and what else the driver publishes.
DRIVERS = [
    (
        "/camera/camera/",
        REALSENSE,
        "color/image_raw/compressed color/image_raw/compressedDepth aligned_depth_to_color/image_raw/compressedDepth "
        "depth/image_rect_raw depth/camera_info infra1/image_rect_raw aligned_depth_to_infra1/image_raw",
    ),
    ("/depth_camera/", REALSENSE, "depth/image_rect_raw"),
    (
        "/camera/",
        "color/image_raw/compressed depth/image_rect_raw/compressedDepth color/camera_info depth/camera_info",
        "color/image_raw/compressedDepth depth/image_rect_raw/compressed",
    ),
    (
        "/zed/zed_node/",
        "rgb/image_rect_color depth/depth_registered rgb/camera_info depth/camera_info",
        "rgb_raw/image_raw_color rgb_gray/image_rect_gray left/image_rect_color right/image_rect_color "
        "stereo/image_rect_color confidence/confidence_map left/camera_info",
    ),
    ("/oak/", "rgb/image_raw stereo/image_raw rgb/camera_info stereo/camera_info", "rgb/preview/image_raw left/image"),
    (
        "/",
        "rgb/image_raw depth_to_rgb/image_raw rgb/camera_info depth_to_rgb/camera_info",
        "depth/image_raw rgb_to_depth/image_raw ir/image_raw depth/camera_info",
    ),
    ("/camera/", "rgb/image_color depth/image rgb/camera_info depth/camera_info", "rgb/image_mono"),
    ("/rgbd_camera/", "image depth_image camera_info camera_info", ""),
    ("/depth_camera/", "image_raw depth/image_raw camera_info depth/camera_info", ""),
    ("/", "rgb_to_depth/image_raw depth/image_raw rgb_to_depth/camera_info depth/camera_info", "ir/image_raw"),
    ("/tof/", "ir/image_raw depth/image_raw ir/camera_info depth/camera_info", "confidence/image_raw"),
    (
        "/camera/camera/",
        "infra1/image_rect_raw depth/image_rect_raw infra1/camera_info depth/camera_info",
        "infra2/image_rect_raw infra2/camera_info",
    ),
    (
        "/kinect2/",
        "qhd/image_color_rect qhd/image_depth_rect qhd/camera_info qhd/camera_info",
        "hd/image_color_rect hd/image_depth_rect hd/camera_info sd/image_color_rect sd/image_depth sd/image_ir",
    ),
    (
        "/Vzense/",
        "color/image_raw transformedDepth/image_raw color/camera_info transformedDepth/camera_info",
        "depth/image_raw depth/camera_info transformedColor/image_raw ir/image_raw",
    ),
    (
        "/front/",
        REALSENSE,
        "color/image_raw/zstd color/image_raw/compressed aligned_depth_to_color/image_raw/zstd",
    ),
    ("/camera/", "color/image_raw/zstd depth/image_raw/zstd color/camera_info depth/camera_info", ""),
    (
        "/device_0/",
        "sensor_1/Color_0/image/data sensor_0/Depth_0/image/data "
        "sensor_1/Color_0/info/camera_info sensor_0/Depth_0/info/camera_info",
        "sensor_0/Infrared_1/image/data sensor_0/Infrared_1/info/camera_info",
    ),
]


@pytest.mark.parametrize(("prefix", "right", "others"), DRIVERS)
def test_drivers_are_recognised(prefix, right, others):
    available = typed(prefix, f"{others} {right}".split())
    if not re.match("ir/|infra|rgb_to", right):  # these stand in only where there is no colour
        available["/webcam/image_raw"] = topics.IMAGE
    found = select_topics(available, InputConfig())
    assert [found.colour, found.depth, found.colour_info, found.depth_info] == [prefix + n for n in right.split()]


TWO_CAMERAS = typed("/front/", REALSENSE.split()) | typed("/rear/", REALSENSE.split())


def test_several_cameras_are_listed_with_the_option():
    with pytest.raises(UserError, match=r"/front/color/image_raw, /rear/color/image_raw.*input.colour_topic"):
        select_topics(TWO_CAMERAS, InputConfig())


@pytest.mark.parametrize(
    "choice",
    [{"colour_topic": "/rear/color/image_raw"}, {"colour_topic": "rear/"}, {"depth_topic": "/rear"}],
)
def test_one_option_picks_the_whole_camera(choice):
    imus = dict.fromkeys(["/front/imu", "/rear/imu", "/rear/gyro/sample", "/rear/accel/sample", "/imu"], topics.IMU)
    found = select_topics(TWO_CAMERAS | imus, InputConfig(**choice))
    assert set(found.types) == {f"/rear/{name}" for name in [*REALSENSE.split(), "imu"]}


def test_a_named_topic_is_found_in_its_compressed_form():
    available = typed("/cam/", ["a/compressed", "b/compressedDepth"])
    found = select_topics(available, InputConfig(colour_topic="/cam/a", depth_topic="/cam/b"))
    assert (found.colour, found.depth) == tuple(available)


def test_missing_topics_are_named():
    colour_only = typed("/usb/", ["image_raw", "camera_info"])
    with pytest.raises(UserError, match=r"aligned_depth_to_color/image_raw.*/usb/image_raw.*--no-depth"):
        select_topics(colour_only, InputConfig())
    with pytest.raises(UserError, match="/wheels"):
        select_topics(colour_only, InputConfig(use_depth=False, odometry_topic="/wheels"))
    assert set(select_topics(colour_only, InputConfig(use_depth=False)).types) == set(colour_only)
