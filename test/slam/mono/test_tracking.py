from dataclasses import replace

import cv2
import numpy as np
import pytest

from freeocc_ros.core.errors import UserError
from freeocc_ros.core.poses import separation
from freeocc_ros.core.rotations import pose_from
from scenes.paths import aimed

from .running import HEIGHT, alone, dark, fit_of, restamped, track


def test_a_lone_camera_is_tracked_and_levelled(walk):
    stage, _ = track(alone(walk))
    fit = fit_of(stage, walk)
    assert fit.poses == len(walk)
    assert fit.error < 0.01
    assert stage.trajectory().poses[-1, 2, :3] == pytest.approx(walk[-1].map_pose[2, :3], abs=0.02)


@pytest.mark.parametrize("odometry", [False, True])
def test_metres_come_from_the_camera_height_or_from_odometry(walk, odometry):
    fit = fit_of(track(alone(walk, odometry), {} if odometry else HEIGHT)[0], walk)
    assert fit.scale == pytest.approx(1.0, abs=0.04)
    assert fit.error < 0.01


def test_odometry_that_starts_late_gives_metres_too(walk):
    stage, _ = track(alone(walk[:4]) + alone(walk[4:], odometry=True))
    assert fit_of(stage, walk).scale == pytest.approx(1.0, abs=0.04)
    assert stage.trajectory().poses[-1, 2, :3] == pytest.approx(walk[-1].map_pose[2, :3], abs=0.02)


@pytest.mark.parametrize("settings", [{}, HEIGHT])
def test_the_floor_restores_the_scale_after_a_turn_on_the_spot(room, walk, shoot, settings):
    turn = [aimed((-0.6, 0.75, 1.0), -0.1 - 0.1 * step, 0.4) for step in range(15)]
    away = [aimed((-0.6 + 0.05 * step, 0.75, 1.0), -1.5, 0.4) for step in range(30)]
    poses = track(alone(restamped(walk + shoot(room, turn + away))), settings)[0].trajectory().poses
    assert separation(poses[-11], poses[-1])[0] == pytest.approx(separation(poses[10], poses[20])[0], rel=0.05)


def test_a_lost_camera_finds_itself_again(walk):
    frames = restamped(walk + dark(walk[:15]) + walk[5:10])
    stage, results = track(alone(frames))
    assert [result.state for result in results[len(walk) :]] == ["lost"] * 15 + ["tracking"] * 5
    assert fit_of(stage, frames).error < 0.01


def test_odometry_carries_it_through_the_dark_and_may_start_afresh(walk):
    frames = alone(walk[:12] + dark(walk[12:16]) + walk[16:], odometry=True)
    reset = pose_from((5.0, 3.0, 0.0), (0.0, 0.0, 0.6, 0.8))
    frames[24:] = [replace(frame, odometry_pose=reset @ frame.odometry_pose) for frame in frames[24:]]
    fit = fit_of(track(frames)[0], walk)
    assert fit.poses == len(walk)
    assert fit.error < 0.02


def test_a_later_run_is_detached_until_it_sees_the_map(room, walk, shoot):
    first, _ = track(alone(walk), HEIGHT)
    elsewhere = shoot(room, [aimed((0.5, 0.05 * step, 1.0), np.pi, 0.4) for step in range(5)])
    memory = first.memory()
    _, results = track(alone(restamped(elsewhere + walk[20:10:-1])), first_keyframe_id=9, memory=memory)
    assert {result.state for result in results[:5]} == {"detached"}
    assert np.less(separation(results[-1].pose, first.trajectory().poses[11]), (0.03, 0.02)).all()


def test_the_resolution_may_change(walk):
    frames = alone(walk)
    frames[15:] = [
        replace(f, camera=f.camera.resized(512, 288), colour=cv2.resize(f.colour, (512, 288))) for f in frames[15:]
    ]
    fit = fit_of(track(frames)[0], walk)
    assert (fit.poses, fit.error < 0.01) == (len(walk), True)


def test_darkness_is_an_error_that_names_texture(walk):
    with pytest.raises(UserError, match="too little texture"):
        track(alone(dark(walk)))
