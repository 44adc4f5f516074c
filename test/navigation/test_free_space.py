"""What the 2D grid may call free, and what may wall a robot in."""

import cv2
import numpy as np
import pytest

from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.config.robot import RobotConfig
from freeocc_ros.core.errors import UserError
from freeocc_ros.navigation.diagnosis import diagnose, judge_mount
from freeocc_ros.navigation.goals import GoalFinder
from freeocc_ros.navigation.ground import GroundMapper, ground_map
from freeocc_ros.navigation.reach import clearance
from freeocc_ros.occupancy.grid import State
from freeocc_ros.storage.saved_map import SavedMap
from scenes.interior import CEILING, FLOOR, Palette, crate, slab, table, wall, walls
from scenes.paths import aimed, glide, route
from scenes.scene import Scene
from scenes.shapes import Paint, block

from ..mapping_tools import CAMERA, Mapper

ROBOT = RobotConfig()
MOUNT = aimed((0.2, 0.0, 1.0 - FLOOR), 0.0, 0.3)
PAINT = Paint((200, 200, 200), 1, 1.0)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def hall(**things):
    scene, corners = Scene(), ((-3, -2.5), (6, 2.5))
    scene.add("shell", slab(*corners, FLOOR, PAINT), slab(*corners, CEILING + 0.1, PAINT), walls(*corners, Palette(0)))
    for name, mesh in things.items():
        scene.add(name, mesh)
    return scene


def along(start, end, height=1.0, pitch=0.3, y=0.0, step=0.1):
    return [aimed((x, y, height), 0.0, pitch) for x in np.linspace(start, end, round(abs(end - start) / step) + 1)]


def under(ground, low, high):
    return ground.states(np.stack(np.meshgrid(*map(np.arange, low, high, (0.02, 0.02))), axis=-1))


def follow(mapper, follower, scene, poses):
    for pose in poses:
        mapper.look(scene, pose)
        ground = follower.current()
    return ground


def test_floor_under_a_table_top_that_is_out_of_view_is_not_free():
    scene = hall(table=table(2.0, 0.0, (1.2, 1.6, 0.75), PAINT))
    grid = Mapper(noise=True).look(scene, *along(-1.0, 1.0, height=0.5, pitch=np.radians(23))).grid
    assert not (under(ground_map(grid, ROBOT), (1.4, -0.8), (2.6, 0.8)) == State.FREE).any()
    assert (under(ground_map(grid, RobotConfig(height=0.3)), (1.6, -0.4), (2.4, 0.4)) == State.FREE).all()
    assert "robot.height is 1.2 m" in diagnose(grid, GroundMapper(grid, ROBOT), ROBOT)


@pytest.mark.parametrize("start", [slow(-2.5), 0.5])
def test_floor_under_a_shelf_is_not_free(start):
    scene = hall(shelf=block((2.02, -0.68, FLOOR + 1.0), (2.78, 0.68, FLOOR + 1.15), PAINT))
    ground = ground_map(Mapper(noise=True).look(scene, *along(start, 1.0)).grid, ROBOT)
    assert not (under(ground, (2.03, -0.68), (2.78, 0.68)) == State.FREE).any()


@pytest.mark.parametrize("lift", [slow(0.0), slow(0.015), slow(0.025), 0.04])
@pytest.mark.parametrize("side", [0.1, 0.6])
def test_a_thing_5_cm_high_is_an_obstacle_wherever_the_floor_lies_in_its_voxel(lift, side):
    error = np.eye(4)
    error[2, 3] = lift
    scene = hall(book=crate(2.5, 0.0, (side, side, 0.05), PAINT))
    ground = ground_map(Mapper(noise=True).look(scene, *along(-1.0, 1.0), error=error).grid, ROBOT)
    half = side / 2 - 0.01
    assert not (under(ground, (2.5 - half, -half), (2.5 + half, half)) == State.FREE).any()
    assert (under(ground, (2.2, 0.45), (3.2, 0.7)) == State.FREE).mean() > 0.98


@pytest.mark.parametrize("lift", [slow(0.0), slow(0.025), 0.033, slow(0.04)])
def test_a_thing_5_cm_high_that_is_put_on_mapped_floor_is_an_obstacle(lift):
    error = np.eye(4)
    error[2, 3] = lift
    mapper = Mapper(noise=True).look(hall(), *along(-1.0, 1.0, step=0.2), error=error)
    mapper.look(hall(book=crate(2.5, 0.0, (0.2, 0.2, 0.05), PAINT)), *along(0.0, 1.0), error=error)
    assert (under(ground_map(mapper.grid, ROBOT), (2.41, -0.09), (2.59, 0.09)) == State.OCCUPIED).all()


def test_a_level_camera_can_drive_again_wherever_it_drove():
    scene, palette = Scene(), Palette(0)
    scene.add("shell", slab((-2, -2), (6, 6), FLOOR, PAINT), walls((-2, -2), (6, 6), palette))
    scene.add("walls", wall((2, -2), (2, 6), palette, [0, 4]), wall((-2, 2), (6, 2), palette, [4]))
    poses = glide(route([(0, 0), (4, 0), (4, 4), (0, 4)], pitch=0.0), rate=4).poses
    ground = ground_map(Mapper(noise=True).look(scene, *poses).grid, ROBOT)
    regions = cv2.connectedComponents((clearance(ground) > ROBOT.radius).view(np.uint8))[1]
    column, row = ground.pixels(poses[:, :3, 3]).T
    assert len(set(regions[row, column]) | {0}) == 2
    assert regions[row, column].all()


def test_false_readings_in_mid_air_do_not_close_a_way_that_was_driven():
    scene, mapper = hall(), Mapper()
    mapper.look(scene, *along(-2.5, 3.0, pitch=0.15))
    bar = hall(bar=block((2.01, -0.5, 0.76), (2.09, 0.5, 0.79), PAINT))
    aside = Mapper().look(scene, *along(-2.5, 1.0, pitch=0.15))
    for one in (mapper, aside):
        one.look(bar, aimed((0.5, 0.0, 1.0), 0.0, 0.15))
    assert (under(ground_map(mapper.grid, ROBOT), (1.5, -0.25), (2.5, 0.25)) == State.FREE).all()
    assert (under(ground_map(aside.grid, ROBOT), (2.01, -0.4), (2.04, 0.4)) == State.OCCUPIED).all()
    mapper.look(bar, aimed((0.6, 0.0, 1.0), 0.0, 0.15))  # a second view agrees, so it is real
    assert (under(ground_map(mapper.grid, ROBOT), (2.01, -0.4), (2.04, 0.4)) == State.OCCUPIED).all()


def saved(mapper):
    return SavedMap(mapper.gaussians.state()).ground


def test_an_obstacle_that_was_driven_through_is_gone_until_it_is_seen_again():
    mapper, curtain = Mapper(mount=MOUNT), hall(curtain=block((2.01, -2.5, FLOOR), (2.03, 2.5, 0.5), PAINT))
    mapper.look(curtain, *along(-1.0, 2.1, step=0.3))
    assert (under(saved(mapper), (2.01, -0.25), (2.02, 0.25)) == State.OCCUPIED).all()  # to touch it is not enough
    ground = saved(mapper.look(curtain, *along(2.2, 3.0)))
    assert (under(ground, (1.5, -0.25), (2.5, 0.25)) == State.FREE).all()
    assert (under(ground, (2.01, 0.4), (2.02, 1.0)) == State.OCCUPIED).all()
    ground = saved(mapper.look(curtain, *[aimed((x, 0.0, 1.0), np.pi, 0.3) for x in (3.2, 3.3, 3.4, 3.5)]))
    assert (under(ground, (2.01, -0.25), (2.02, 0.25)) == State.OCCUPIED).all()


def test_a_camera_that_is_carried_over_a_table_does_not_clear_it():
    mapper = Mapper().look(hall(table=table(2.0, 0.0, (0.8, 1.2, 0.6), PAINT)), *along(-1.0, 3.0, step=0.2))
    assert not (under(saved(mapper), (1.62, -0.5), (2.38, 0.5)) == State.FREE).any()


def test_the_trail_is_that_of_the_base_and_not_of_a_camera_ahead_of_it():
    ground = saved(Mapper(mount=MOUNT).look(hall(), *along(0.0, 0.2)))
    assert ground.states(np.array([[-0.42, 0.0], [0.2, 0.0], [0.4, 0.0]])).tolist() == [0, 0, State.UNKNOWN]


def test_a_new_obstacle_on_the_trail_is_an_obstacle():
    mapper = Mapper(noise=True)
    follower = GroundMapper(mapper.grid, ROBOT)
    follow(mapper, follower, hall(), along(0.0, 3.0))
    ground = follow(mapper, follower, hall(box=crate(2.0, 0.0, (0.4, 0.4, 0.5), PAINT)), along(0.0, 0.1))
    assert (under(ground, (1.85, -0.15), (2.15, 0.15)) == State.OCCUPIED).all()


def test_a_standing_robot_is_shut_in_until_the_operator_vouches_for_its_surroundings():
    scene = hall(box=crate(0.0, 1.02, (0.44, 0.4, 1.1), PAINT))
    turn = [aimed((0.0, 0.0, 1.0), yaw, 0.15) for yaw in np.linspace(0, 2 * np.pi, 25)]
    grid = Mapper(noise=True).look(scene, *turn).grid
    message = diagnose(grid, GroundMapper(grid, ROBOT), ROBOT)
    assert "shut in" in message
    robot = RobotConfig(clear_radius=float(message.split()[-1].rstrip(".")))
    mapper = GroundMapper(grid, robot)
    assert diagnose(grid, mapper, robot) is None
    assert (under(mapper.current(), (-0.5, -1.0), (1.0, 0.5)) == State.FREE).all()
    assert not (under(mapper.current(), (-0.2, 0.82), (0.2, 1.5)) == State.FREE).any()  # the box, and what it hides


def test_a_camera_that_sees_no_floor_is_told_so():
    grid = Mapper().look(hall(), aimed((4.0, 0.0, 1.0), 0.0, -0.2)).grid
    assert "no floor" in diagnose(grid, GroundMapper(grid, ROBOT), ROBOT)


@pytest.mark.parametrize(("rim", "keep_out"), [(0.0, ""), (0.06, ""), (0.0, [[2.0, -0.6, 2.0, 0.6]])])
def test_no_goal_lies_in_a_mirror_that_has_a_rim_or_is_kept_out(rim, keep_out):
    """To a depth camera, a mirror is a doorway to another room."""
    scene = hall(wall=wall((2, -2.5), (2, 2.5), Palette(0), [0]))
    if rim:
        scene.add("rim", block((1.97, -0.6, FLOOR), (2.03, 0.6, FLOOR + rim), PAINT))
    grid = Mapper(noise=True).look(scene, *along(-1.5, 1.0, pitch=0.2, step=0.2)).grid
    goal = GoalFinder(grid, RobotConfig(keep_out=keep_out)).goal((3.8, 0.0, 0.5), (0.2, 0.2, 0.2))
    assert (goal is not None and goal[0] > 2.0) == (not rim and not keep_out)


@pytest.mark.parametrize("keep_out", ["[1, 2, 3, 4]", "[[1, 2, 3]]", "[[0, 0, 1e9, 0]]", "door"])
def test_lines_that_are_none_are_refused(keep_out):
    with pytest.raises(UserError, match=r"robot.keep_out.*\[\[x, y, x, y\]"):
        build_config({"robot.keep_out": keep_out})


@pytest.mark.parametrize(
    ("pitch", "settings", "fit", "says"),
    [
        (17, {"height": 1.05}, False, "robot.clear_radius set to 1.6"),
        (17, {"height": 1.05, "clear_radius": 1.6}, True, "from 1.3 m on"),
        (17, {"height": 1.3}, False, "only from 3.9 m on"),
        (30, {}, False, "(robot.height) nowhere"),
        (-10, {}, False, "Tilt it down"),
    ],
)
def test_a_mount_is_judged_before_anything_is_mapped(pitch, settings, fit, says):
    verdict = judge_mount([(CAMERA, aimed((0, 0, 1), 0, np.radians(pitch)))], RobotConfig(**settings))
    assert verdict[0] == fit
    assert says in verdict[1]
