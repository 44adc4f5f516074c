"""Free space is a claim that later views can take back."""

import numpy as np
import pytest

from freeocc_ros.core.config.robot import RobotConfig
from freeocc_ros.core.frames import Viewpoint
from freeocc_ros.navigation.goals import GoalFinder
from freeocc_ros.navigation.ground import ground_map
from freeocc_ros.occupancy.grid import State
from scenes.interior import FLOOR, crate, table
from scenes.paths import aimed, look_at
from scenes.sensor import noisy_depth
from scenes.shapes import Paint, cylinder

from ..mapping_tools import Mapper
from .test_free_space import PAINT, ROBOT, along, hall, saved, slow, under

PATTERN = Paint((160, 90, 60), 3, cell=0.1)


@pytest.fixture(scope="module")
def empty():
    """The hall, seen on a drive through it."""
    return Mapper(noise=True).look(hall(), *along(-2.5, 3.0, step=0.25)).gaussians.state()


def inside(mapper, low, high):
    points = np.stack(np.meshgrid(*map(np.arange, low, high, [0.05] * 3)), axis=-1)
    return mapper.grid.states(points.reshape(-1, 3))


def misread(mapper, scene, poses, name, factor):
    for pose in poses:
        view = scene.render(mapper.camera, pose)
        depth = view.depth * np.where(view.ids == scene.names.index(name), factor, 1).astype(np.float32)
        mapper.fuse(view.colour, noisy_depth(depth, mapper.rng), Viewpoint(pose, 0, np.eye(4)))


@pytest.mark.parametrize("y", [slow(0.0), 0.6])
@pytest.mark.parametrize("turning", [False, True])
def test_the_inside_of_a_cabinet_that_is_put_on_mapped_floor_is_not_free(empty, y, turning):
    mapper, scene = Mapper(state=empty, noise=True), hall(cabinet=crate(2.6, y, (1.2, 1.2, 1.2), PATTERN))
    assert (under(saved(mapper), (2.0, y - 0.6), (3.2, y + 0.6)) == State.FREE).mean() > 0.9
    turn = [aimed((-0.5, 0.0, 1.0), yaw, 0.3) for yaw in np.arange(-0.8, 0.0, 0.09)]
    mapper.look(scene, *turn * turning, *along(-0.5, 0.0))
    assert not (under(saved(mapper), (2.02, y - 0.58), (3.18, y + 0.58)) == State.FREE).any()
    assert not (inside(mapper, (2.08, y - 0.52, FLOOR + 0.08), (3.15, y + 0.55, FLOOR + 1.0)) == State.FREE).any()
    finder = GoalFinder(mapper.grid, ROBOT)
    goals = [finder.goal((x, y + side, 0.5), (0.2, 0.2, 0.2)) for x in (1.9, 2.6, 3.3) for side in (-0.7, 0.0, 0.7)]
    assert all(max(abs(goal[0] - 2.6), abs(goal[1] - y)) > 0.6 for goal in goals if goal)


def test_a_shadow_ends_at_the_next_wall_and_a_small_thing_casts_a_short_one(empty):
    mapper = Mapper(state=empty, noise=True).look(hall(box=crate(1.5, 0.0, (0.2, 0.2, 1.3), PATTERN)), *along(0.0, 0.2))
    ground = saved(mapper)
    assert (under(ground, (1.65, -0.05), (1.8, 0.05)) != State.FREE).all()
    assert (under(ground, (2.4, -0.3), (4.0, 0.3)) == State.FREE).all()


@pytest.mark.parametrize("y", [slow(0.0), 0.7])
def test_floor_that_gave_depth_and_now_gives_none_is_unknown(empty, y):
    mapper, scene = Mapper(state=empty, noise=True), hall(black=crate(2.5, y, (0.5, 0.5, 0.4), Paint((8, 8, 8))))
    misread(mapper, hall(black=crate(-2.5, 2.0, (0.1, 0.1, 0.1), PAINT)), along(-0.6, -0.5), "black", 0.0)
    misread(mapper, scene, along(-0.5, 0.5), "black", 0.0)
    assert not (under(saved(mapper), (2.26, y - 0.24), (2.74, y + 0.24)) == State.FREE).any()
    assert (under(saved(mapper), (1.0, -0.8), (3.0, -0.5)) == State.FREE).mean() > 0.9
    mapper.look(hall(), *along(-1.5, 0.5, step=0.25))
    assert (under(saved(mapper), (2.26, y - 0.24), (2.74, y + 0.24)) == State.FREE).all()


def test_pixels_that_never_give_depth_withdraw_nothing(empty):
    mapper, scene = Mapper(state=empty), hall()
    for pose in along(-0.5, 0.0):
        view = scene.render(mapper.camera, pose)
        view.depth[180:, 100:220] = 0.0  # a deck that is too near
        mapper.fuse(view.colour, view.depth, Viewpoint(pose, 0, np.eye(4)))
    assert (under(saved(mapper), (1.0, -0.3), (2.5, 0.3)) == State.FREE).all()


def test_a_well_mapped_crate_is_never_free_on_the_word_of_one_viewpoint():
    scene, face = hall(crate=crate(2.32, 0.0, (0.6, 0.6, 0.6), PATTERN)), ((2.03, -0.27, 0.12), (2.04, 0.3, 0.55))
    mapper = Mapper(noise=True).look(scene, *along(-1.0, 0.5))
    for _ in range(10):
        misread(mapper, scene, [aimed((0.5, 0.0, 1.0), 0.0, 0.3)], "crate", 1.6)
        assert not (inside(mapper, *face) == State.FREE).any()
    assert not (under(saved(mapper), (2.03, -0.29), (2.61, 0.29)) == State.FREE).any()
    assert not (inside(mapper, (2.1, -0.22, 0.1), (2.55, 0.25, 0.5)) == State.FREE).any()


def test_a_crate_in_the_floors_own_colour_is_cleared_from_a_second_viewpoint():
    plain, face = Paint((200, 200, 200), contrast=0), ((2.03, -0.27, 0.2), (2.04, 0.3, 0.55))
    mapper = Mapper(noise=True).look(hall(crate=crate(2.32, 0.0, (0.6, 0.6, 0.6), plain)), *along(0.0, 0.5))
    mapper.look(hall(), *[aimed((0.5, 0.0, 1.0), 0.0, 0.3)] * 5)
    assert not (inside(mapper, *face) == State.OCCUPIED).any()
    assert (inside(mapper.look(hall(), *along(0.3, 0.0)), *face) == State.FREE).all()


@pytest.mark.parametrize("masked", [False, slow(True)])
def test_a_person_who_walks_beside_the_robot_leaves_nothing_where_it_has_looked_since(masked):
    mapper = Mapper(noise=True)
    for x in np.arange(-2.5, 2.0, 0.15):
        scene = hall(person=cylinder((x + 1.5, 0.6, FLOOR + 0.85), 0.2, 1.7, PATTERN))
        mapper.look(scene, aimed((x, 0.0, 1.0), 0.0, 0.3), moving="person" if masked else None)
    mapper.look(hall(), *[look_at((x, -0.3, 1.0), (x - 3.0, 0.6, 0.1)) for x in np.arange(5.5, 0.0, -0.2)])
    assert not (under(saved(mapper), (-0.8, 0.4), (3.5, 0.8)) == State.OCCUPIED).any()


def test_a_new_table_that_is_seen_edge_on_is_not_free_inside_its_rim():
    scene = hall(table=table(2.0, 0.0, (0.8, 1.0, 0.72), PAINT))
    circle = [look_at((2 + 2.2 * np.cos(t), 2.2 * np.sin(t), 0.68), (2, 0, 0.68)) for t in np.arange(0, 6.2, 0.4)]
    mapper = Mapper(noise=True).look(hall(), *circle).look(scene, *circle)
    ground = ground_map(mapper.grid, RobotConfig(height=0.8))
    assert not (under(ground, (1.62, -0.48), (2.38, 0.48)) == State.FREE).any()
