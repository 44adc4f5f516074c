"""The 2D grid, the goals on it and the building graph."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from freeocc_ros.core.config.robot import RobotConfig
from freeocc_ros.core.poses import transform
from freeocc_ros.navigation.building import building_graph
from freeocc_ros.navigation.goals import GoalFinder
from freeocc_ros.navigation.ground import GroundMapper, ground_map
from freeocc_ros.occupancy.grid import State, VoxelGrid
from scenes.interior import FLOOR, Palette, slab, wall
from scenes.layouts import furnished_room, stair_room, twin_rooms
from scenes.paths import aimed, look_at
from scenes.scene import Scene
from scenes.shapes import Paint, block

from ..mapping_tools import Mapper

ROBOT = RobotConfig()
PAINT = Paint((200, 200, 200), 1, 1.0)


def states_over(ground, low, high, motion=None):
    points = np.stack(np.meshgrid(*(np.arange(a, b, 0.03) for a, b in zip(low, high, strict=True)), [FLOOR]), -1)
    column, row = ground.pixels(points if motion is None else transform(motion, points)).reshape(-1, 2).T
    return ground.cells[row, column]


def look_round(x, y, z=1.0):
    return [aimed((x, y, z), yaw, pitch) for yaw in np.linspace(0, 2 * np.pi, 9)[1:] for pitch in (0.1, 0.7, 1.3)]


@pytest.fixture(scope="module")
def room():
    layout = furnished_room()
    return layout.scene, Mapper(noise=True).look(layout.scene, *layout.path(rate=4).poses, *look_round(0, 0)).grid


def test_the_floor_is_free_and_no_furniture_is(room):
    scene, grid = room
    ground = ground_map(grid, ROBOT)
    assert ground.floor == pytest.approx(FLOOR, abs=0.015)
    assert (states_over(ground, (-1.2, -0.8), (1.0, 1.0)) == State.FREE).mean() > 0.97
    for name in ("table", "sofa", "cabinet"):
        centre, half = scene.box(name).centre[:2], scene.box(name).size[:2] / 2 - 0.03
        assert not (states_over(ground, centre - half, centre + half) == State.FREE).any(), name


def test_a_robot_lower_than_the_table_may_pass_under_it(room):
    assert (states_over(ground_map(room[1], RobotConfig(height=0.4)), (1.4, 0.3), (1.6, 0.7)) == State.FREE).all()


def test_a_stair_going_down_is_never_free():
    stairs = stair_room()
    mapper = Mapper(noise=True).look(stairs.scene, *stairs.path(rate=4).poses)
    ground = ground_map(mapper.grid, RobotConfig(height=0.3))  # the camera looks down too steeply to see more
    assert (states_over(ground, (0.5, -1.0), (1.9, 1.0)) == State.FREE).mean() > 0.97
    assert not (states_over(ground, (2.001, -1.4), (4.9, 1.4)) == State.FREE).any()
    assert (states_over(ground, (2.15, -1.0), (3.0, 1.0)) == State.OCCUPIED).mean() > 0.97


def test_a_tilted_floor_is_followed():
    layout, tilt = furnished_room(), np.eye(4)
    tilt[:3, :3] = Rotation.from_euler("y", 4, degrees=True).as_matrix()
    ground = ground_map(Mapper().look(layout.scene, *look_round(0, 0), *layout.stops, error=tilt).grid, ROBOT)
    assert (states_over(ground, (-2.2, -0.5), (1.0, 0.5), tilt) == State.FREE).mean() > 0.97


def test_with_no_floor_in_view_nothing_is_free_and_there_is_no_goal():
    scene = furnished_room().scene
    grid = Mapper().look(scene, look_at((-1.2, 0.5, 1.3), (-1.2, 2.0, 1.6))).grid
    ground = ground_map(grid, ROBOT)
    assert ground.floor is None
    assert set(np.unique(ground.cells)) == {State.UNKNOWN, State.OCCUPIED}
    assert GoalFinder(grid, ROBOT).goal(scene.box("cabinet").centre, scene.box("cabinet").size) is None


def test_an_empty_map_is_unknown():
    assert ground_map(VoxelGrid(0.05), ROBOT).cells.tolist() == [[State.UNKNOWN]]


def test_following_the_changes_gives_the_same_grid():
    layout, mapper = twin_rooms(), Mapper()
    follower = GroundMapper(mapper.grid, ROBOT)
    for pose in layout.path(rate=1).poses:
        mapper.look(layout.scene, pose)
        followed = follower.current()
    afresh = ground_map(mapper.grid, ROBOT)
    assert (followed.origin, followed.cells.shape) == (afresh.origin, afresh.cells.shape)
    assert (followed.cells != afresh.cells).mean() < 0.001


@pytest.mark.parametrize("name", ["red cup", "sofa", "cabinet", "bin"])
def test_a_goal_faces_its_object_with_room_for_the_robot(room, name):
    scene, grid = room
    target = scene.box(name)
    x, y, yaw = GoalFinder(grid, ROBOT).goal(target.centre, target.size)
    assert yaw == pytest.approx(np.arctan2(target.centre[1] - y, target.centre[0] - x))

    def gap(thing):
        return np.hypot(*np.maximum(np.abs(thing.centre[:2] - (x, y)) - thing.size[:2] / 2, 0))

    assert gap(target) < 1.2
    assert min(gap(scene.box(other)) for other in ("table", "chair", "sofa", "cabinet", "bin")) > ROBOT.radius


def test_no_goal_lies_beyond_a_barrier_or_behind_a_wall():
    scene = furnished_room().scene
    scene.add("fence", block((-0.55, -2, FLOOR), (-0.5, 2, 0.3), PAINT))
    finder = GoalFinder(Mapper().look(scene, *look_round(0.4, 0, 1.4), *look_round(0.1, 0.2, 1.4)).grid, ROBOT)
    assert finder.goal((-1.5, 0.0, 0.5), (0.2, 0.2, 0.2))[0] > -0.25
    assert finder.goal((0.0, 2.4, 1.0), (0.2, 0.2, 0.2)) is None


def test_submaps_are_linked_through_doors_and_not_through_walls_or_floors():
    scene, mapper, upstairs = twin_rooms().scene, Mapper(), np.eye(4)
    upstairs[2, 3] = 2.9
    for submap, place in enumerate([(0, 0), (0, 2), (1.5, 0), (1.5, 1.6)]):
        mapper.look(scene, *look_round(*place), submap=submap)
    mapper.look(scene, *look_round(0, 0), submap=4, error=upstairs)
    mapper.look(scene, *look_round(1.5, 0), submap=5, error=upstairs)
    graph = building_graph(mapper.grid, {s.id: s.trail for s in mapper.gaussians.state().fragments[0].submaps})
    assert graph.links.tolist() == [[0, 1], [0, 2], [1, 3], [4, 5]]
    assert graph.storeys.tolist() == [0, 0, 0, 0, 1, 1]


def test_a_room_behind_a_wall_keeps_its_floor_when_drift_has_put_it_a_little_higher():
    scene, palette = Scene(), Palette(0)
    scene.add("floors", slab((-3, -2), (0, 2), FLOOR, PAINT), slab((0, -2), (3, 2), FLOOR + 0.04, PAINT))
    scene.add("wall", wall((0, -2), (0, 2), palette))
    ramp = [((-1.5 + 0.3 * n, 2), (-1.2 + 0.3 * n, 3), FLOOR + 0.004 * n) for n in range(10)]
    scene.add("way round", *(slab(*part, PAINT) for part in ramp))
    mapper = Mapper().look(scene, *look_round(1.5, 0), *look_round(0, 2.5), *look_round(-1.5, 0))
    follower = GroundMapper(mapper.grid, ROBOT)
    for pose in look_round(-0.8, -1.0):
        assert not (states_over(follower.current(), (0.5, -1.5), (2.5, 1.5)) == State.OCCUPIED).any()
        mapper.look(scene, pose)
