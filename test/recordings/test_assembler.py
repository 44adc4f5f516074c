import logging

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freeocc_ros.core.config.input import InputConfig
from freeocc_ros.recordings.sync.assembler import FrameAssembler
from freeocc_ros.recordings.sync.topics import CAMERA_INFO, IMAGE, TF, select_topics

from .builders import COLOUR, COLOUR_INFO, DEPTH, DEPTH_INFO, MOUNT, PERIOD, START, drive, in_order, pose, ros2, view

JUMP = pose((3, -1, 0), (0, 0, 0.5))


def start(events=(), poses="auto"):
    types = {
        "/tf": TF,
        "/tf_static": TF,
        COLOUR: IMAGE,
        DEPTH: IMAGE,
        COLOUR_INFO: CAMERA_INFO,
        DEPTH_INFO: CAMERA_INFO,
    }
    types |= {topic: message.__msgtype__ for _, topic, message in events}
    return FrameAssembler(InputConfig(), select_topics(types, InputConfig()), poses)


def feed(assembler, events):
    return [capture for _, topic, message in in_order(events) for capture in assembler.add(topic, message)]


def assemble(events, poses="auto"):
    assembler = start(events, poses)
    return feed(assembler, events) + assembler.flush(), assembler


def delayed(events, delays):
    return [(seconds + delays.get(topic, 0.0), topic, message) for seconds, topic, message in events]


def true_pose(capture):
    return drive(capture.stamp - START) @ MOUNT


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-5)


def colour_stamp(capture):
    stamp = capture.read_colour.args[0].header.stamp
    return stamp.sec + stamp.nanosec * 1e-9


def corrections(times, ahead=0.0, jump_at=99.0):
    return [(t, "/tf", ros2.tf(t + ahead, "map", "odom", JUMP @ JUMP if t >= jump_at else JUMP)) for t in times]


ROBOT = [
    *ros2.camera_events(40, colour_offset=0.012),
    *ros2.drive_events(1.4, "odom"),
    *corrections(np.arange(0, 1.5, 0.1), jump_at=0.65),
    *[(t, "/imu", ros2.imu(t, (0, 0, 0.3), (0, 0, 9.8))) for t in np.arange(-0.001, 1.4, 0.01)],
]


@settings(derandomize=True, deadline=None, max_examples=15, database=None)
@given(st.fixed_dictionaries({topic: st.floats(0, 0.4) for topic in sorted({event[1] for event in ROBOT})}))
def test_the_order_between_topics_changes_nothing(delays):
    expected, _ = assemble(ROBOT)
    found, _ = assemble(delayed(ROBOT, delays))
    assert len(found) == len(expected) == 40
    for a, b in zip(found, expected, strict=True):
        assert (a.stamp, colour_stamp(a), a.rig) == (b.stamp, colour_stamp(b), b.rig)
        for name in ("map_pose", "odometry_pose", "imu"):
            np.testing.assert_array_equal(getattr(a, name), getattr(b, name))


def test_poses_and_imu_are_those_of_the_camera():
    captures, assembler = assemble(ROBOT)
    for capture in captures:
        assert_close(capture.odometry_pose, true_pose(capture))
        # A jump is never blended: each frame has the correction before it or the one after it.
        correction = JUMP @ JUMP if capture.stamp - START > 0.69 else JUMP
        assert_close(capture.map_pose, correction @ true_pose(capture))
    imu = np.concatenate([capture.imu for capture in captures])
    assert_close(np.diff(imu[:, 0]), 0.01)
    assert_close(imu[:, 1:], np.tile([0, -0.3, 0, 0, -9.8, 0], (len(imu), 1)))
    assert len(captures[5].following(captures[4]).imu) == len(captures[4].imu) + len(captures[5].imu)
    assert assembler.camera_frame == "optical"
    assert_close(assembler.base_from_camera(START), MOUNT)


def test_a_frame_leaves_as_soon_as_it_is_complete():
    assembler = start()
    assert len(feed(assembler, ros2.posed_events(5))) == 5


@pytest.mark.parametrize("offset", [-PERIOD / 2, -0.01, 0.01, PERIOD / 2])
def test_streams_up_to_half_a_frame_apart_lose_nothing(offset):
    captures, _ = assemble(ros2.camera_events(20, colour_offset=offset))
    assert len(captures) == 20
    assert max(abs(colour_stamp(capture) - capture.stamp) for capture in captures) <= abs(offset) + 1e-6


@pytest.mark.parametrize("slower", [COLOUR, DEPTH])
def test_different_rates_pair_what_was_taken_together(slower):
    events = [event for event in ros2.camera_events(30) if event[1] != slower or round(event[0] / PERIOD) % 3 == 0]
    captures, _ = assemble(events)
    assert len(captures) == 10
    assert all(colour_stamp(capture) == capture.stamp for capture in captures)


@pytest.mark.parametrize(("period", "ahead"), [(2.0, 0.0), (0.05, 1.0), (1.0, 0.5)])
def test_a_slow_or_future_dated_correction_holds(period, ahead):
    events = ros2.camera_events(150) + ros2.drive_events(5, "odom") + corrections(np.arange(0.3, 5, period), ahead)
    captures, _ = assemble(events)
    assert len(captures) == 150
    for capture in captures:
        assert_close(capture.map_pose, JUMP @ true_pose(capture))


def test_frames_without_tf_are_dropped_and_never_given_a_stale_pose():
    outage = [event for event in ros2.posed_events(150) if event[1] != "/tf" or not 1 < event[0] < 3]
    captures, assembler = assemble(outage)
    assert 58 <= assembler.losses.counts["no pose"] == 150 - len(captures) <= 61
    for capture in captures:
        np.testing.assert_allclose(capture.map_pose, true_pose(capture), atol=0.011)


@pytest.mark.parametrize("frame", ["odom", "map"])
def test_an_odometry_topic_gives_poses(frame):
    topic = [(t, "/odom", ros2.odometry(t, drive(t), frame)) for t in np.arange(0, 0.4, 0.05)]
    captures, _ = assemble(ros2.camera_events(6) + ros2.drive_events(0)[:1] + topic)
    assert len(captures) == 6
    for capture in captures:
        given, absent = (capture.map_pose, capture.odometry_pose)[:: 1 if frame == "map" else -1]
        assert_close(given, true_pose(capture))
        assert absent is None


def test_odometry_that_stops_neither_drops_nor_delays_frames():
    events = ros2.camera_events(150) + ros2.drive_events(1, "odom")
    captures = feed(start(), events)
    assert len(captures) == 150
    assert captures[10].odometry_pose is not None
    assert captures[-1].odometry_pose is None


@pytest.mark.parametrize(
    ("poses", "appears", "used"),
    [("auto", 1.5, (True, True)), ("auto", 3, (False, True)), ("track", 0, (False, False))],
)
def test_a_map_frame_is_waited_for_at_the_start_and_taken_up_later(poses, appears, used):
    events = ros2.camera_events(120) + ros2.drive_events(4, "odom") + corrections(np.arange(appears, 4.1, 0.1))
    captures, _ = assemble(events, poses)
    assert len(captures) == 120
    posed = [capture.map_pose is not None for capture in captures]
    assert (posed[0], posed[-20]) == used
    assert posed == sorted(posed)


@pytest.mark.parametrize("late", [COLOUR, DEPTH, "/tf"])
def test_a_looping_bag_goes_on_and_is_logged_once(late, caplog):
    lap = ros2.posed_events(45)
    again = [event for event in lap if event[1] in (COLOUR, DEPTH, "/tf")]
    events = lap + [(seconds + 1.53 * turn, topic, message) for turn in (1, 2) for seconds, topic, message in again]
    with caplog.at_level(logging.WARNING):
        captures, assembler = assemble(delayed(events, {late: 0.08}))
    assert assembler.clock_steps == 2
    assert caplog.text.count("The clock stepped back") == 1
    assert len(captures) >= 3 * 45 - 6
    for capture in captures:
        np.testing.assert_allclose(capture.map_pose, true_pose(capture), atol=0.011)


def test_one_image_with_a_zero_stamp_does_not_stop_the_stream():
    stray = (1.0, COLOUR, ros2.image(-START, view()[0], "rgb8"))
    captures, _ = assemble([*ros2.posed_events(90), stray])
    assert len(captures) >= 80


def test_aligned_depth_needs_no_camera_info_of_its_own():
    captures = feed(start(), [event for event in ros2.posed_events(90) if event[1] != DEPTH_INFO])
    assert len(captures) == 90


@pytest.mark.parametrize(
    ("events", "poses", "words"),
    [
        ([], "auto", ["No images", COLOUR, DEPTH]),
        ([e for e in ros2.camera_events(90) if e[1] != DEPTH], "auto", [f"90 on {COLOUR}", "align_depth.enable"]),
        (ros2.camera_events(90, colour_offset=500), "auto", ["apart", "enable_sync"]),
        (ros2.camera_events(90)[2:], "auto", ["color/camera_info", "input.camera_info"]),
        (ros2.camera_events(90), "external", ["no path from optical to map", "input.map_frame"]),
        (
            ros2.camera_events(90) + ros2.drive_events(0)[:1] + [(0, "/tf", ros2.tf(-99, "map", "base_link", JUMP))],
            "auto",
            ["use_sim_time"],
        ),
    ],
)
def test_it_says_why_no_frames_come(events, poses, words):
    assembler = start(poses=poses)
    assert not feed(assembler, events)
    assert all(word in assembler.explain() for word in words), assembler.explain()


def test_an_unplugged_camera_is_reported_and_then_resumes():
    assembler = start()
    events = ros2.posed_events(300)
    assert len(feed(assembler, [event for event in events if event[0] < 1])) >= 29
    feed(assembler, [event for event in events if 1 <= event[0] < 9 and event[1] == "/tf"])
    assert "No images are coming" in assembler.explain()
    assert len(feed(assembler, [event for event in events if event[0] >= 9])) == 30


def test_a_silent_partner_does_not_let_images_pile_up():
    assembler = start()
    feed(assembler, [event for event in ros2.camera_events(700) if event[1] != DEPTH])
    late_depth = [event for event in ros2.camera_events(700) if event[1] == DEPTH]
    captures = feed(assembler, late_depth) + assembler.flush()
    assert 290 <= len(captures) <= 305
