import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from freeocc_ros.cli.app import app
from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.errors import UserError
from freeocc_ros.navigation.goals import GoalFinder
from freeocc_ros.navigation.ground import ground_map
from freeocc_ros.occupancy.grid import State
from freeocc_ros.pipeline import Pipeline
from freeocc_ros.storage.exports import export_map
from freeocc_ros.storage.saved_map import SavedMap
from freeocc_ros.storage.summary import describe, summarise
from scenes.bag import write_bag
from scenes.interior import FLOOR
from scenes.messages import DEPTH
from scenes.paths import aimed


def alone(frames):
    return [replace(frame, depth=None, map_pose=None, odometry_pose=None) for frame in frames]


def freeocc(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture(scope="module")
def unscaled(walk, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unscaled")
    bag = write_bag(folder / "bag", alone(walk), without=[DEPTH])
    assert "--no-depth" in str(freeocc("map", bag, "-o", folder / "a.map", "--no-semantics").exception)
    run = freeocc("map", bag, "-o", folder / "a.map", "--no-semantics", "--no-depth", "--json")
    assert json.loads(run.stdout)["fused"] > 3
    return SavedMap.open(folder / "a.map")


def test_a_saved_map_says_that_it_is_unscaled(unscaled):
    summary = summarise(unscaled)
    assert summary.occupied > 500
    assert not summary.scaled
    assert "unscaled" in describe(summary)


def test_an_unscaled_map_gives_no_nav2_map_and_no_goals(unscaled, tmp_path):
    robot = unscaled.config.robot
    assert (ground_map(unscaled.query.grid, robot).cells == State.UNKNOWN).all()
    assert GoalFinder(unscaled.query.grid, robot).goal((2.0, 0.0, -0.5), (0.2, 0.2, 0.2)) is None
    with pytest.raises(UserError, match=r"unscaled.*camera_height"):
        export_map(unscaled, "nav2", tmp_path / "map.yaml")
    assert not list(tmp_path.iterdir())


def test_resuming_does_not_make_it_scaled(unscaled, walk, caplog):
    pipeline = Pipeline(build_config({"semantics.enabled": False}), unscaled.state)
    pipeline.run(alone(walk[::-1][:16]))
    pipeline.finish()
    assert pipeline.tally.fused
    assert not pipeline.grid.scaled
    assert "unscaled" in caplog.text


def test_what_was_fused_before_the_floor_was_seen_gets_its_metres_too(room, walk, shoot):
    high = [aimed((0.8, 0.04 * step - 1.2, 1.0), 0.0, -0.1) for step in range(20)]
    down = [aimed((0.8 - 0.05 * step, -0.4 - 0.02 * step, 1.0), 0.0, min(0.05 * step - 0.1, 0.6)) for step in range(32)]
    frames = shoot(room, high + down)
    config = build_config({"semantics.enabled": False, "robot.camera_height": 1.0 - FLOOR})
    pipeline = Pipeline(config)
    pipeline.run(alone(frames[:20]))
    assert len(pipeline.gaussians)
    assert not pipeline.grid.scaled
    pipeline.run(alone(frames[20:]))
    saved = SavedMap(pipeline.finish())
    assert saved.grid.scaled
    points = saved.grid.occupied()["point"]
    assert np.median(points[points[:, 2] > 0.2, 0]) == pytest.approx(2.5 - 0.8, abs=0.08)
    assert (ground_map(saved.grid, config.robot).cells == State.FREE).sum() > 50


@pytest.mark.slow
def test_a_table_that_was_taken_for_the_floor_gives_way_to_the_floor(room, shoot):
    over_table = [aimed((1.4, 0.01 * step + 0.6, 1.0), 0.0, 0.75) for step in range(20)]
    away = [aimed((1.4 - 0.02 * step, 0.8 - 0.012 * step, 1.0), 0.0, 0.75) for step in range(120)]
    frames = alone(shoot(room, over_table + away))
    pipeline = Pipeline(build_config({"semantics.enabled": False, "robot.camera_height": 1.0 - FLOOR}))

    def length_of_first_stretch():
        poses = pipeline.slam.trajectory().poses
        return np.linalg.norm(poses[19, :3, 3] - poses[0, :3, 3])

    pipeline.run(frames[:20])
    assert pipeline.grid.scaled
    assert length_of_first_stretch() > 2 * 19 * 0.01
    pipeline.run(frames[20:])
    assert length_of_first_stretch() == pytest.approx(19 * 0.01, rel=0.08)
