"""The wrapper against the stand-in, in a room with exact truth."""

import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from freeocc_ros.cli.app import app
from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.poses import transform
from freeocc_ros.pipeline import Pipeline
from freeocc_ros.slam.stage import SlamStage
from freeocc_ros.storage.map_file import load_map
from scenes.bag import write_bag
from scenes.film import film
from scenes.interior import FLOOR
from scenes.layouts import furnished_room
from scenes.paths import aimed, timed
from scenes.sensor import d435i

ROOM = furnished_room()
EPOCH = 1.8e9  # single precision cannot tell these stamps apart


def shoot(poses):
    frames = film(ROOM.scene, timed(poses), d435i(160, 120))
    return [replace(frame, stamp=frame.stamp + EPOCH) for frame in frames]


@pytest.fixture(scope="module")
def truth():
    """Sideways across the room."""
    return shoot([aimed((-0.9, y, 1.0), 0.1 * y, 0.35) for y in np.linspace(-1.3, 1.2, 34)])


@pytest.fixture(scope="module")
def long_truth():
    """A turn and a bit, which takes more keyframes than the smallest buffer holds."""
    return shoot([aimed((0.7 * np.sin(yaw), -0.7 * np.cos(yaw), 1.0), yaw, 0.35) for yaw in np.arange(0, 7, 0.13)])


def config(**settings):
    dotted = {name.replace("__", "."): value for name, value in settings.items()}
    return build_config({"slam.poses": "droid", "semantics.enabled": False} | dotted)


def sensed(frames, depth=True, odometry=False):
    return [
        replace(f, map_pose=None, depth=f.depth if depth else None, odometry_pose=f.map_pose if odometry else None)
        for f in frames
    ]


def run(droid, truth, frames, live=False, **settings):
    droid.views = truth
    stage = SlamStage(config(**settings), background=live)
    return stage, [*map(stage.process, frames), stage.finish()]


def keyframes_of(results):
    return [keyframe for result in results for keyframe in result.keyframes]


def true_poses(truth, stamps):
    by_stamp = {frame.stamp: frame.map_pose for frame in truth}
    return np.array([by_stamp[stamp] for stamp in stamps])


def path_error(stage, truth, scale=1.0):
    """The worst entry of any pose, once the first poses are made to coincide."""
    path = stage.trajectory()
    poses, wanted = path.poses.copy(), true_poses(truth, path.stamps)
    poses[:, :3, 3] *= scale
    return np.abs(wanted[0] @ np.linalg.inv(poses[0]) @ poses - wanted).max()


def path_scale(stage, truth):
    path = stage.trajectory()
    true, own = (np.linalg.norm(p[-1, :3, 3] - p[0, :3, 3]) for p in (true_poses(truth, path.stamps), path.poses))
    return true / own


def depth_errors(keyframe, truth):
    true = ROOM.scene.render(keyframe.camera, true_poses(truth, [keyframe.stamp])[0]).depth
    return np.abs(keyframe.depth / true - 1)[keyframe.depth > 0]


def test_every_frame_after_the_warm_up_has_a_pose_in_a_level_map(droid, truth):
    stage, results = run(droid, truth, sensed(truth))
    states = [result.state for result in results]
    assert states == ["waiting"] * stage.unposed + ["tracking"] * (len(results) - stage.unposed)
    assert 7 <= stage.unposed <= 16
    assert path_error(stage, truth) < 1e-4
    np.testing.assert_allclose(stage.trajectory().poses[-1, 2, :3], truth[-1].map_pose[2, :3], atol=0.02)
    assert keyframes_of(results)[0].stamp == truth[0].stamp
    assert stage.memory().snapshots


def test_keyframes_wait_to_settle_and_the_final_adjustment_moves_the_map(droid, truth):
    droid.drift = 0.04
    stage, results = run(droid, truth, sensed(truth, odometry=True))
    fused = keyframes_of(results[:-1])
    heights = np.array([keyframe.viewpoint.pose[2, 3] for keyframe in fused]) - 1.0
    driven = np.array([keyframe.viewpoint.pose[1, 3] for keyframe in fused]) + 1.3
    assert len(fused) > 10
    np.testing.assert_allclose(heights, 0.04 * driven, atol=0.03)
    assert results[-2].pose[2, 3] > 1.15
    assert results[-1].keyframes[-1].stamp == truth[-1].stamp
    np.testing.assert_allclose(results[-1].correction.anchor_poses[:, 2, 3], 1.0, atol=0.015)
    np.testing.assert_allclose(stage.trajectory().poses[:, 2, 3], 1.0, atol=0.015)


def test_a_camera_at_rest_is_adjusted_and_its_last_views_are_fused(droid, long_truth):
    droid.drift, moving = 0.05, long_truth[:25]
    _, results = run(droid, moving, sensed(moving + [moving[-1]] * 66, odometry=True), live=True)
    assert results[30].pose[2, 3] > 1.05
    assert results[-2].pose[2, 3] == pytest.approx(1.0, abs=1e-3)
    assert moving[-1].stamp in {keyframe.stamp for keyframe in keyframes_of(results[:60])}


@pytest.mark.parametrize(("depth", "live"), [(True, False), (False, False), (False, True)])
def test_a_full_buffer_loses_no_frame(droid, long_truth, depth, live):
    stage, results = run(droid, long_truth, sensed(long_truth, depth), live, droid__buffer=32)
    assert droid.started > 1
    assert stage.unposed == 7
    assert path_error(stage, long_truth, path_scale(stage, long_truth)) < 1e-3
    assert sorted(keyframe.stamp for keyframe in keyframes_of(results)) == [frame.stamp for frame in long_truth]


def test_the_stand_in_does_die_of_a_full_buffer(droid, long_truth, monkeypatch):
    monkeypatch.setattr("freeocc_ros.slam.droid.session.Session.full", False)
    with pytest.raises(IndexError):
        run(droid, long_truth, sensed(long_truth), droid__buffer=32)


def test_monocular_depth_is_filtered_scaled_by_odometry_and_revised(droid, truth):
    droid.depth_error = 0.12
    stage, results = run(droid, truth, sensed(truth, depth=False, odometry=True))
    early = [keyframe for keyframe in keyframes_of(results[:-1]) if keyframe.viewpoint.scaled]
    final = {keyframe.stamp: keyframe for keyframe in keyframes_of(results)}
    np.testing.assert_allclose(stage.trajectory().poses, true_poses(truth, stage.trajectory().stamps), atol=0.03)
    assert len(early) > 4
    for keyframe in early:
        assert 0.08 < np.quantile(depth_errors(keyframe, truth), 0.9) < 0.2
        assert final[keyframe.stamp].id > keyframe.id
    for keyframe in final.values():
        assert keyframe.viewpoint.scaled
        assert (keyframe.depth > 0).mean() > 0.6
        shown = ROOM.scene.render(keyframe.camera, true_poses(truth, [keyframe.stamp])[0]).colour
        np.testing.assert_allclose(keyframe.colour.mean(axis=(0, 1)), shown.mean(axis=(0, 1)), atol=2)
        assert np.quantile(depth_errors(keyframe, truth), 0.995) < 0.05


@pytest.mark.parametrize("height", [0.0, 1.0 - FLOOR])
def test_a_monocular_map_is_unscaled_until_it_has_the_cameras_height(droid, truth, height):
    droid.views, pipeline = truth, Pipeline(config(robot__camera_height=height))
    pipeline.run(sensed(truth, depth=False))
    pipeline.finish()
    assert pipeline.gaussians.scaled == bool(height)
    assert (abs(path_scale(pipeline.slam, truth) - 1) < 0.03) == bool(height)
    if height:
        path = pipeline.slam.trajectory()
        points = transform(truth[-1].map_pose @ np.linalg.inv(path.poses[-1]), pipeline.grid.occupied()["point"])
        assert ROOM.scene.box("table").contains(points, 0.05).sum() > 100
        assert np.mean(points[:, 0] < 2.65) > 0.99


def test_a_monocular_camera_that_only_turns_marks_and_clears_nothing(droid):
    droid.views = shoot([aimed((0, 0, 1.0), yaw, 0.3) for yaw in np.arange(0, 2.4, 0.2)])
    pipeline = Pipeline(config())
    pipeline.run(sensed(droid.views, depth=False))
    pipeline.finish()
    assert pipeline.tally.fused == len(droid.views)
    assert len(pipeline.gaussians) == len(pipeline.grid.free_cells()) == 0


def test_tracking_goes_on_after_droid_diverges(droid, long_truth):
    droid.diverges_at = 15
    stage, results = run(droid, long_truth, sensed(long_truth[:22]))
    assert [result.state for result in results[14:17]] == ["tracking", "lost", "tracking"]
    assert path_error(stage, long_truth) < 1e-4


def test_the_map_outlives_a_final_adjustment_that_runs_out_of_memory(droid, truth, caplog):
    droid.runs_out_of_memory = True
    stage, results = run(droid, truth, sensed(truth))
    assert "Lower droid.buffer" in caplog.text
    assert results[-1].keyframes
    assert path_error(stage, truth) < 1e-4


def test_too_little_motion_and_a_new_lens_are_explained(droid, truth):
    with pytest.raises(UserError, match="once the camera has moved"):
        run(droid, truth, sensed(truth[:3]))
    with pytest.raises(UserError, match="calibration changed"):
        run(droid, truth, sensed([truth[0], replace(truth[1], camera=replace(truth[1].camera, fx=90.0))]))


def test_the_command_maps_a_bag_and_prints_only_its_json(clone, droid, truth, tmp_path):
    droid.views = truth
    write_bag(tmp_path / "bag", sensed(truth))
    options = ["--poses", "droid", "--no-semantics", "--json", "-p", f"droid.path:={clone}"]
    result = CliRunner().invoke(app, ["map", str(tmp_path / "bag"), "-o", str(tmp_path / "map"), *options])
    report = json.loads(result.stdout)
    assert report["gaussians"] > 1000
    assert len(load_map(tmp_path / "map").tracking.trajectory.stamps) == len(truth) - report["dropped"]
