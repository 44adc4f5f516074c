"""Depth of +inf, by which REP 117 means that nothing lies within the sensor's range."""

from dataclasses import replace

import numpy as np
import pytest

from freeocc_ros.core.config.loading import build_config
from freeocc_ros.occupancy.grid import State
from freeocc_ros.pipeline import Pipeline
from freeocc_ros.recordings.decoding.depth_units import DepthUnit
from scenes.film import film
from scenes.interior import FLOOR
from scenes.layouts import corridor_loop
from scenes.paths import aimed, timed
from scenes.shapes import Paint, box

from ..mapping_tools import CAMERA

RANGE = 3.0
LENGTHS = np.linalg.norm(CAMERA.unproject(np.ones((CAMERA.height, CAMERA.width))), axis=2)


def watch(pipeline, scene, xs, beyond=np.inf, radial=False, only=None):
    start = pipeline.tally.frames
    for index, frame in enumerate(film(scene, timed([aimed((x, 0, 0.6), 0.0, 0.0) for x in xs]), CAMERA)):
        seen = (frame.depth > 0) & (frame.depth * (LENGTHS if radial else 1) < (only or RANGE))
        depth = DepthUnit().metres(np.where(seen, frame.depth, np.float32(beyond)))
        pipeline.process(replace(frame, stamp=(start + index) / 10, depth=depth))


def board_at(x, **settings):
    scene = corridor_loop().scene
    scene.add("board", box((x, 0, FLOOR + 0.6), (0.04, 0.5, 0.6), Paint((40, 90, 200), 1, 1.0)))
    return scene, Pipeline(build_config({"semantics.enabled": False} | settings))


@pytest.mark.parametrize(("beyond", "clears"), [(np.inf, True), (np.nan, False), (0.0, False), (-np.inf, False)])
def test_only_infinity_clears_a_ghost(beyond, clears):
    scene, pipeline = board_at(2.02)
    place = scene.box("board")
    watch(pipeline, scene, [0.0] * 4, beyond)
    scene.remove("board")
    watch(pipeline, scene, [0.0] * 12, beyond)
    assert place.contains(pipeline.grid.occupied()["point"], 0.03).any() != clears
    assert (pipeline.grid.states([[2.02, 0.02, 0.62]])[0] == State.FREE) == clears


@pytest.mark.parametrize("radial", [False, True])
def test_nothing_is_claimed_beyond_the_sensors_own_range(radial):
    scene, pipeline = board_at(3.1)
    watch(pipeline, scene, [0.0] * 6, radial=radial)
    free = (pipeline.grid.free_cells() + 0.5) * 0.05 - (0, 0, 0.6)
    assert 2.6 < (np.linalg.norm(free, axis=1) if radial else free[:, 0]).max() < RANGE
    assert pipeline.grid.occupied()["point"][:, 0].max() < RANGE + 0.05


def test_an_obstacle_stays_when_the_robot_backs_out_of_its_range():
    scene, pipeline = board_at(2.82)
    watch(pipeline, scene, [0.0] * 4)
    before = scene.box("board").contains(pipeline.grid.occupied()["point"], 0.03).sum()
    watch(pipeline, scene, np.linspace(0, -0.7, 15))
    assert scene.box("board").contains(pipeline.grid.occupied()["point"], 0.03).sum() >= before > 80
    assert pipeline.slam.unposed == 0


def test_a_stated_range_clears_further_than_anything_has_been_seen():
    scene, pipeline = board_at(1.0, **{"input.sensor_range": 4.0})
    scene.remove("board")
    watch(pipeline, scene, [0.0] * 3, only=2.0)
    assert pipeline.grid.states([[3.52, 0.02, 0.62], [4.12, 0.02, 0.62]]).tolist() == [State.FREE, State.UNKNOWN]
