import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import Trajectory
from freeocc_ros.evaluation.alignment import align
from freeocc_ros.evaluation.scores import score
from freeocc_ros.evaluation.truth import Truth
from freeocc_ros.storage.labels import Classes
from scenes.paths import aimed, timed


def row(start, stop, z=0):
    return np.array([(x, 0, z) for x in range(start, stop)])


def test_scores_by_counting():
    label = np.repeat([0, 2, 3, -1], [100, 60, 10, 30])
    truth = Truth(0.08, row(0, 200), label, row(0, 100, 1), Classes(["wall", "", "sofa", "cup"]), None)
    # Ten of the wall are missed, ten of the sofa are called wall, and five ghosts sofa. Unobserved cells don't count.
    occupied = np.vstack([row(10, 200), row(0, 5, 1), row(0, 999, 7)])
    given = np.repeat([0, 2, 3, 0, 2, 0], [100, 50, 10, 30, 5, 999])
    scores = score(truth, occupied, np.vstack([row(0, 4), row(20, 100, 1), row(0, 999, 8)]), given)
    assert scores.iou == pytest.approx(100 * 190 / 205)
    assert (scores.surface_recall, scores.false_free, scores.free_recall) == (95, 2, 80)
    wall, sofa = 100 * 90 / 110, 100 * 50 / 65
    assert [(c.name, c.voxels, c.iou) for c in scores.classes] == [("wall", 100, wall), ("sofa", 60, sofa)]
    assert (scores.miou, scores.miou_of_largest(1), scores.miou_of_best(1)) == ((wall + sofa) / 2, wall, wall)


def test_an_empty_map_scores_nothing():
    truth = Truth(0.08, row(0, 99), np.zeros(99, int), row(0, 9, 1), Classes(["wall"]), None)
    nothing = np.zeros((0, 3), int)
    assert score(truth, nothing, nothing).miou is None
    scores = score(truth, nothing, nothing, nothing[:, 0])
    assert (scores.iou, scores.miou) == (0, 0)


def seen_from_elsewhere(path, seed, scale):
    rng, motion = np.random.default_rng(seed), np.eye(4)
    motion[:3, :3], motion[:3, 3] = Rotation.from_rotvec(rng.normal(size=3)).as_matrix(), rng.normal(size=3)
    poses = np.linalg.inv(motion) @ path.poses
    poses[:, :3, 3] /= scale
    motion[:3, :3] *= scale
    return Trajectory(path.stamps[1:], poses[1:]), motion


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([1.0, 0.01, 7.0]), st.sampled_from([(1, 1, 1), (1, 1, 0), (1, 0, 0)]))
def test_alignment_finds_the_motion_also_of_flat_and_straight_paths(seed, scale, freedom):
    rng = np.random.default_rng(seed)
    truth = timed([aimed(rng.normal(size=3) * freedom, *rng.normal(size=2)) for _ in range(12)])
    estimate, motion = seen_from_elsewhere(truth, seed, scale)
    alignment = align(estimate, truth, with_scale=scale != 1.0)
    np.testing.assert_allclose(alignment.true_from_map, motion, atol=1e-6)
    assert (alignment.poses, alignment.scale, alignment.error) == pytest.approx((11, scale, 0), abs=1e-6)


def test_a_rigid_alignment_does_not_hide_a_wrong_scale():
    truth = timed([aimed((np.cos(yaw), np.sin(yaw), 0), yaw, 0) for yaw in np.linspace(0, 2 * np.pi, 9)])
    assert align(seen_from_elsewhere(truth, 0, 2.0)[0], truth, with_scale=False).error == pytest.approx(0.5)


def test_a_camera_that_only_turns_is_aligned_but_has_no_scale():
    truth = timed([aimed((1, 2, 1), yaw, 0.2) for yaw in range(5)])
    estimate, motion = seen_from_elsewhere(truth, 0, 1.0)
    np.testing.assert_allclose(align(estimate, truth, with_scale=False).true_from_map, motion, atol=1e-9)
    with pytest.raises(UserError, match="hardly moves"):
        align(estimate, truth, with_scale=True)
    with pytest.raises(UserError, match="No frame has both"):
        align(Trajectory(estimate.stamps + 60, estimate.poses), truth, with_scale=False)
