"""A robot with no SLAM of its own. The tests follow one run, in order."""

from dataclasses import replace

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from tf2_msgs.msg import TFMessage

from benchmarks.live_camera import cells_of
from freeocc_ros.core.poses import separation
from freeocc_ros.core.rotations import pose_from
from freeocc_ros.recordings.sync.messages import sample_of
from scenes.layouts import furnished_room
from scenes.messages import BODY_FROM_OPTICAL
from scenes.paths import aimed
from test.nodes.harness import overlap

ROOM = furnished_room().scene
SWEEP = [aimed((0.02 * step, 0, 1), 0.05 * step, 0.45) for step in range(25)]
BEHIND = aimed((0.0, 0.1, 1), 3.3, 0.45)


def pose_of(position, rotation):
    sample = sample_of(position, rotation)
    return pose_from(sample[:3], sample[3:])


def from_map(heard):
    return [item for message in heard for item in message.transforms if item.header.frame_id == "map"]


def assert_close(first, second):
    assert np.less(separation(first, second), (0.04, 0.03)).all()


@pytest.fixture(scope="module")
def suite(start):
    with start("live.autosave_interval:=0.5", namespace="/robot1/freeocc") as suite:
        suite.plug_in()
        yield suite


def track(suite, poses, **options):
    """The camera's last pose, what went on TF from the map frame, and the last frame."""
    frames = list(suite.frames(ROOM, poses, map_pose=False, **options))
    with suite.listening(PoseStamped, "pose", 200) as heard, suite.listening(TFMessage, "/tf", 200) as tf:
        suite.settle()
        suite.show(frames)
    return pose_of(heard[-1].pose.position, heard[-1].pose.orientation), from_map(tf), frames[-1]


def show_until_heard(suite, pose, **options):
    """After a restart, frames are lost until DDS has matched the new subscriptions."""
    suite.until(lambda: suite.value("slam", "camera") != "none")
    suite.settle()
    taken, frames = suite.frames_in(), suite.frames(ROOM, [pose] * 300, map_pose=False, **options)
    while suite.frames_in() == taken:
        suite.camera.show(next(frames))
        suite.client.wait(lambda: False, 0.1)
    suite.settle()


@pytest.mark.slow
def test_with_no_floor_in_view_the_imu_levels_the_map(start):
    """The camera is rolled and looks up at a wall."""
    rolled = pose_from((0, 0, 0), (0, 0, np.sin(0.2), np.cos(0.2)))
    poses = [aimed((-1.2 + 0.01 * step, -1.0, 1.5), -np.pi / 2, -0.2) @ rolled for step in range(8)]
    with start(nodes="slam,gaussian", namespace="/robot2/freeocc") as suite:
        suite.plug_in(imu=True)
        pose, _, _ = track(suite, poses, imu=True)
        suite.camera.unplug()
    assert pose[2, :3] == pytest.approx(poses[-1][2, :3], abs=0.03)


@pytest.mark.slow
def test_a_tracker_that_was_asked_for_leaves_tf_to_an_outside_slam(start):
    with start("slam.poses:=track", nodes="slam,gaussian", namespace="/robot3/freeocc") as suite:
        suite.plug_in()
        frames = list(suite.frames(ROOM, SWEEP[11:16], odometry_drift=0.05))
        suite.show(frames)
        assert suite.value("slam", "poses") == "track"
        assert "Another node publishes 'map'" in suite.complaint("slam")
        suite.camera.unplug()


def test_a_tilted_camera_alone_gets_a_level_map_and_hangs_on_it_in_tf(suite):
    pose, transforms, _ = track(suite, SWEEP)
    assert (suite.value("slam", "poses"), suite.value("slam", "state")) == ("track", "tracking")
    assert pose[2, :3] == pytest.approx(SWEEP[-1][2, :3], abs=0.03)
    assert {item.child_frame_id for item in transforms} == {"base_link"}
    last = transforms[-1].transform
    assert_close(pose_of(last.translation, last.rotation) @ BODY_FROM_OPTICAL, pose)
    suite.map_from_world = pose @ np.linalg.inv(SWEEP[-1])


def test_lost_tracking_is_reported_fuses_nothing_and_recovers(suite):
    fused, frames = suite.count("gaussian", "fused"), suite.frames(ROOM, [SWEEP[-1]] * 4, map_pose=False)
    suite.show(replace(frame, colour=0 * frame.colour, depth=0 * frame.depth) for frame in frames)
    assert "Tracking is lost" in suite.complaint("slam")
    assert suite.count("gaussian", "fused") == fused
    pose, _, _ = track(suite, SWEEP[:-8:-1])
    assert_close(pose, suite.map_from_world @ SWEEP[-7])


@pytest.mark.parametrize("node", ["gaussian", "slam"])
def test_after_a_kill_the_camera_goes_on_in_the_same_map(suite, node):
    suite.until(lambda: suite.value("gaussian", "unsaved") == "False")
    before = suite.cells()
    suite.kill(node)
    show_until_heard(suite, SWEEP[-7])
    suite.show(suite.frames(ROOM, [*SWEEP[-7:0:-1], *SWEEP[:-6]], map_pose=False))
    for _ in range(20):  # places are recognised on another thread, which a burst of frames can outrun
        if suite.value("slam", "state") == "tracking":
            break
        suite.show(suite.frames(ROOM, [SWEEP[-7]] * 3, map_pose=False))
    pose, _, _ = track(suite, [SWEEP[-7]] * 3)
    assert_close(pose, suite.map_from_world @ SWEEP[-7])
    assert overlap(suite.cells(), before) > 0.8


def test_with_odometry_it_publishes_map_to_odom(suite):
    assert suite.client.reset().success
    pose, transforms, frame = track(suite, SWEEP[:12], odometry_drift=0.05)
    assert {item.child_frame_id for item in transforms} == {"odom"}
    last = transforms[-1].transform
    assert_close(pose_of(last.translation, last.rotation) @ frame.odometry_pose, pose)


def test_the_pose_comes_with_its_covariance(suite):
    with suite.listening(PoseWithCovarianceStamped, "pose_with_covariance", 200) as heard:
        pose, _, _ = track(suite, SWEEP[11:14], odometry_drift=0.0)
    last = heard[-1].pose
    assert_close(pose_of(last.pose.position, last.pose.orientation), pose)
    variances = np.linalg.eigvalsh(np.reshape(last.covariance, (6, 6)))
    assert 0.0 < variances.min() < variances.max() < 0.05**2


@pytest.mark.slow
def test_odometry_bridges_the_way_that_a_killed_tracker_missed(suite):
    """It wakes up facing the other way, where there is nothing to recognise."""
    map_from_world = track(suite, [SWEEP[13]] * 2, odometry_drift=0.0)[0] @ np.linalg.inv(SWEEP[13])
    suite.until(lambda: suite.value("gaussian", "unsaved") == "False")
    suite.kill("slam")
    suite.clock += 5.0
    show_until_heard(suite, BEHIND, odometry_drift=0.0)
    pose, transforms, _ = track(suite, [BEHIND] * 3, odometry_drift=0.0)
    assert suite.value("slam", "state") == "tracking"
    assert np.less(separation(pose, map_from_world @ BEHIND), (0.1, 0.1)).all()
    assert transforms


def test_a_loaded_map_of_another_place_gets_no_transform(suite):
    assert suite.client.reset().success
    track(suite, SWEEP[:12], odometry_drift=0.0)
    assert suite.client.save_map("first").success
    assert suite.client.load_map("first").success
    with suite.listening(TFMessage, "/tf", 200) as tf:
        suite.settle()
        suite.show(suite.frames(ROOM, [BEHIND] * 5, map_pose=False, odometry_drift=0.0))
    assert suite.value("slam", "state") == "detached"
    assert not from_map(tf)


def test_the_map_and_tf_go_over_to_an_outside_slam_that_starts_late(suite):
    assert suite.client.reset().success
    track(suite, SWEEP[:12], odometry_drift=0.0)
    before, shift = suite.points(), pose_from((2.0, -0.5, 0.0), (0, 0, 0, 1))
    frames = [
        replace(one, map_pose=shift @ one.map_pose) for one in suite.frames(ROOM, [SWEEP[11]] * 5, odometry_drift=0.0)
    ]
    with suite.listening(TFMessage, "/tf", 200) as tf:
        suite.settle()
        suite.show(frames)
    assert len(from_map(tf)) == len(frames)
    assert (suite.value("slam", "poses"), suite.complaint("slam")) == ("external", "OK")
    suite.until(lambda: overlap(suite.cells(), cells_of(before + shift[:3, 3])) > 0.6)
