from dataclasses import replace

import numpy as np
import pytest

from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.config.robot import RobotConfig
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.poses import transform
from freeocc_ros.navigation.ground import ground_map
from freeocc_ros.occupancy.grid import State
from freeocc_ros.pipeline import Pipeline
from scenes.film import film
from scenes.interior import FLOOR
from scenes.layouts import corridor_loop
from scenes.paths import aimed, glide, timed, walk
from scenes.shapes import Paint, box

from .filming import CAMERA, run, shoot, worst_error

PLAIN, PATTERNED = Paint((60, 60, 60)), Paint((200, 90, 90), 5, 1.0, 0.1)
DECK = box((0.3, 0, 0.7), (0.7, 0.5, 0.04), PATTERNED)
BODIES = {
    "deck": DECK,
    "plain deck": box((0.3, 0, 0.7), (0.7, 0.5, 0.04), PLAIN),
    "arm": box((0.5, -0.15, 0.8), (1.0, 0.07, 0.07), PLAIN),
    "mast": box((0.45, 0.17, 0.8), (0.04, 0.04, 0.8), PLAIN),
}
MOUNT = aimed((0, 0, 1), 0.0, 0.3)


def riding(body, path, scene=None, **options):
    """The body is given in the base's frame."""
    scene = scene or corridor_loop().scene
    shots = film(scene, path, CAMERA, **{"noise": True} | options)
    for pose in path.poses:
        scene.add("body", replace(body, triangles=transform(pose @ np.linalg.inv(MOUNT), body.triangles)))
        yield replace(next(shots), mount=MOUNT)


def mapping(frames, **settings):
    pipeline = Pipeline(build_config({"semantics.enabled": False} | settings))
    pipeline.run(frames)
    return pipeline


def on_the_way(points):
    x, y, z = points.T
    return np.count_nonzero((x > -0.5) & (x < 3.0) & (np.abs(y) < 0.3) & (z > 0.1))


@pytest.mark.parametrize("name", BODIES)
def test_a_body_in_view_is_found_and_leaves_nothing_in_the_map(name):
    grid = mapping(riding(BODIES[name], walk([(0, 0), (1.2, 0)]))).grid
    assert on_the_way(grid.occupied()["point"]) == 0
    ground = ground_map(grid, RobotConfig())
    column, row = ground.pixels(np.mgrid[0:2.2:0.05, -0.22:0.25:0.05].reshape(2, -1).T).T
    assert State.OCCUPIED not in ground.cells[row, column]


@pytest.mark.parametrize("stops", [[(0, 0, 0), (-0.5, 0, 0)], [(0, 0, 0), (0, 0, 0.8)]], ids=["backing", "turning"])
def test_any_motion_shows_the_body(stops):
    pipeline = mapping(riding(BODIES["arm"], glide([aimed((2 * x + 3, y, 1), yaw, 0.3) for x, y, yaw in stops])))
    x, y, z = pipeline.grid.occupied()["point"].T
    assert not ((np.abs(y) < 0.55) & (z > 0.6) & (x < 5)).any()


def test_the_body_does_not_hold_the_tracker_back():
    path = walk([(0, 0), (3, 0)])
    stage, _ = run(riding(DECK, path, map_pose=False))
    assert worst_error(stage.trajectory().poses, path.poses) < 0.05


def test_a_footprint_masks_from_the_first_frame_and_clears_nothing():
    still, footprint = timed([MOUNT] * 3), [[-0.1, -0.25], [0.65, -0.25], [0.65, 0.25], [-0.1, 0.25]]
    assert on_the_way(mapping(riding(DECK, still)).grid.occupied()["point"]) > 20
    grid = mapping(riding(DECK, still), **{"robot.footprint": footprint}).grid
    assert on_the_way(grid.occupied()["point"]) == 0
    assert grid.states([[1.0, 0.0, 0.4], [0.5, 0.0, 0.76], [1.5, 0.0, 0.8]]).tolist() == [-1, -1, 0]


def test_what_the_body_hides_stays_in_the_map():
    scene = corridor_loop().scene
    scene.add("toy", box((3.0, 0, FLOOR + 0.1), (0.2, 0.2, 0.2), PLAIN))
    points = mapping(riding(DECK, walk([(0, 0), (2, 0)]), scene)).grid.occupied()["point"]
    assert scene.box("toy").contains(points, 0.03).sum() > 15


def test_a_thing_before_the_body_is_still_seen():
    scene, path = corridor_loop().scene, walk([(0, 0), (1, 0)])
    pipeline = mapping(riding(DECK, path, scene))
    scene.add("hand", box((1.35, 0, 0.78), (0.1, 0.1, 0.06), PLAIN))
    later = riding(DECK, timed([path.poses[-1]] * 4), scene)
    pipeline.run(replace(frame, stamp=frame.stamp + 4.0) for frame in later)
    assert scene.box("hand").contains(pipeline.grid.occupied()["point"], 0.02).any()


def test_a_wall_and_a_shelf_that_the_robot_drives_along_are_no_body():
    scene = corridor_loop().scene
    scene.add("shelf", box((3.0, 0.25, 0.7), (6.0, 0.3, 0.04), PLAIN))
    _, results = run(shoot(scene, walk([(0, 0), (2, 0)]), map_pose=True))
    assert all(one.moving is None and one.body is None for result in results for one in result.keyframes)


def test_what_stops_the_robot_while_its_wheels_slip_is_no_body():
    scene, path = corridor_loop().scene, walk([(0, 0), (1, 0)])
    scene.add("table", DECK)
    stuck = shoot(scene, timed([MOUNT] * len(path.poses)))
    _, results = run(replace(frame, map_pose=pose) for frame, pose in zip(stuck, path.poses, strict=True))
    assert all(one.body is None for result in results for one in result.keyframes)


@pytest.mark.parametrize("footprint", ["[[0, 0], [1, 1]]", "0.3, 0.2", "[[300, 200], [300, -200], [-300, 0]]"])
def test_a_bad_footprint_is_refused(footprint):
    with pytest.raises(UserError, match=r"robot\.footprint.*three corners"):
        build_config({"robot.footprint": footprint})
