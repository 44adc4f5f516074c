"""What the tracker says when its sensors give out, one after another."""

from dataclasses import replace

import numpy as np
import pytest

from freeocc_ros.core.config import Config
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.poses import separation
from freeocc_ros.slam.alignment.depth_frame import DepthFrame
from freeocc_ros.slam.alignment.sparse import match
from freeocc_ros.slam.rigid import inverse, to_twist
from freeocc_ros.slam.stage import SlamStage
from scenes.interior import FLOOR, Palette, crate, slab, walls
from scenes.layouts import furnished_room
from scenes.paths import glide, walk
from scenes.scene import Scene

from .filming import covered, run, shoot, trusted_errors

ROOM = furnished_room()
QUICK = glide(ROOM.stops[:8], rate=30, speed=1.0, turn_rate=1.4)


def bare_corridor():
    scene, palette = Scene(), Palette(0, contrast=0)
    scene.add("floor", slab((-2, -1), (30, 1), FLOOR, palette.paint()))
    scene.add("walls", walls((-2, -1), (30, 1), palette))
    return scene


@pytest.fixture(scope="module")
def quick():
    return shoot(ROOM.scene, QUICK, imu=True)


def changed(frames, start, stop, change):
    return [change(frame) if start <= index < stop else frame for index, frame in enumerate(frames)]


def test_a_bare_corridor_is_not_tracked_and_not_fused():
    stage = SlamStage(Config())
    results = list(map(stage.process, shoot(bare_corridor(), walk([(0, 0), (15, 0)], rate=3))))
    assert {result.state for result in results} == {"unconstrained"}
    assert not any(result.keyframes or result.pose is not None for result in results)
    with pytest.raises(UserError, match="too plain"):
        stage.finish()


def test_tracking_stops_where_a_corridor_turns_bare():
    scene, path = bare_corridor(), walk([(0, 0), (5, 0)])
    scene.add("crate", crate(3.0, 0.5, (0.6, 0.6, 0.8), Palette(1).paint()))
    _, results = run(shoot(scene, path))
    assert (results[20].state, results[-2].state) == ("tracking", "unconstrained")
    assert trusted_errors(results, path).max() < 0.1
    assert not any(result.keyframes for result in results[-40:])


def test_the_covariance_grows_along_a_bare_corridor_and_covers_the_error():
    path = walk([(0, 0), (6, 0)], rate=5)
    last = run(shoot(bare_corridor(), path, odometry_drift=0.02))[1][-2]
    turn = last.pose[:3, :3]
    along, across, up = np.sqrt(np.diag(turn @ last.covariance[3:, 3:] @ turn.T))
    assert 0.5 * along < abs(last.pose[0, 3] - 6.0) < 2.0 * along
    assert max(across, up) < 0.5 * along


def test_the_covariance_covers_the_error_in_a_furnished_room(quick):
    _, results = run(quick)
    start = QUICK.poses[0] @ inverse(results[0].pose)
    errors = np.array([to_twist(inverse(pose) @ start @ r.pose) for r, pose in zip(results, QUICK.poses, strict=False)])
    sigmas = np.sqrt([np.diag(result.covariance) for result in results[1:-1]])
    assert (np.abs(errors[1:, 3:]) < 3.0 * sigmas[:, 3:]).mean() > 0.95
    assert sigmas[:, 3:].max() < 0.03


def test_in_the_dark_depth_carries_the_pose_or_there_is_none():
    path, random = ROOM.path(), np.random.default_rng(0)

    def dark(frame):
        grain = random.normal(2, 2, (*frame.depth.shape, 1))
        return replace(frame, colour=np.clip(frame.colour // 64 + grain, 0, 255).astype(np.uint8))

    errors = trusted_errors(run(changed(shoot(ROOM.scene, path), 15, 999, dark))[1], path)
    assert len(errors) > 40
    assert errors.max() < 0.1


def test_colour_carries_frames_that_have_no_depth(quick):
    frames = changed(quick, 40, 55, lambda frame: replace(frame, depth=0 * frame.depth))
    errors = trusted_errors(run([replace(frame, imu=None) for frame in frames])[1], QUICK)
    assert len(errors) == len(frames)
    assert errors.max() < 0.05


def test_corners_with_no_depth_give_the_turn_and_claim_no_distance(quick):
    first, second = (DepthFrame(replace(quick[index], depth=None)).features for index in (40, 44))
    guess, truth = np.eye(4), inverse(QUICK.poses[40]) @ QUICK.poses[44]
    guess[:3, 3] = 0.9 * truth[:3, 3]  # as the last speed would give it
    found = match(first, second, guess)
    assert separation(found.offset, truth)[1] < 0.15 * separation(np.eye(4), truth)[1]
    assert found.inliers == 0
    assert np.linalg.inv(found.information)[3:, 3:].trace() > 1.0


def test_the_imu_carries_the_pose_through_a_short_gap_only(quick):
    frames = changed(quick, 35, 53, covered)
    errors = trusted_errors(run(frames)[1], QUICK)
    assert len(errors) == len(frames)
    assert errors.max() < 0.05
    assert run([replace(frame, imu=None) for frame in frames])[1][40].state == "lost"
    results = run(changed(quick, 25, 999, covered))[1]
    assert results[-2].state == "lost"
    assert trusted_errors(results, QUICK).max() < 0.1
