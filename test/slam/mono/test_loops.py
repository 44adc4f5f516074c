import math

import numpy as np
import pytest

from freeocc_ros.slam.graph.pose_graph import Edge, PoseGraph, RelativePose
from freeocc_ros.slam.mono.revisits import Revisit
from freeocc_ros.slam.mono.scale_drift import MEASURED, UNTIED, spread_scale
from freeocc_ros.slam.rigid import from_twist, inverse
from scenes.layouts import corridor_loop, twin_rooms
from scenes.paths import aimed, glide, route

from .running import HEIGHT, alone, dark, fit_of, restamped, track

BRISK = {"speed": 0.9, "turn_rate": 1.0}


@pytest.fixture(scope="module")
def circuit(shoot):
    layout = corridor_loop(14.0)
    return shoot(layout.scene, layout.path(**BRISK).poses)


@pytest.fixture(scope="module")
def twins(shoot):
    """Into the first room, and from the same start along the corridor into the second."""
    scene = twin_rooms().scene
    ways = [(-1.5, 0), (0, 0), (0, 2.8)], [(-1.5, 0), (6, 0), (6, 2.8)]
    return [shoot(scene, glide(route(way), **BRISK).poses) for way in ways]


@pytest.fixture(scope="module")
def way_back(room, shoot):
    """From a corner that the walk never saw, to where the walk was."""
    stops = [((-0.2, -0.9, 1.0), -2.2, 0.6), ((-1.0, -0.5, 1.0), -1.2, 0.5), ((-0.6, 0.4, 1.0), 0.0, 0.4)]
    return shoot(room, glide([aimed(*stop) for stop in stops]).poses)


def end_error(poses, frames, scale):
    """Of the last pose, as seen from that of the first pass over the same spot."""
    truth = np.array([frame.map_pose for frame in frames])
    first = np.linalg.norm(truth[: len(truth) // 2, :3, 3] - truth[-1, :3, 3], axis=1).argmin()
    found, true = (inverse(path[first]) @ path[-1] for path in (poses, truth))
    return np.linalg.norm(scale * found[:3, 3] - true[:3, 3])


@pytest.mark.parametrize("odometry", [False, True])
def test_a_loop_is_closed(circuit, odometry):
    stage, _ = track(alone(circuit, odometry))
    fit = fit_of(stage, circuit)
    assert stage.loops >= 1
    assert (fit.poses, fit.error < 0.06) == (len(circuit), True)
    assert end_error(stage.trajectory().poses, circuit, fit.scale) < 0.015


@pytest.mark.parametrize("odometry", [False, True])
@pytest.mark.slow
def test_twin_rooms_are_no_loop(twins, odometry, caplog):
    caplog.set_level("INFO", "freeocc_ros.slam.mono.closure")
    frames = restamped(twins[0] + twins[0][::-1] + twins[1])
    fit = fit_of(track(alone(frames, odometry))[0], frames)
    assert (fit.poses, fit.error < 0.15) == (len(frames), True)
    assert all(record.args[0] < 0.3 for record in caplog.records if "Closed a loop" in record.msg)


@pytest.mark.slow
def test_a_fragment_is_not_joined_to_the_twin_of_its_room(twins):
    second = [frame for frame in twins[1] if frame.map_pose[0, 3] > 4.0]
    stage, results = track(alone(restamped(twins[0] + dark(second[:12]) + second)))
    assert {result.state for result in results[-len(second) :]} == {"detached"}
    assert stage.loops == 0


def test_a_later_run_is_joined_to_the_map_with_all_that_it_saw_before(walk, way_back):
    first, _ = track(alone(walk, odometry=True))
    stage, results = track(alone(way_back, odometry=True), first_keyframe_id=9, memory=first.memory())
    assert (results[0].state, results[-1].state, stage.loops) == ("detached", "tracking", 1)
    true_from_map = fit_of(first, walk).true_from_map
    found, truth = true_from_map @ stage.trajectory().poses, np.array([frame.map_pose for frame in way_back])
    assert found[:, :3, 3] == pytest.approx(truth[:, :3, 3], abs=0.04)


def test_a_fragment_of_another_scale_is_joined_with_its_scale(walk, way_back):
    frames = restamped(walk + dark(walk[:12]) + way_back)
    stage, results = track(alone(frames), HEIGHT)
    assert (results[-len(way_back)].state, results[-1].state, stage.loops) == ("detached", "tracking", 1)
    fit = fit_of(stage, frames)
    assert (fit.poses, fit.error < 0.01) == (len(walk) + len(way_back), True)


def square(sides):
    """Four sides of five steps each."""
    graph = PoseGraph()
    node = graph.add_root(np.eye(4))
    for side in sides:
        for step in range(5):
            twist = np.array([0.0, 0.0, math.pi / 2 * (step == 4), side / 5, 0.0, 0.0])
            node = graph.add(RelativePose(node, from_twist(twist)), np.eye(6))
    return graph


def test_a_scale_error_is_put_where_the_scale_was_lost():
    graph, free = square([2.0, 2.0, 1.0, 1.0]), np.arange(21) > 0
    loop = Revisit(Edge(0, 20, np.eye(4), np.eye(6)), 2.0, 100)
    drift = spread_scale(graph, free, dict.fromkeys([5, 10, 15], UNTIED), loop)
    assert drift.factors == pytest.approx([1.0] * 10 + [2.0] * 11, rel=0.1)
    assert drift.positions == pytest.approx(square([2.0] * 4).poses[:, :3, 3], abs=0.2)
    assert drift.surprise < 3.0
    assert spread_scale(graph, free, dict.fromkeys(range(21), MEASURED), loop).surprise > 10.0
