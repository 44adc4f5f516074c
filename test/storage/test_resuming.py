"""A run that goes on from a saved map."""

from dataclasses import replace

import numpy as np
import pytest

from freeocc_ros.core.frames import MAIN, PoseCorrection
from freeocc_ros.core.poses import separation
from freeocc_ros.core.rotations import pose_from
from freeocc_ros.slam.graph import saving
from freeocc_ros.storage.map_file import load_map, save_map
from freeocc_ros.storage.saved_map import SavedMap
from scenes.layouts import furnished_room

from ..slam.filming import mapped, restamped, shoot

ROOM = furnished_room()
PATH = ROOM.path()


@pytest.fixture(scope="module")
def frames():
    return restamped(shoot(ROOM.scene, PATH)[:75])


@pytest.fixture(scope="module")
def in_two_parts(frames):
    """The larger, later part has displaced the first."""
    state = mapped(restamped(frames[:15] + frames[45:75])).finish()
    assert len(state.detached) == 1
    return state


def through_a_file(state, folder):
    save_map(folder / "a.map", state)
    return load_map(folder / "a.map")


def stray_share(state, true_from_map):
    """Of the occupied voxels, those that are far from every true surface."""
    points = SavedMap(state).grid.occupied()["point"] @ true_from_map[:3, :3].T + true_from_map[:3, 3]
    return 1.0 - np.any([ROOM.scene.box(name).contains(points, 0.1) for name in ROOM.scene.names], axis=0).mean()


@pytest.mark.parametrize(("backwards", "most_keyframes"), [(False, 1), (True, saving.MAX_KEYFRAMES)])
@pytest.mark.slow
def test_a_saved_part_joins_when_it_is_driven_through(
    frames, in_two_parts, tmp_path, monkeypatch, backwards, most_keyframes
):
    monkeypatch.setattr(saving, "MAX_KEYFRAMES", most_keyframes)
    monkeypatch.setattr(saving, "_FEWEST_OF_A_FRAGMENT", 4)
    idle = mapped([], through_a_file(in_two_parts, tmp_path)).finish()
    assert np.array_equal(idle.detached[0].submaps[0].anchor_pose, in_two_parts.detached[0].submaps[0].anchor_pose)
    again = restamped(frames[55:5:-1] if backwards else frames[5:55], start=100.0)
    state = through_a_file(mapped(again, through_a_file(idle, tmp_path)).finish(), tmp_path)
    assert not state.detached
    path = state.tracking.trajectory
    assert (path.stamps[0], len(path.stamps)) == (0.0, len(in_two_parts.tracking.stamps) + len(again))
    true_from_map = PATH.poses[74] @ np.linalg.inv(in_two_parts.tracking.trajectory.poses[-1])
    assert separation(true_from_map @ path.poses[0], PATH.poses[0])[0] < 0.05
    assert stray_share(state, true_from_map) < 0.01


def test_a_save_just_after_a_correction_is_one_state(frames, tmp_path):
    """The Gaussians have followed a correction of which the tracker's last report knows nothing."""
    pipeline = mapped(frames[:40])
    report = pipeline.finish().tracking
    motion, anchors = pose_from((0.5, -0.3, 0.0), (0.0, 0.0, 0.1, 1.0)), report.anchors
    pipeline.gaussians.correct(PoseCorrection(anchors.submaps, motion @ anchors.poses, anchors.fragments))
    saved = through_a_file(pipeline.gaussians.state(), tmp_path)
    assert saved.tracking.trajectory.poses == pytest.approx(motion @ report.trajectory.poses)
    state = mapped(restamped(frames[10:40], start=100.0), saved).finish()
    assert not state.detached
    assert stray_share(state, PATH.poses[0] @ np.linalg.inv(saved.tracking.trajectory.poses[0])) < 0.01


def test_poses_follow_their_own_submap_into_its_part_and_its_scale(in_two_parts):
    report = in_two_parts.tracking
    apart, motion = report.anchors.fragments != MAIN, np.diag([2.0, 2.0, 2.0, 1.0])
    poses = np.where(apart[:, None, None], motion @ report.anchors.poses, report.anchors.poses + 1e-4)
    joined = report.following(replace(report.anchors, poses=poses, fragments=0 * report.anchors.fragments), 0.01)
    for before, after in ((report.frames, joined.frames), (report.keyframes, joined.keyframes)):
        factors = np.where(before.fragments == MAIN, 1.0, 2.0)
        assert set(after.fragments) == {MAIN}
        assert after.poses[:, :3, :3] == pytest.approx(before.poses[:, :3, :3])
        assert after.poses[:, :3, 3] == pytest.approx(factors[:, None] * before.poses[:, :3, 3])
    depths = [[np.median(view.level().depth) for view in state.snapshots] for state in (report, joined)]
    assert depths[1] == pytest.approx(factors * depths[0], rel=0.01)
