import numpy as np
import pytest

from freeocc_ros.core.config import Config
from freeocc_ros.core.poses import separation
from freeocc_ros.core.view_descriptors import most_varied
from freeocc_ros.slam.stage import SlamStage
from scenes.layouts import furnished_room

from .filming import covered, fused_poses, restamped, run, shoot, worst_error

ROOM = furnished_room()
PATH = ROOM.path()  # once round, in about a hundred frames


@pytest.fixture(scope="module")
def frames():
    return shoot(ROOM.scene, PATH)


def test_a_covered_camera_is_lost_fuses_nothing_and_recovers_on_a_known_view(frames):
    order = [*range(40), *range(8, 16)]
    stage, results = run(restamped(frames[:40] + [covered(frames[0])] * 5 + frames[8:16]))
    assert [result.state for result in results[39:46]] == ["tracking", *["lost"] * 5, "tracking"]
    assert not any(result.keyframes or result.pose is not None for result in results[40:45])
    assert stage.unposed == 5
    assert worst_error(stage.trajectory().poses, PATH.poses[order]) < 0.02


def test_an_unknown_view_starts_a_fragment_that_a_known_one_joins_to_the_map(frames):
    order = [*range(20), *range(50, len(frames))]
    stage, results = run(restamped([frames[index] for index in order]))
    states = [result.state for result in results]
    assert list(dict.fromkeys(states)) == ["tracking", "lost", "detached"]
    assert states[-1] == "tracking"
    for result in results:
        if result.state == "detached":
            assert result.pose is None
            assert all(keyframe.viewpoint.fragment != 0 for keyframe in result.keyframes)
    held = fused_poses(results)
    assert {fragment for _, fragment in held.values()} == {0}
    truth = PATH.poses[[order[round(stamp * 10)] for stamp in held]]
    assert worst_error(np.array([pose for pose, _ in held.values()]), truth) < 0.03
    assert len(stage.trajectory().stamps) == len(order) - states.count("lost")


def test_a_fragment_that_never_meets_the_map_stays_out_of_it(frames):
    stage, results = run(restamped(frames[:20] + frames[50:70]))
    assert results[-1].state == "detached"
    assert len(stage.trajectory().stamps) == 20
    assert len({fragment for _, fragment in fused_poses(results).values()}) == 2


def test_a_run_that_is_lost_at_its_start_still_ends_with_a_map(frames):
    stage, results = run(restamped(frames[:2] + frames[30:75]))
    assert results[-1].state == "tracking"
    assert fused_poses(results)[0.0][1] != 0
    assert worst_error(stage.trajectory().poses[-30:], PATH.poses[45:75]) < 0.02


def test_a_looping_bag_adds_no_places(frames):
    stage, _ = run(frames[:45])
    first_lap, places = stage.trajectory().poses, len(stage.memory().keyframes.poses)
    run(frames[:45] * 2, stage)
    assert len(stage.memory().keyframes.poses) <= places + 2
    assert worst_error(stage.trajectory().poses, np.tile(first_lap, (3, 1, 1))) < 0.02


@pytest.mark.parametrize("first_run_has_poses", [False, True])
def test_a_resumed_run_finds_itself_in_the_old_map_and_extends_it(frames, first_run_has_poses):
    old, _ = run(shoot(ROOM.scene, PATH, map_pose=True)[:40] if first_run_has_poses else frames[:40])
    memory = old.memory()
    stage, results = run(frames[60:15:-1], SlamStage(Config(), first_keyframe_id=50, memory=memory))
    assert (results[0].state, results[-1].state) == ("detached", "tracking")
    assert results[0].keyframes[0].id == 50
    old_from_true = old.trajectory().poses[0] @ np.linalg.inv(PATH.poses[0])
    for stamp, (pose, fragment) in fused_poses(results).items():
        assert fragment == 0
        assert separation(pose, old_from_true @ PATH.poses[np.searchsorted(PATH.stamps, stamp)])[0] < 0.04
    assert np.array_equal(stage.memory().keyframes.poses[: len(memory.keyframes.poses)], memory.keyframes.poses)
    assert len(stage.memory().keyframes.poses) > len(memory.keyframes.poses)


def test_resuming_with_nothing_to_recognise_never_claims_a_pose(frames):
    _, results = run(frames[:5], SlamStage(Config(), first_keyframe_id=7))
    assert {result.state for result in results} == {"detached"}


def test_thinning_keeps_the_views_that_differ():
    poses = PATH.poses[[0] * 20 + [30] + [60] * 20]
    assert {tuple(pose.ravel()) for pose in poses[most_varied(poses, 3)]} == {tuple(pose.ravel()) for pose in poses}
