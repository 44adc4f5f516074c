"""Whatever the cameras' sizes, lenses and places, the frame shows the same wall."""

import numpy as np
import pytest

from freeocc_ros.core.camera import Camera
from freeocc_ros.core.errors import UserError
from freeocc_ros.recordings.decoding.registration import register

from .builders import CAMERA, assert_shows_wall, pose, read, ros1, ros2, view, write_bag

WIDE = Camera(96, 72, 55.0, 55.0, 49.0, 35.0)
COLOUR_FROM_DEPTH = pose((0.06, 0.01, 0.02), (0.01, 0.04, 0.02))


def rgbd(colour, colour_info, depth, depth_info, depth_frame="optical", name="image_raw"):
    return [
        (0, "/cam/color/camera_info", colour_info),
        (0, "/cam/depth/camera_info", depth_info),
        (0, f"/cam/color/{name}", ros2.image(0, colour, "rgb8")),
        (0, f"/cam/depth/{name}", ros2.image(0, depth, "16UC1", depth_frame)),
    ]


def only_frame(tmp_path, events):
    (frame,) = read(write_bag(tmp_path / "bag", events)).frames
    return frame


@pytest.mark.parametrize("camera", [Camera(1920, 1080, 1100.0, 1100.0, 950.0, 545.0), CAMERA.resized(48, 36)])
def test_colour_of_another_size_in_the_same_frame(tmp_path, camera):
    frame = only_frame(tmp_path, rgbd(view(camera)[0], ros2.info(camera), view()[1], ros2.info()))
    assert frame.camera == CAMERA
    assert_shows_wall(frame, levels=2)


def test_images_that_were_scaled_after_calibration(tmp_path):
    info = ros2.info(CAMERA.resized(192, 144))
    assert_shows_wall(only_frame(tmp_path, rgbd(view()[0], info, view()[1], info)))


def test_intrinsics_of_another_shape_are_refused(tmp_path):
    info = ros2.info(CAMERA.resized(128, 72))
    with pytest.raises(UserError, match=r"128x72.*do not fit a 96x72"):
        only_frame(tmp_path, rgbd(view()[0], info, view()[1], info))


def test_binning_and_a_region_of_interest(tmp_path):
    info = ros2.info(Camera(400, 300, 160.0, 164.0, 94.0 + 30, 73.0 + 20))
    info.binning_x = info.binning_y = 2
    info.roi = ros2.new("sensor_msgs/RegionOfInterest", 30, 20, 144, 192, False)
    assert only_frame(tmp_path, rgbd(view()[0], info, view()[1], info)).camera == CAMERA


@pytest.mark.parametrize(
    ("model", "distortion"),
    [
        ("plumb_bob", (-0.25, 0.05, 0.004, -0.003, 0.0)),
        ("rational_polynomial", (0.1, 0.02, 0.0, 0.0, 0.0, 0.35, 0.0, 0.0)),
        ("equidistant", (0.02, 0.0, 0.0, 0.0)),
    ],
)
def test_distortion_is_undone(tmp_path, model, distortion):
    colour, depth = view(distortion=distortion)
    assert np.abs(depth.astype(int) - view()[1]).max() > 60
    info = ros2.info(distortion=distortion, model=model)
    assert_shows_wall(only_frame(tmp_path, rgbd(colour, info, depth, info)), metres=0.016, levels=2)


def test_rectified_images_follow_the_projection_matrix(tmp_path):
    info = ros2.info(WIDE, distortion=(-0.3, 0.1, 0, 0, 0), projection=CAMERA)
    assert_shows_wall(only_frame(tmp_path, rgbd(view()[0], info, view()[1], info, name="image_rect")))


def unaligned(colour_camera):
    depth = view(WIDE, wall_from_camera=COLOUR_FROM_DEPTH)[1]
    return rgbd(view(colour_camera)[0], ros2.info(colour_camera), depth, ros2.info(WIDE, "depth"), "depth")


@pytest.mark.parametrize("camera", [CAMERA, CAMERA.resized(384, 288)])
def test_depth_in_its_own_frame_is_registered_by_tf(tmp_path, camera):
    mount = (9, "/tf_static", ros2.tf(9, "optical", "depth", COLOUR_FROM_DEPTH))
    assert_shows_wall(only_frame(tmp_path, [*unaligned(camera), mount]), metres=0.016, levels=2)


def test_unaligned_depth_without_tf_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"align_depth\.enable"):
        only_frame(tmp_path, unaligned(CAMERA))


def test_registration_keeps_the_nearer_surface_and_invents_none():
    depth = np.full((72, 96), 4.0, np.float32)
    depth[:, 40:50] = 1.0
    row = register(depth, CAMERA, pose((0.1, 0, 0)), CAMERA)[30]
    assert row[2:42].tolist() == [4.0] * 40
    assert row[42:58].tolist() == [0.0] * 6 + [1.0] * 10


@pytest.mark.parametrize("trailer", [b"", b"\x17\xb7\xd1\x38"])
def test_a_realsense_viewer_bag(tmp_path, trailer):
    d, c = "/device_0/sensor_0/Depth_0", "/device_0/sensor_1/Color_0"
    depth = ros1.image(0.1, view(WIDE, wall_from_camera=COLOUR_FROM_DEPTH)[1] * 10, "mono16", "0")
    depth.spoil = lambda data: data + trailer
    events = [
        (0, f"{d}/info/camera_info", ros1.info(WIDE, "", model="Brown Conrady")),
        (0, f"{c}/info/camera_info", ros1.info(CAMERA, "", model="Brown Conrady")),
        (0, f"{d}/tf/0", ros1.transform(np.eye(4))),
        (0, f"{c}/tf/0", ros1.transform(COLOUR_FROM_DEPTH)),
        (0, "/device_0/sensor_0/option/Depth Units/value", ros1.new("std_msgs/Float32", 0.0001)),
        (0.1, f"{d}/image/data", depth),
        (0.2, f"{c}/image/data", ros1.image(0.0, view()[0], "rgb8", "0")),
    ]
    (frame,) = read(write_bag(tmp_path / "viewer.bag", events, "ros1")).frames
    assert frame.camera == CAMERA
    assert_shows_wall(frame, metres=0.016)
