import threading
from dataclasses import replace

import numpy as np
import pytest

from freeocc_ros.core.config import Config
from freeocc_ros.core.poses import separation
from freeocc_ros.slam.graph import back_end
from freeocc_ros.slam.stage import SlamStage
from scenes.layouts import corridor_loop, twin_rooms

from .filming import covered, fused_poses, restamped, run, shoot, worst_error


@pytest.fixture(scope="module")
def drifting_loop():
    """A lap of 18 m, blind for a third of it, so that odometry's drift gets into the map."""
    layout = corridor_loop(18)
    path = layout.path(rate=4, speed=0.8, turn_rate=1.0)
    frames = shoot(layout.scene, path, odometry_drift=0.04)
    return path, [covered(frame) if 35 <= index < 70 else frame for index, frame in enumerate(frames)]


@pytest.fixture(scope="module")
def twins():
    layout = twin_rooms()
    path = layout.path(rate=4, speed=0.8, turn_rate=1.0)
    return path, shoot(layout.scene, path)


def end_error(results, path):
    held = fused_poses(results)
    return max(separation(held[stamp][0], path.poses[path.stamps == stamp][0])[0] for stamp in list(held)[-12:])


def test_a_loop_takes_out_the_drift_and_moves_the_submaps(drifting_loop):
    path, frames = drifting_loop
    stage, results = run(frames)
    assert separation(results[80].pose, path.poses[80])[0] > 0.2
    assert stage.loops >= 1
    assert separation(stage.trajectory().poses[80 - 35], path.poses[80])[0] < 0.06
    assert end_error(results, path) < 0.03


def test_tracking_goes_on_while_the_graph_is_optimised(drifting_loop, monkeypatch):
    path, frames = drifting_loop
    released, optimise = threading.Event(), back_end.optimise
    monkeypatch.setattr(back_end, "optimise", lambda *arguments: (released.wait(60), optimise(*arguments)))
    stage = SlamStage(Config(), background=True)
    results = [stage.process(frame) for frame in frames]
    assert results[-1].state == "tracking"
    assert not any(result.correction for result in results)
    released.set()
    assert end_error([*results, stage.finish()], path) < 0.05


def test_two_rooms_that_look_alike_stay_two(twins):
    path, frames = twins
    assert worst_error(run(frames)[0].trajectory().poses, path.poses) < 0.05


@pytest.mark.slow
def test_a_camera_lost_in_the_corridor_does_not_take_the_second_room_for_the_first(twins):
    path, frames = twins
    x = path.poses[:, 0, 3]
    before, after = int(np.argmax(x > 2.0)), int(np.argmax(x > 4.5))
    blind = [replace(covered(frames[0]))] * 60  # long enough to have got anywhere
    stage, results = run(restamped(frames[:before] + blind + frames[after:], rate=4))
    assert results[-1].state in ("detached", "tracking")
    kept = stage.trajectory()
    indices = np.rint(kept.stamps * 4).astype(int)
    indices[indices >= before] += after - before - len(blind)
    assert worst_error(kept.poses, path.poses[indices]) < 0.1
