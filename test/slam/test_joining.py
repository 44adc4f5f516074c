"""Fragments that meet the map again, though little looks as it did."""

from dataclasses import replace

import numpy as np
import pytest

from freeocc_ros.core.config import Config
from freeocc_ros.core.poses import separation
from freeocc_ros.slam.stage import SlamStage
from scenes.interior import Palette, crate
from scenes.layouts import corridor_loop, furnished_room, twin_rooms
from scenes.paths import glide, route, walk

from .filming import covered, restamped, run, shoot, worst_error

ROOM = furnished_room()
PATH = ROOM.path()


def in_two_parts(first, second, rate, blind):
    """The number of frames of the second part that are in the map, and the map's worst error."""
    frames = restamped(first + [covered(first[0])] * blind + second, rate)
    stage, _ = run([replace(frame, map_pose=None) for frame in frames])
    kept = stage.trajectory()
    indices = np.rint(kept.stamps * rate).astype(int)
    error = worst_error(kept.poses, np.array([frames[index].map_pose for index in indices]))
    return np.count_nonzero(indices >= len(first) + blind), error


@pytest.mark.slow
def test_a_corridor_is_recognised_from_its_other_end():
    scene = corridor_loop(30).scene
    there, back = (shoot(scene, walk(ends, 4, 0.8), map_pose=True) for ends in ([(0, 0), (6, 0)], [(9, 0), (3, 0)]))
    joined, error = in_two_parts(there, back, rate=4, blind=20)
    assert joined == len(back)
    assert error < 0.08


def test_a_room_is_recognised_in_other_light_with_its_furniture_changed():
    scene = furnished_room().scene
    scene.move("table", (0, -0.9, 0))
    scene.remove("bin")
    scene.add("screen", crate(2.35, 1.0, (0.05, 0.8, 0.9), Palette(7).paint(0.1)))
    shade = np.linspace(0.15, 0.6, 320)[:, None]
    later = [
        replace(frame, colour=(255 * shade * (frame.colour / 255) ** 0.7).astype(np.uint8))
        for frame in shoot(scene, PATH, map_pose=True)[:60]
    ]
    joined, error = in_two_parts(shoot(ROOM.scene, PATH, map_pose=True)[:45], later[::-1], rate=10, blind=10)
    assert joined == len(later)
    assert error < 0.05


@pytest.mark.parametrize("contrast", [1.0, 0.0])
@pytest.mark.slow
def test_a_twin_room_that_is_entered_another_way_is_not_taken_for_the_first(contrast):
    scene = twin_rooms(contrast=contrast).scene
    first, second = (
        shoot(scene, glide(route(stops), 4, 0.8, 1.0), map_pose=True)
        for stops in ([(-2, 0), (0, 0), (0, 2.8), (0.5, 3)], [(8, 0), (6, 0), (6, 2.8), (6.5, 3)])
    )
    assert in_two_parts(first, second, rate=4, blind=40)[1] < 0.15


def test_of_parts_that_never_meet_the_larger_is_the_map():
    frames = shoot(ROOM.scene, PATH)
    stage, _ = run(restamped(frames[:15] + frames[45:75]))
    assert stage.trajectory().stamps[0] >= 1.5


@pytest.mark.parametrize("restarted_odometry", [False, True])
def test_odometry_bridges_a_restart_unless_it_has_restarted_too(restarted_odometry):
    path = walk([(0, 0), (8, 0)], 5, 0.8)
    frames = shoot(corridor_loop().scene, path, odometry_drift=0.02)
    old, _ = run(frames[:8])
    leap = np.eye(4)
    leap[1, 3] = 40.0 * restarted_odometry
    later = [replace(frame, odometry_pose=leap @ frame.odometry_pose) for frame in frames[45:]]
    _, results = run(later, SlamStage(Config(), 50, memory=old.memory(), fix=old.odometry_fix()))
    assert {result.state for result in results} == {"detached" if restarted_odometry else "tracking"}
    if not restarted_odometry:
        assert separation(results[-2].pose, path.poses[-1])[0] < 0.25
