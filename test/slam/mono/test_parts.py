import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freeocc_ros.core.poses import separation, transform
from freeocc_ros.slam.graph.pose_graph import Edge, PoseGraph, RelativePose, RelativePoses
from freeocc_ros.slam.mono.bundle import OBSERVATION, POINT, adjust
from freeocc_ros.slam.mono.floor import floor_below
from freeocc_ros.slam.rigid import from_twist, information, inverse

UP = np.array([0.0, -1.0, 0.0])
seeded = settings(max_examples=10, derandomize=True, deadline=None)


@seeded
@given(st.integers(0, 10_000))
def test_adjustment_finds_cameras_and_depths_despite_outliers(seed):
    rng = np.random.default_rng(seed)
    poses = np.array([from_twist(np.r_[rng.normal(0, 0.05, 3), 0.2 * i, rng.normal(0, 0.05, 2)]) for i in range(4)])
    points = np.zeros(120, POINT)
    points["host"], points["ray"] = rng.integers(4, size=120), rng.uniform(-0.4, 0.4, (120, 2))
    depths = rng.uniform(1.5, 4.0, 120)
    rows = []
    for index, (host, ray, _, _) in enumerate(points):
        for camera in set(range(4)) - {host}:
            seen = transform(inverse(poses[camera]) @ poses[host], np.r_[ray, 1.0] * depths[index])
            rows.append((index, camera, seen[:2] / seen[2]))
    observations = np.array(rows, OBSERVATION)
    observations["ray"][::20, 1] += 0.1
    points["inverse_depth"], points["weight"] = 0.4, 0.01
    guesses = np.array([poses[0], *(pose @ from_twist(rng.normal(0, 0.01, 6)) for pose in poses[1:])])
    ruler = Edge(0, 3, inverse(poses[0]) @ poses[3], information((0.005, 0.01)))

    found = adjust(guesses, np.arange(4) > 0, points, observations, 0.002, [ruler], steps=10)

    assert max(separation(a, b)[0] for a, b in zip(found.poses, poses, strict=True)) < 0.003
    assert np.median(np.abs(found.points["inverse_depth"] * depths - 1)) < 0.005
    assert (found.errors[::20] > 10).all()


def patch(rng, count, x, y, z):
    return rng.uniform(*np.transpose([x, y, z]), (count, 3)) + rng.normal(0, 0.005, (count, 3))


def walls(rng):
    return np.vstack([patch(rng, 200, (-2, 2), (-1, 1.2), (4, 4)), patch(rng, 200, (2, 2), (-1, 1.2), (1, 4))])


@seeded
@given(st.integers(0, 10_000))
def test_the_floor_is_found_beside_walls_and_under_a_table(seed):
    rng = np.random.default_rng(seed)
    tilt = from_twist(np.r_[rng.uniform(-0.15, 0.15, 3), 0, 0, 0])
    floor, table = patch(rng, 150, (-2, 2), (1.2, 1.2), (1, 4)), patch(rng, 200, (-1, 0), (0.5, 0.5), (1, 2))
    plane = floor_below(transform(tilt, np.vstack([floor, table, walls(rng)])), UP, math.radians(20))
    assert plane.lowest
    assert plane.distance == pytest.approx(1.2, abs=0.02)
    assert plane.normal == pytest.approx(tilt[:3, :3] @ UP, abs=0.01)


@seeded
@given(st.integers(0, 10_000))
def test_walls_and_a_table_are_no_floor(seed):
    rng = np.random.default_rng(seed)
    assert floor_below(walls(rng), UP, math.radians(50)) is None
    plane = floor_below(np.vstack([patch(rng, 400, (-1, 1), (0.5, 0.5), (1, 2)), walls(rng)]), UP, math.radians(20))
    assert plane is None or not plane.lowest


def test_rescaling_a_graph_scales_the_frames_that_hang_on_it():
    graph, step = PoseGraph(), from_twist(np.array([0.1, 0.2, 0.3, 1.0, 0.0, 0.5]))
    frames = RelativePoses(graph, 100)
    node = graph.add(RelativePose(graph.add_root(step), step), np.eye(6))
    frames.append(0.0, RelativePose(node, step))
    before = frames.poses()[0]
    graph.rescale(2.5)
    frames.append(1.0, RelativePose(node, step))
    assert frames.poses()[0] == pytest.approx(before * np.where(np.indices((4, 4))[1] - np.eye(4) == 3, 2.5, 1.0))
    assert frames.poses()[1] == pytest.approx(graph.poses[node] @ step)
