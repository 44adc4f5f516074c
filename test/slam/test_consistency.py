"""Inputs whose poses, depth and intrinsics do not belong together, and those that only seem so."""

import re
from dataclasses import replace

import numpy as np
import pytest

from freeocc_ros.core.config.input import InputConfig
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.poses import OPTICAL_IN
from freeocc_ros.core.rotations import pose_from, quaternion_from_matrix
from freeocc_ros.slam.consistency import check
from freeocc_ros.slam.rigid import from_twist
from scenes.layouts import corridor_loop, furnished_room
from scenes.motion import odometry
from scenes.paths import aimed, timed, walk

from .filming import CAMERA, run, shoot
from .test_moving_things import following, with_person

PATH = timed([aimed((-1.0 + 0.05 * n, 0.4 * np.sin(n / 6), 1), 0.13 * n, 0.3 + 0.1 * np.sin(n / 3)) for n in range(34)])
TILT = from_twist(np.array([0.6, 0, 0, 0, 0, 0]))


@pytest.fixture(scope="module")
def frames():
    return [replace(frame, depth_unit=0.001) for frame in shoot(furnished_room().scene, PATH, map_pose=True)]


def refusal(frames, tracked=None, live=False, **settings):
    consistency = check.ConsistencyCheck(InputConfig(**settings), live)
    try:
        for index, frame in enumerate(frames):
            consistency.observe(frame, None if tracked is None else tracked[index])
        consistency.finish()
    except UserError as error:
        return str(error)
    return ""


def reposed(change):
    return lambda frame: replace(frame, map_pose=change(frame.map_pose))


def in_unit(unit):
    return lambda frame: replace(frame, depth=frame.depth * np.float32(unit / 0.001), depth_unit=unit)


def stretched(pose, factor):
    return pose * np.where(np.arange(16).reshape(4, 4) % 4 == 3, [[factor]] * 3 + [[1]], 1)


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (in_unit(0.0002), "input.depth_unit to 0.001"),
        (in_unit(0.005), "input.depth_unit to 0.001"),
        (reposed(np.linalg.inv), "inverted: set input.invert_poses to true"),
        (reposed(lambda pose: pose @ OPTICAL_IN["body"].T), "input.camera_axes to body"),
        (reposed(lambda pose: np.linalg.inv(pose @ OPTICAL_IN["opengl"])), "to opengl and input.invert_poses to true"),
        (reposed(lambda pose: pose_from(pose[:3, 3], np.roll(quaternion_from_matrix(pose), 1))), "start with w"),
        (reposed(lambda pose: stretched(pose, 1000)), "Give them in metres"),
        (reposed(lambda pose: pose @ TILT), "turned by 3[2-6]°"),
        (reposed(lambda pose: pose @ pose), "--poses track"),
    ],
)
def test_a_usual_mistake_is_named(frames, mistake, advice):
    assert re.search(advice, refusal(map(mistake, frames)))


@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize("wrong", [{"fx": 150, "fy": 150, "cx": 80, "cy": 60}, {"fx": 450, "fy": 450}])
def test_wrong_intrinsics_are_refused_with_an_estimate_of_the_right_ones(frames, wrong, tracked):
    given = [
        replace(one, camera=replace(CAMERA, **wrong), map_pose=None if tracked else one.map_pose) for one in frames
    ]
    found = re.search(r"roughly (\d+), (\d+), (\d+), (\d+), .*input.camera_info", refusal(given, PATH.poses))
    assert list(map(int, found.groups())) == pytest.approx(CAMERA.intrinsics, abs=30)


def test_the_stage_refuses_even_a_short_input_unless_told_not_to(frames):
    wrong = list(map(reposed(np.linalg.inv), frames[:8]))
    with pytest.raises(UserError, match=r"input.invert_poses"):
        run(wrong)
    assert not refusal(wrong, check_consistency=False)


def test_a_robot_that_only_turns_at_first_is_still_checked_for_its_depth_unit():
    turns = [aimed((-1.5, 0, 1), 0.25 * n, 0.3) for n in range(-10, 1)]
    path = timed(turns + [aimed((-1.5 + 0.13 * n, 0, 1), 0.0, 0.3) for n in range(1, 16)])
    frames = shoot(furnished_room().scene, path, map_pose=True)
    assert "input.depth_unit to 0.001" in refusal(map(in_unit(0.0002), frames))


@pytest.mark.parametrize(
    "error",
    [
        lambda n, pose: pose,
        lambda n, pose: stretched(pose, 1.12),
        lambda n, pose: from_twist(np.array([0, 0, 0.8, 2, 1, 0]) * (n > 3)) @ pose,
        lambda n, pose: pose @ TILT if n < 10 else pose,
        lambda n, pose: np.eye(4) if n % 9 == 2 else pose,
        lambda n, pose: from_twist(np.random.default_rng(n).normal(0, 0.2, 6) * (n < 10)) @ pose,
        lambda n, pose: PATH.poses[0] if n < 10 else pose,
    ],
    ids=["true", "drift", "jump", "tilted at first", "zeros", "wild at first", "frozen at first"],
)
def test_poses_that_are_rough_or_briefly_wrong_pass(frames, error):
    assert not refusal(replace(frame, map_pose=error(n, frame.map_pose)) for n, frame in enumerate(frames))


def test_bad_odometry_passes(frames):
    drifting = [stretched(pose, 1.3) for pose in odometry(PATH, 0.2)]
    given = [replace(f, map_pose=None, odometry_pose=p) for f, p in zip(frames, drifting, strict=True)]
    assert not any(refusal(given[:count], live=live) for count, live in ((None, True), (9, False), (14, False)))


@pytest.mark.parametrize("contrast", [0.0, 1.0])
def test_people_who_lead_the_camera_or_fall_behind_pass(contrast):
    path = walk([(0, 0), (4, 0)], rate=3.0)
    assert not refusal(following(path, 0.1, contrast, map_pose=True, radius=0.4), live=True)
    slower = [(2.8 + 0.5 * x, 0.0) for x in path.poses[:, 0, 3]]
    assert not refusal(with_person(corridor_loop(contrast=contrast).scene, path, slower, 0.4, map_pose=True), live=True)


def test_a_running_robot_goes_on_once_its_poses_are_mended(frames):
    consistency, refused = check.ConsistencyCheck(InputConfig(), live=True), []
    for frame in [*map(reposed(np.linalg.inv), frames), *frames[::-1]]:
        try:
            consistency.observe(frame, None)
            refused.append(False)
        except UserError:
            refused.append(True)
    assert (refused[0], refused[10], refused[33], refused[-1]) == (False, True, True, False)


def test_a_good_input_is_left_alone_after_a_few_pairs(frames, monkeypatch):
    pairs, match_views = [], check.match_views
    monkeypatch.setattr(check, "match_views", lambda *views: pairs.append(views) or match_views(*views))
    assert not refusal(frames * 3)
    assert len(pairs) <= 16
