"""Frontiers and looks on drawn grids, and a robot that drives by its own map."""

from dataclasses import replace

import numpy as np
import pytest

from freeocc_ros.core.config.robot import RobotConfig
from freeocc_ros.core.updates import UNTAGGED, VOXEL
from freeocc_ros.navigation.exploration import Explorer
from freeocc_ros.navigation.frontiers import FrontierCells, frontiers
from freeocc_ros.navigation.ground import GroundMap, GroundMapper
from freeocc_ros.navigation.looks import LookFinder, Target
from freeocc_ros.navigation.reach import clearance
from freeocc_ros.occupancy.grid import State, VoxelGrid
from scenes.driving.buildings import Building
from scenes.driving.loop import Drive, PipelineMapper, config_for
from scenes.driving.robot import Rig
from scenes.layouts import twin_rooms

from ..mapping_tools import Mapper, as_set, update_of

CAMERA = np.array([1.0, 2.0, 0.5])


def corridor(length, door=1.0):
    """4 m wide, with a wall across it at x = 2. Its last 3 m are unknown."""
    cells = np.full((80, 20 * length), State.FREE, np.int8)
    cells[:, -60:] = State.UNKNOWN
    cells[[0, -1]] = cells[:, [0, 40, -1]] = State.OCCUPIED
    cells[30 : 30 + round(20 * door), 40] = State.FREE
    return GroundMap(cells, (0.0, 0.0), 0.05, 0.0)


def test_a_frontier_is_where_free_meets_unknown_and_not_a_walls_fringe():
    ground = corridor(8)
    ground.cells[1:3, 1:40] = State.UNKNOWN
    (frontier,) = frontiers(ground)
    np.testing.assert_allclose(frontier[:, 0], 4.975)
    assert np.ptp(frontier[:, 1]) > 3.6


@pytest.mark.parametrize("length", [8, 40])
def test_a_look_faces_the_unknown_from_where_the_robot_fits(length):
    ground = corridor(length)
    look = Explorer(RobotConfig()).next_look(ground, CAMERA)
    column, row = ground.pixels(np.array([look.x, look.y]))
    assert clearance(ground)[row, column] > 0.25
    assert length - 6.5 < look.x < length - 3
    assert abs(look.yaw) < 0.5
    assert look.distance == pytest.approx(look.x - CAMERA[0], abs=0.5)


def test_there_is_no_look_beyond_a_door_that_is_too_narrow():
    assert Explorer(RobotConfig()).next_look(corridor(12, door=0.4), CAMERA) is None


def test_what_stays_unknown_is_given_up():
    ground, explorer, looks = corridor(8), Explorer(RobotConfig()), 0
    while looks < 30 and (look := explorer.next_look(ground, CAMERA)):
        explorer.take(look)
        looks += 1
    assert 2 < looks < 30


@pytest.mark.slow
def test_a_robot_explores_two_rooms_and_drives_among_moved_furniture_without_a_collision():
    rig = Rig(height=0.55, camera_height=0.5, pitch=12.0, ahead=0.15)
    config = config_for(rig)
    drive = Drive(Building(0, columns=2, rows=1), rig, PipelineMapper(config))
    drive.explore(Explorer(config.robot), seconds=45.0)
    assert drive.explored() > 0.8
    drive.disturb(np.random.default_rng(0))
    assert drive.visit(np.array([1.0, 1.0]))
    assert drive.collisions == []


def test_the_loop_counts_a_collision():
    rig = Rig(height=0.55, camera_height=0.5, pitch=12.0)
    drive = Drive(Building(0, columns=2, rows=1), rig, PipelineMapper(config_for(rig)))
    drive.robot.pose = np.array([-2.0, 0.0, np.pi])
    drive.step(0.5, 0.0)
    assert drive.collisions == []
    drive.step(0.5, 0.0)
    assert len(drive.collisions) == 1


def test_following_the_changes_gives_the_same_frontiers():
    layout, mapper = twin_rooms(), Mapper()
    ground = GroundMapper(mapper.grid, RobotConfig(height=0.8))
    follower = FrontierCells(ground)
    for pose in layout.path(rate=1).poses:
        mapper.look(layout.scene, pose)
        followed = follower.current()
    afresh = np.vstack(frontiers(ground.current()))
    assert len(afresh) > 20
    assert as_set(followed.round(3)) == as_set(afresh.round(3))


def test_a_look_turns_to_untagged_surface_and_counts_as_taken_once_the_robot_was_there():
    x, y, z = np.indices((80, 80, 24)).reshape(3, -1)
    solid = (z == 0) | (x % 79 == 0) | (y % 79 == 0)
    voxels, cells = np.zeros(solid.sum(), VOXEL), np.column_stack([x, y, z])
    voxels["cell"], voxels["probability"], voxels["patch"] = cells[solid], 0.9, np.where(y[solid] == 79, UNTAGGED, 0)
    grid, update = VoxelGrid(0.05), update_of(voxels, 0.05, cells[~solid])
    grid.apply(replace(update, position=np.array([2.0, 0.5, 0.8])))
    finder = LookFinder(grid, RobotConfig(height=0.9))
    assert finder.next_look(Target.UNKNOWN_SPACE) is None
    look = finder.next_look()
    assert np.sin(look.yaw) > 0.8
    assert finder.next_look() is look
    grid.apply(replace(update, stamp=1.0, position=np.array([look.x, look.y, 0.8])))
    later = finder.next_look()
    assert (later.x, later.y, later.yaw) != (look.x, look.y, look.yaw)


def test_a_robot_looks_at_the_ghost_in_a_doorway_that_it_has_driven_through():
    ground, goal, trail = corridor(12), np.array([5.0, 0.5]), np.linspace((1.0, 2.0), (4.0, 2.0), 30)
    explorer, camera = Explorer(RobotConfig()), np.array([1.0, 0.5, 0.5])
    assert explorer.look_at_blockage(ground, camera, goal, trail) is None
    ground.cells[36:44, 39] = State.OCCUPIED
    look = explorer.look_at_blockage(ground, camera, goal, trail)
    assert look.x < 1.6
    assert abs(look.yaw - np.arctan2(2.0 - look.y, 2.0 - look.x)) < 0.5
