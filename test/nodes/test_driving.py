"""A simulated robot drives by what the real nodes publish. The tests follow one run, in order."""

import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import OccupancyGrid
from sensor_msgs.msg import PointCloud2

from benchmarks.live_camera import cloud_points
from freeocc_ros.core.rotations import pose_from
from freeocc_ros.navigation.ground import GroundMap
from freeocc_ros.occupancy.grid import State
from freeocc_ros.recordings.sync.messages import sample_of, stamp_of
from scenes.driving.buildings import Building
from scenes.driving.loop import Drive
from scenes.driving.robot import Rig

RIG = Rig(height=0.55, camera_height=0.5, pitch=12.0, ahead=0.15)


class Nodes:
    """Each frame waits for its pose and for the map, so a slow machine drives no worse."""

    def __init__(self, suite, poses, maps):
        self.suite, self.poses, self.maps = suite, poses, maps

    def see(self, frame):
        self.poses.clear()
        self.suite.camera.show(frame)
        self.suite.until(lambda: self.poses)
        self.stamp, pose = frame.stamp, self.poses[-1].pose
        sample = sample_of(pose.position, pose.orientation)
        return pose_from(sample[:3], sample[3:])

    def ground(self):
        # A still camera makes no keyframes, and so no new map.
        self.suite.until(lambda: self.maps)
        self.suite.client.wait(lambda: stamp_of(self.maps[-1]) > self.stamp - 0.5, 2.0)
        info, cells = self.maps[-1].info, np.array(self.maps[-1].data, np.int8)
        corner = info.origin.position
        return GroundMap(cells.reshape(info.height, info.width), (corner.x, corner.y), info.resolution, corner.z)


@pytest.fixture(scope="module")
def suite(start):
    with start(f"robot.height:={RIG.height}", "live.publish_interval:=0.0") as suite:
        suite.plug_in(mount=RIG.mount)
        yield suite


@pytest.fixture(scope="module")
def drive(suite):
    assert suite.client.next_look().message == "Nothing is mapped yet."
    with suite.listening(PoseStamped, "pose", 10) as poses, suite.listening(OccupancyGrid, "map") as maps:
        suite.settle()
        yield Drive(Building(0, columns=2, rows=1), RIG, Nodes(suite, poses, maps))


def test_a_robot_that_is_shut_in_is_told_what_to_vouch_for(suite, drive):
    drive.spin(math.pi / 2)
    suite.until(lambda: "robot.clear_radius" in suite.complaint("occupancy"))
    assert suite.set("occupancy", "robot.clear_radius", 2.0).successful
    suite.until(lambda: suite.complaint("occupancy") == "OK")


def test_it_explores_by_the_next_look_without_a_collision(suite, drive):
    known, failed = drive.explored(), False
    while drive.robot.travelled < 3.0 and drive.frames < 150:
        look = suite.client.next_look(skip=failed).look.pose
        yaw = 2 * math.atan2(look.orientation.z, look.orientation.w)
        failed = not drive.go_to(np.array([look.position.x, look.position.y, yaw]), recoveries=0)
    assert drive.robot.travelled >= 3.0
    assert drive.explored() > known + 0.2
    assert drive.collisions == []


def test_frontiers_lie_on_free_cells_beside_unknown_ones(suite, drive):
    suite.settle()
    ground, points = drive.mapper.ground(), cloud_points(suite.latest(PointCloud2, "frontiers"))[:, :2]
    assert len(points) > 20
    assert (ground.states(points) == State.FREE).all()
    around = 0.05 * (np.indices((3, 3)).reshape(2, -1).T - 1)
    assert (ground.states(points[:, None] + around) == State.UNKNOWN).any(axis=1).all()


def test_a_look_that_is_skipped_is_not_given_again_and_a_strange_target_is_refused(suite, drive):
    first = suite.client.next_look().look
    assert suite.client.next_look().look == first != suite.client.next_look(skip=True).look
    assert "UNKNOWN_SPACE" in suite.client.next_look(target=7).message
    assert "10000 m" in suite.client.look_towards(math.nan, 0.0).message


def test_only_a_goal_that_is_cut_off_needs_a_look(suite, drive):
    assert not suite.client.look_towards(*drive.pose[:2]).has_look
    assert suite.client.look_towards(*drive.robot.in_map(np.array([0.0, 4.0]))).has_look  # beyond a wall


def test_query_space_gives_the_distance_to_the_floor(suite, drive):
    place = (*drive.pose[:2], drive.mapper.ground().floor + 0.2)
    reply = suite.client.points([place])
    assert reply.distances[0] == pytest.approx(0.17, abs=0.05)
    assert reply.gradients[0].z > 0.9
    assert not suite.client.points([place], max_distance=0).distances
    assert "at most 20 m" in suite.client.points([place], max_distance=math.inf).message


def test_points_come_only_with_a_pose(suite, drive):
    with suite.listening(PointCloud2, "points", 10) as heard:
        suite.settle()
        drive.step(0.0, 0.0)
        suite.until(lambda: heard)
        assert len(cloud_points(heard[0])) > 1000
        suite.maps.mkdir(exist_ok=True)
        shutil.copy(Path(__file__).parents[1] / "storage/format-2.map", suite.maps / "elsewhere.map")
        assert suite.client.load_map("elsewhere.map").success
        suite.settle()
        heard.clear()
        drive.robot.drive(0.0, 0.0, 0.3)
        suite.show([drive.robot.frame(drive.building.scene)])
        assert suite.value("slam", "state") != "tracking"
        assert not heard
