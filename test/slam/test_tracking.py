from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import Frame, Trajectory
from freeocc_ros.core.poses import separation
from freeocc_ros.core.rotations import pose_from
from freeocc_ros.slam.rigid import from_twist, to_twist
from scenes.film import film
from scenes.interior import FLOOR
from scenes.layouts import corridor_loop, furnished_room
from scenes.paths import aimed, glide, timed
from scenes.shapes import Paint, box

from .filming import CAMERA, restamped, run, shoot, worst_error

ROOM = furnished_room()
SWEEP = glide(ROOM.stops[:5])


def tilt_degrees(poses, true_poses):
    return np.degrees(np.arccos(np.minimum((poses[:, 2, :3] * true_poses[:, 2, :3]).sum(axis=1), 1))).max()


def rolled(path, angle):
    return Trajectory(path.stamps, path.poses @ from_twist(np.array([0, 0, angle, 0, 0, 0.0])))


def test_a_tilted_camera_is_tracked_into_a_level_map_the_same_way_every_time():
    path = rolled(SWEEP, 0.3)
    frames = shoot(ROOM.scene, path)
    stage, _ = run(frames)
    poses = stage.trajectory().poses
    assert stage.source == "track"
    assert worst_error(poses, path.poses) < 0.015
    assert tilt_degrees(poses, path.poses) < 1.0
    assert np.array_equal(run(frames)[0].trajectory().poses, poses)


def test_gravity_levels_a_camera_that_is_upside_down():
    path = rolled(glide(ROOM.stops[:2]), np.pi)
    assert tilt_degrees(run(shoot(ROOM.scene, path, imu=True))[0].trajectory().poses, path.poses) < 1.0


def test_the_map_is_levelled_when_the_floor_first_comes_into_view():
    path = glide([aimed((0, 0, 1), 0.2, -0.15), aimed((0, 0, 1), 0.2, 0.7)])
    stage, results = run(shoot(ROOM.scene, path))
    assert tilt_degrees(results[0].pose[None], path.poses[:1]) > 5.0
    assert tilt_degrees(stage.trajectory().poses, path.poses) < 1.5
    assert any(result.correction for result in results[:-1])


@pytest.mark.parametrize("imu", [False, True])
def test_fast_blurred_turns_at_ten_hertz(imu):
    path = glide(ROOM.stops[:7], speed=2.0, turn_rate=3.0)
    assert worst_error(run(shoot(ROOM.scene, path, shutter=0.02, imu=imu))[0].trajectory().poses, path.poses) < 0.03


def test_a_room_without_texture():
    frames = shoot(furnished_room(contrast=0).scene, SWEEP)
    assert worst_error(run(frames)[0].trajectory().poses, SWEEP.poses) < 0.05


def test_odometry_carries_the_camera_along_a_bare_wall():
    path = glide([aimed((x, 0, 1.2), np.pi / 2, 0.0) for x in (3, 5)])
    frames = shoot(corridor_loop(contrast=0).scene, path, odometry_drift=0.02)
    _, results = run(frames)
    assert separation(results[-2].pose, path.poses[-1])[0] < 0.1
    assert np.allclose(results[0].pose, frames[0].odometry_pose)


def test_a_passing_person_does_not_drag_the_camera():
    scene, path = furnished_room().scene, timed([aimed((-0.6, 0, 1), 0.0, 0.3)] * 30)
    scene.add("person", box((0.6, -1.2, FLOOR + 0.9), (0.3, 0.5, 1.8), Paint((90, 120, 200), 3, 1.0)))
    frames = []
    for frame in film(scene, path, CAMERA, noise=True, map_pose=False):
        frames.append(frame)
        scene.move("person", (0, 0.08, 0))
    assert worst_error(run(frames)[0].trajectory().poses, path.poses) < 0.02


def test_colour_is_not_trusted_while_exposure_settles_but_nothing_is_dropped():
    stage, results = run(shoot(ROOM.scene, SWEEP, exposure_ramp=1.0))
    keyframes = [keyframe for result in results for keyframe in result.keyframes]
    assert worst_error(stage.trajectory().poses, SWEEP.poses) < 0.03
    assert keyframes[0].stamp == SWEEP.stamps[0]
    assert not any(keyframe.colour_trusted for keyframe in keyframes if keyframe.stamp < SWEEP.stamps[8])
    assert all(keyframe.colour_trusted for keyframe in keyframes if keyframe.stamp > SWEEP.stamps[13])


def test_the_light_going_off_and_on_loses_nothing():
    frames = shoot(ROOM.scene, SWEEP)
    frames[12:18] = [replace(frame, colour=frame.colour // 64) for frame in frames[12:18]]
    assert worst_error(run(frames)[0].trajectory().poses, SWEEP.poses) < 0.05


def test_frames_without_a_reading_are_a_clear_error():
    with pytest.raises(UserError, match="too little depth"):
        run([Frame(0.0, CAMERA, np.zeros((240, 320, 3), np.uint8), np.zeros((240, 320), np.float32))])


@settings(derandomize=True, deadline=None, max_examples=12)
@given(st.integers(32, 200), st.integers(32, 150), st.sampled_from([0.0, 0.01, 3.0]))
def test_senseless_images_give_rigid_poses_or_none(width, height, roughness):
    random, camera = np.random.default_rng(width), CAMERA.resized(width, height)
    frames = [
        Frame(
            0.0,
            camera,
            random.integers(0, 256, (height, width, 3), np.uint8),
            (1 + roughness * random.random((height, width))).astype(np.float32),
        )
        for _ in range(5)
    ]
    for pose in run(restamped(frames, rate=2.0))[0].trajectory().poses:
        assert np.allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3))


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.floats(-1.7, 1.7), min_size=6, max_size=6))
def test_twists_round_trip(values):
    assert np.allclose(to_twist(from_twist(np.array(values))), values, atol=1e-6)


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_a_camera_on_its_side_or_its_head_gets_a_level_map_by_its_mount(quarters):
    roll = pose_from((0, 0, 0), (0, 0, np.sin(quarters * np.pi / 4), np.cos(quarters * np.pi / 4)))
    path = timed([aimed((-1.0 + 0.02 * step, 0, 1), 0.0, 0.5) @ roll for step in range(4)])
    mount = aimed((0, 0, 1), 0.0, 0.2) @ roll  # a little off, as the floor will show
    _, results = run(replace(frame, mount=mount) for frame in shoot(furnished_room().scene, path))
    assert results[-2].pose[2, :3] == pytest.approx(path.poses[-1][2, :3], abs=0.03)
