from dataclasses import replace

import numpy as np
import pytest

from scenes.film import film
from scenes.interior import FLOOR
from scenes.layouts import corridor_loop, furnished_room
from scenes.paths import aimed, glide, timed, walk
from scenes.shapes import Paint, box, cylinder

from .filming import CAMERA, mapped, run, shoot, trusted_errors

STILL = timed([aimed((-0.6, 0, 1), 0.0, 0.3)] * 50)


def with_person(scene, path, places, radius=0.25, **options):
    frames = film(scene, path, CAMERA, **{"noise": True, "map_pose": False} | options)
    for x, y in places:
        scene.add("person", cylinder((x, y, FLOOR + 0.85), radius, 1.7, Paint((90, 120, 200), 3, 1.0, 0.3)))
        yield next(frames)


def following(path, aside, contrast=1.0, **options):
    places = [(x + 1.2, aside) for x in path.poses[:, 0, 3]]
    return with_person(corridor_loop(contrast=contrast).scene, path, places, **options)


@pytest.mark.parametrize(
    ("metres", "options"),
    [
        (10, {"aside": 0.5, "radius": 0.35, "odometry_drift": 0.02}),
        (10, {"aside": 0.5}),
        (3, {"aside": 0.4, "contrast": 0.0}),
    ],
)
@pytest.mark.slow
def test_a_person_who_keeps_ahead_does_not_hold_the_camera_back(metres, options):
    path = walk([(0, 0), (metres, 0)])
    errors = trusted_errors(run(following(path, **options))[1], path)
    assert len(errors) == len(path.stamps)
    assert errors.max() < 0.1


@pytest.mark.parametrize(("gap", "odometry_drift"), [(0.4, 0.0), (0.2, 0.0), (0.4, None)])
def test_a_person_who_crosses_close_by_does_not_move_a_still_robot(gap, odometry_drift):
    places = [(-0.35 + gap, y) for y in np.linspace(-1.2, 1.25, 50)]
    frames = with_person(furnished_room().scene, STILL, places, odometry_drift=odometry_drift)
    errors = trusted_errors(run(frames)[1], STILL)
    assert len(errors) == 50
    assert errors.max() < 0.02


@pytest.mark.parametrize("map_pose", [False, True])
def test_a_person_is_an_obstacle_where_they_are_and_leaves_nothing_behind(map_pose):
    path = walk([(0, 0), (4, 0)])
    pipeline = mapped(following(path, 0.4, map_pose=map_pose, odometry_drift=0.0))

    def on_the_way():
        x, y, z = pipeline.grid.occupied()["point"].T
        return x[(np.abs(y - 0.4) < 0.3) & (z > 0.2) & (x < 6.0)]

    assert np.count_nonzero(np.abs(on_the_way() - 5.2) < 0.3) > 100
    pipeline.finish()
    assert np.count_nonzero(on_the_way() > 1.6) < 10  # at the start they stood still, which is no reason to doubt them


def test_a_thing_that_is_put_down_becomes_part_of_the_map():
    scene = furnished_room().scene
    frames = shoot(scene, timed(STILL.poses[:5]), map_pose=True)
    scene.add("crate", box((0.8, 0, FLOOR + 0.3), (0.4, 0.4, 0.6), Paint()))
    frames += [replace(one, stamp=one.stamp + 0.5) for one in shoot(scene, timed(STILL.poses[:10]), map_pose=True)]
    pipeline = mapped(frames)
    pipeline.finish()
    assert scene.box("crate").contains(pipeline.grid.occupied()["point"], 0.03).sum() > 80


def test_nothing_moves_in_a_still_room():
    room = furnished_room()
    _, results = run(shoot(room.scene, glide(room.stops[:6]), shutter=0.01))
    assert all(keyframe.moving is None for result in results for keyframe in result.keyframes)
