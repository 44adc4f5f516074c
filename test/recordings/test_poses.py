"""Frames, topics and stamps as robots really have them."""

import numpy as np
import pytest

from freeocc_ros.core.config.input import InputConfig
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.poses import OPTICAL_IN
from freeocc_ros.recordings.opening import open_recording

from .builders import COLOUR, DEPTH, MOUNT, PERIOD, START, drive, pose, read, ros2, view, write_bag
from .test_assembler import assemble, assert_close, feed, start, true_pose

COUNT = 30
TIMES = np.arange(-0.007, COUNT * PERIOD + 0.02, 0.02)
BODY = OPTICAL_IN["body"]
BODY_MOUNT = MOUNT @ BODY.T


def camera(frame="optical", count=COUNT):
    events = ros2.camera_events(count)
    for _, _, message in events:
        message.header.frame_id = frame
    return events


def static(parent, child, matrix, topic="/tf_static"):
    return [(0.0, topic, ros2.tf(0, parent, child, matrix))]


def moving(parent, child, motion=drive, topic="/tf", clock=0.0):
    return [(t, topic, ros2.tf(t + clock, parent, child, motion(t))) for t in TIMES]


def odometry(clock=0.0):
    return [(t, "/odom", ros2.odometry(t + clock, drive(t))) for t in TIMES]


def still(_):
    return np.eye(4)


MOUNTED = camera() + static("base_link", "optical", MOUNT)


@pytest.fixture
def bag(tmp_path):
    return lambda events: write_bag(tmp_path / "bag", events)


def assert_posed(frames, source="map_pose", count=COUNT):
    assert len(frames) == count
    for frame in frames:
        assert_close(getattr(frame, source), true_pose(frame))


@pytest.mark.parametrize(
    ("frame", "tree"),
    [
        ("eye", moving("map", "eye", lambda t: drive(t) @ BODY_MOUNT) + static("eye", "eye_optical", BODY)),
        ("eye", moving("map", "base_link") + static("base_link", "eye", BODY_MOUNT)),
        ("camera_link", moving("map", "camera_link", lambda t: drive(t) @ BODY_MOUNT)),
        ("rgb_camera_link", moving("map", "base_link") + static("base_link", "rgb_camera_link", MOUNT)),
        ("rgb_camera_link", moving("map", "rgb_camera_link", lambda t: drive(t) @ MOUNT)),
    ],
)
def test_a_body_frame_is_told_from_an_optical_one_by_tf_and_not_by_its_name(bag, frame, tree):
    assert_posed(read(bag(camera(frame) + tree)).frames)


def test_a_visual_slam_that_starts_at_its_first_optical_frame_keeps_its_axes(bag):
    frames = read(bag(camera("camera") + moving("map", "camera"))).frames
    assert_close(frames[-1].map_pose, drive(frames[-1].stamp - START))


def test_imu_and_mount_of_a_body_frame_are_in_optical_axes():
    imu = [(t, "/imu", ros2.imu(t, (0, 0, 0.3), (0, 0, 9.8))) for t in TIMES]
    captures, _ = assemble(camera("eye") + static("base_link", "eye", BODY_MOUNT) + imu)
    assert_close(captures[5].imu[0, 1:], [0, -0.3, 0, 0, -9.8, 0])
    assert_close(captures[5].decode().mount, MOUNT)


def test_the_settings_say_how_poses_are_meant(bag):
    tree = moving("map", "optical", lambda t: np.linalg.inv(drive(t) @ MOUNT @ OPTICAL_IN["opengl"]))
    for frame in read(bag(camera() + tree), camera_axes="opengl", invert_poses=True).frames:
        np.testing.assert_allclose(frame.map_pose, true_pose(frame), atol=1e-4)


@pytest.mark.parametrize(
    ("fixed", "tree"),
    [
        ("robot1/map", moving("robot1/map", "robot1/odom", still) + moving("robot1/odom", "base_link")),
        ("world", moving("world", "base_link")),
        ("r2_map", moving("r2_map", "base_link") + static("world", "r2_map", pose((5, 0, 0)))),
        ("map", moving("map", "base_link") + moving("robot2/map", "robot2/base_link")),
    ],
)
def test_the_fixed_frame_is_found_under_another_name(bag, fixed, tree):
    recording = open_recording(bag(MOUNTED + tree), InputConfig())
    assert_posed(list(recording.frames()))
    assert recording.frame_id == fixed


@pytest.mark.parametrize("name", ["robot1/odom", "odom_combined", "t265_odom_frame"])
def test_odometry_is_found_under_another_name(bag, name):
    assert_posed(read(bag(MOUNTED + moving(name, "base_link"))).frames, "odometry_pose")


@pytest.mark.parametrize(
    "tree",
    [
        static("world", "base_link", np.eye(4)),
        moving("world", "base_link", still),
        moving("base_link", "wheel"),
        moving("optical", "tag"),
    ],
)
def test_tf_that_says_nothing_of_the_cameras_way_leaves_it_to_the_tracker(bag, tree):
    frames = read(bag(MOUNTED + tree)).frames
    assert [(frame.map_pose, frame.odometry_pose) for frame in frames] == [(None, None)] * COUNT


def test_tf_is_read_in_the_robots_namespace_and_outside_it_and_the_namespace_wins(bag):
    own = moving("map", "base_link", topic="/r1/tf") + static("base_link", "eye", BODY_MOUNT, "/r1/tf_static")
    shared = static("eye", "optical", BODY) + [(t - 0.001, *rest) for t, *rest in moving("map", "base_link", still)]
    assert_posed(read(bag(camera() + own + shared)).frames)


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        (camera() + moving("map", "camera_link"), "camera_link in map.*does not join that to optical.*/tf_static"),
        (camera() + moving("odom", "base_link") + static("eye", "optical", BODY), "optical, which hangs on eye"),
        (camera() + odometry(), "base_link in odom.*does not join"),
        (camera("") + moving("map", "base_link"), "images that name no frame"),
        (MOUNTED + moving("vicon", "base_link"), "pose in vicon.*input.map_frame"),
        (MOUNTED + moving("map", "base_link", clock=500), "use_sim_time"),
        (MOUNTED + moving("odom", "base_link", clock=-500), "one clock"),
        (MOUNTED + odometry(clock=500), "one clock"),
    ],
)
def test_poses_that_cannot_be_used_are_refused_unless_tracking_is_asked_for(bag, events, cause):
    path = bag(events)
    with pytest.raises(UserError, match=f"{cause}.*--poses track"):
        read(path)
    assert len(read(path, poses="track").frames) == COUNT


def test_live_frames_come_once_the_missing_link_does():
    assembler, events = start(), camera(count=150) + ros2.drive_events(5)[1:]
    assert not feed(assembler, [event for event in events if event[0] < 3])
    assert "does not join" in assembler.explain()
    captures = feed(assembler, static("base_link", "optical", MOUNT) + [event for event in events if event[0] >= 3])
    assert len(captures) >= 60
    assert_close(captures[0].map_pose, true_pose(captures[0]))


@pytest.mark.parametrize("fault", ["zeros", "covariance", "nan", "far"])
def test_lost_odometry_costs_no_frame(bag, fault):
    topic = odometry()
    for _, _, message in topic[20:23]:
        message.pose = ros2.odometry(0, np.eye(4)).pose
        message.pose.pose.orientation.w = float(fault != "zeros")
        message.pose.pose.position.x = {"nan": np.nan, "far": 1e9}.get(fault, 0.0)
        message.pose.covariance[0] = 9999 * (fault == "covariance")
    assert_posed(read(bag(MOUNTED + topic)).frames, "odometry_pose")


@pytest.mark.parametrize("wild", [-START, -5.0, 0.7, 1e8])
@pytest.mark.parametrize("which", [[1], [12], [12, 13], [5, 20]])
def test_only_the_images_with_wild_stamps_are_dropped(bag, wild, which):
    events = camera()
    for index in which:
        for _, _, image in events[2 + 2 * index : 4 + 2 * index]:
            image.header = ros2.header(wild + (index * PERIOD if wild != -START else 0), "optical")
    result = read(bag(events + ros2.drive_events(COUNT * PERIOD)))
    assert_posed(result.frames, count=COUNT - len(which))
    assert result.dropped == len(which)


@pytest.mark.parametrize("wild", [-START, 1e8])
@pytest.mark.parametrize("when", [0.0, 0.4])
def test_a_wild_stamp_on_a_pose_or_an_imu_sample_costs_nothing(bag, wild, when):
    imu = [(t, "/imu", ros2.imu(t, (0, 0, 0), (0, 0, 9.8))) for t in TIMES]
    strays = [(when, "/tf", ros2.tf(wild, "map", "base_link", pose())), (when, "/imu", ros2.imu(wild, *np.eye(3)[:2]))]
    frames = read(bag(MOUNTED + moving("map", "base_link") + imu + strays)).frames
    assert_posed(frames)
    assert all(frame.imu is not None and frame.imu[:, 1:4].max() == 0 for frame in frames)


def test_a_camera_that_pauses_loses_nothing():
    events = [event for event in ros2.posed_events(200) if event[1] not in (COLOUR, DEPTH) or not 1 < event[0] < 6.6]
    assert len(assemble(events)[0]) == sum(topic == DEPTH for _, topic, _ in events)


def test_stamps_that_repeat_are_refused_but_copies_of_a_message_are_not(tmp_path):
    colour, depth = view()
    rounded = camera()[:2]
    for index in range(COUNT):
        rounded.append((index / 10, COLOUR, ros2.image(index // 10, colour + index, "rgb8")))
        rounded.append((index / 10, DEPTH, ros2.image(index // 10, depth + index, "16UC1")))
    with pytest.raises(UserError, match=r"same stamp.*decimals"):
        read(write_bag(tmp_path / "rounded", rounded))
    assembler = start()
    assert not feed(assembler, rounded)
    assert "same stamp" in assembler.explain()
    assert len(read(write_bag(tmp_path / "twice", camera() + camera())).frames) == COUNT
