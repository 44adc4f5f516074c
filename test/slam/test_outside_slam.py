import numpy as np
import pytest

from freeocc_ros.core.config import Config
from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.frames import Frame, Trajectory
from freeocc_ros.slam.graph.pose_graph import PoseGraph, RelativePose, RelativePoses
from freeocc_ros.slam.rigid import from_twist, to_twist
from freeocc_ros.slam.stage import SlamStage
from scenes.paths import walk
from scenes.sensor import d435i

from .filming import fused_poses, run

PATH = walk([(0, 0), (12, 0), (12, 8), (0, 8), (0, 0), (3, 0)], rate=5.0)
CLOSING = len(PATH.stamps) - 30
CAMERA = d435i(16, 12)
IMAGES = np.full((12, 16, 3), 128, np.uint8), np.ones((12, 16), np.float32)


def veering_odometry():
    poses = [PATH.poses[0]]
    for step in np.linalg.inv(PATH.poses[:-1]) @ PATH.poses[1:]:
        pose = poses[-1] @ step
        pose[:3, :3] = from_twist(np.array([0, 0, 0.003 * np.linalg.norm(step[:3, 3]), 0, 0, 0]))[:3, :3] @ pose[:3, :3]
        poses.append(pose)
    return np.array(poses)


ODOMETRY = veering_odometry()
CLOSED = PATH.poses[CLOSING] @ np.linalg.inv(ODOMETRY[CLOSING])


def frames(map_from_odom, odometry=ODOMETRY):
    return [
        Frame(stamp, CAMERA, *IMAGES, map_from_odom(index) @ pose, pose)
        for index, (stamp, pose) in enumerate(zip(PATH.stamps, odometry, strict=True))
    ]


def jump(to=CLOSED, at=CLOSING, over=1):
    return lambda index: from_twist(to_twist(to) * np.clip((index - at + 1) / over, 0, 1))


def errors(poses, truth=PATH.poses):
    return np.linalg.norm(poses[:, :3, 3] - truth[:, :3, 3], axis=1)


@pytest.mark.parametrize("over", [1, 5])
def test_a_jump_is_spread_over_the_loop(over):
    stage, results = run(frames(jump(over=over)))
    assert errors(ODOMETRY).max() > 0.7
    assert errors(stage.trajectory().poses).max() < 0.15
    assert sum(result.correction is not None for result in results) == stage.loops == 1
    held = fused_poses(results)
    truth = PATH.poses[np.searchsorted(PATH.stamps, list(held))]
    assert errors(np.array([pose for pose, _ in held.values()]), truth).max() < 0.15


@pytest.mark.parametrize("delay", [-3, 4])
def test_a_corrected_path_is_followed_whether_it_comes_before_or_after_the_jump(delay):
    stage, given, known = SlamStage(Config()), frames(jump()), CLOSING + delay
    for frame in given[:known]:
        stage.process(frame)
    stage.follow_path(Trajectory(PATH.stamps[:known:7], PATH.poses[:known:7]))
    assert stage.process(given[known]).correction
    run(given[known + 1 :], stage)
    assert errors(stage.trajectory().poses)[:CLOSING].max() < 0.02
    assert errors(stage.trajectory().poses).max() < 0.06


@pytest.mark.parametrize("stamps", [np.zeros(len(PATH.stamps)), PATH.stamps])
def test_a_path_with_no_news_or_no_stamps_moves_nothing(stamps):
    stage, _ = run(frames(lambda index: np.eye(4)))
    stage.follow_path(Trajectory(stamps, ODOMETRY if stamps.any() else PATH.poses))
    assert stage.finish().correction is None


def test_jitter_causes_no_corrections():
    random = np.random.default_rng(0)
    shaken = [pose @ from_twist(random.normal(0, [0.002] * 3 + [0.008] * 3)) @ np.linalg.inv(pose) for pose in ODOMETRY]
    given = frames(shaken.__getitem__)
    stage, results = run(given)
    assert not any(result.correction for result in results)
    assert np.allclose(stage.trajectory().poses, [frame.map_pose for frame in given])


def test_being_told_where_it_is_moves_the_whole_map():
    elsewhere = from_twist(np.array([0, 0, 2.0, 30, -20, 0]))
    stage, _ = run(frames(jump(elsewhere, at=20)))
    assert np.allclose(stage.trajectory().poses, elsewhere @ ODOMETRY)


def test_odometry_that_starts_afresh_moves_nothing():
    odometry = PATH.poses.copy()
    odometry[200:] = np.linalg.inv(PATH.poses[200]) @ odometry[200:]
    stage, results = run(frames(lambda index: PATH.poses[200] if index >= 200 else np.eye(4), odometry))
    assert not any(result.correction for result in results)
    assert np.allclose(stage.trajectory().poses, PATH.poses)


def test_odometry_alone_serves_when_external_poses_are_asked_for():
    given = [Frame(frame.stamp, CAMERA, *IMAGES, None, frame.odometry_pose) for frame in frames(jump())]
    assert np.allclose(run(given, SlamStage(build_config({"slam.poses": "external"})))[0].trajectory().poses, ODOMETRY)


def test_submaps_stop_growing_when_laps_repeat():
    stage, counts, submaps = SlamStage(Config()), [], set()
    for _ in range(6):
        _, results = run(frames(lambda index: np.eye(4), PATH.poses), stage)
        submaps |= {keyframe.viewpoint.submap for result in results for keyframe in result.keyframes}
        counts.append(len(submaps))
    assert counts[-1] == counts[-2] <= 4 * counts[0]


def test_a_long_path_is_thinned_from_its_old_end():
    graph = PoseGraph()
    graph.add_root(np.eye(4))
    table = RelativePoses(graph, limit=64)
    for stamp in range(1000):
        table.append(stamp, RelativePose(0, np.eye(4)))
    assert len(table) <= 64
    assert (table.labels()[0], *table.labels()[-20:]) == (0, *range(980, 1000))
