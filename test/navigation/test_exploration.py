"""Frontiers and looks on drawn grids, and a robot that drives by its own map."""

import numpy as np
import pytest

from freeocc_ros.core.config.robot import RobotConfig
from freeocc_ros.navigation.exploration import Explorer
from freeocc_ros.navigation.frontiers import frontiers
from freeocc_ros.navigation.ground import GroundMap
from freeocc_ros.navigation.reach import clearance
from freeocc_ros.occupancy.grid import State
from scenes.driving.buildings import Building
from scenes.driving.loop import Drive, PipelineMapper, config_for
from scenes.driving.robot import Rig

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
