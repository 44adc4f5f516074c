"""The map in a room that changes, through the pipeline, so that the choice of keyframes counts too."""

from dataclasses import replace

import numpy as np
import pytest

from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.frames import Viewpoint
from freeocc_ros.occupancy.grid import State
from freeocc_ros.pipeline import Pipeline
from scenes.film import film
from scenes.interior import FLOOR
from scenes.layouts import furnished_room
from scenes.paths import glide, look_at, timed
from scenes.shapes import Paint, box, cylinder

from ..mapping_tools import CAMERA, Mapper

PAINT = Paint((40, 90, 200), 1, 1.0)
FACING = look_at((1.0, 0.0, 1.0), (-2.0, 0.2, 0.6))


class Robot:
    def __init__(self, scene):
        self.scene, self.pipeline = scene, Pipeline(build_config({"semantics.enabled": False}))

    def see(self, poses):
        start = self.pipeline.tally.frames
        for index, frame in enumerate(film(self.scene, timed(poses), CAMERA, noise=True, seed=start)):
            self.pipeline.process(replace(frame, stamp=(start + index) / 30))

    def voxels_in(self, place, above=FLOOR + 0.1):
        points = self.pipeline.grid.occupied()["point"]
        return int((place.contains(points, 0.05) & (points[:, 2] > above)).sum())


@pytest.mark.parametrize("x", [0.0, -1.6])
def test_a_moved_thing_clears_within_ten_frames_of_a_still_camera(x):
    robot = Robot(furnished_room().scene)
    robot.scene.add("crate", box((x, 0.3, FLOOR + 0.4), (0.4, 0.4, 0.8), PAINT))
    old = robot.scene.box("crate")
    robot.see([FACING] * 60)
    assert robot.voxels_in(old) > 50
    robot.scene.move("crate", (0.0, -0.7, 0.0))
    robot.see([FACING] * 10)
    assert robot.voxels_in(old) == 0
    assert robot.pipeline.grid.states([old.centre + np.array([0.0, 0.0, 0.3])]) == State.FREE
    assert robot.voxels_in(robot.scene.box("crate")) > 50


def test_a_thing_seen_from_close_clears_from_afar():
    mapper, scene = Mapper(noise=True), furnished_room().scene
    scene.add("crate", box((-1.3, 0.31, FLOOR + 0.7), (0.42, 0.43, 0.44), PAINT))
    old = scene.box("crate")
    mapper.look(scene, *[look_at((-0.3, 0.2, 1.0), old.centre)] * 30)
    scene.remove("crate")
    assert mapper.look(scene, *[FACING] * 3).occupied_in(old, 0.05) == 0


def test_a_new_obstacle_in_free_space_is_occupied_after_one_view():
    mapper, scene = Mapper(noise=True), furnished_room().scene
    mapper.look(scene, *[look_at((-0.5, 0.2, 1.0), (-2.0, 0.2, 0.6))] * 20, *[FACING] * 5)
    scene.add("parcel", box((-1.9, 0.2, FLOOR + 0.6), (0.15, 0.15, 0.15), PAINT))
    assert mapper.look(scene, FACING).occupied_in(scene.box("parcel"), 0.05) >= 9


def test_a_passing_person_leaves_no_trail():
    robot = Robot(furnished_room().scene)
    robot.see([FACING] * 15)
    robot.scene.add("way", box((-0.6, 0.0, 0.9), (0.5, 2.0, 1.6), PAINT))
    way = robot.scene.box("way")
    robot.scene.remove("way")
    robot.scene.add("person", cylinder((-0.6, -1.0, FLOOR + 0.85), 0.2, 1.7, PAINT))
    most = 0
    for _ in range(60):
        robot.scene.move("person", (0.0, 0.04, 0.0))
        robot.see([FACING])
        most = max(most, robot.voxels_in(way))
    robot.scene.remove("person")
    robot.see([FACING] * 10)
    assert most > 100
    assert robot.voxels_in(way) == 0


@pytest.mark.parametrize("radius", [0.006, 0.015])
def test_a_thin_pole_is_not_worn_away(radius):
    mapper, scene = Mapper(noise=True), furnished_room().scene
    scene.add("pole", cylinder((-1.0, 0.21, FLOOR + 0.6), radius, 1.2, PAINT))
    near = look_at((-0.3, 0.0, 1.0), (-1.0, 0.2, 0.8))
    poses = glide([near, look_at((-0.3, 0.5, 1.0), (-1.0, 0.2, 0.8)), FACING, near, FACING], rate=8).poses
    grid = mapper.look(scene, *poses).grid
    points = grid.occupied()["point"]
    on_pole = points[np.hypot(points[:, 0] + 1.0, points[:, 1] - 0.21) < 0.05]
    assert set(range(12, 20)) <= set((on_pole[:, 2] // 0.05).astype(int).tolist())


def test_a_pole_too_thin_to_be_seen_from_afar_is_kept_until_a_close_view_misses_it():
    mapper, scene = Mapper(), furnished_room().scene
    scene.add("pole", cylinder((-1.02, 0.21, FLOOR + 0.6), 0.008, 1.2, PAINT))
    pole, near = scene.box("pole"), look_at((-0.3, 0.0, 1.0), (-1.0, 0.2, 0.8))
    found = mapper.look(scene, *[near] * 3).occupied_in(pole, 0.01)
    scene.remove("pole")
    assert mapper.look(scene, *[FACING] * 30).occupied_in(pole, 0.01) >= found > 8
    assert mapper.look(scene, *[near] * 3).occupied_in(pole, 0.01) <= 1  # its foot


def test_a_still_camera_adds_nothing():
    robot = Robot(furnished_room().scene)
    robot.see([FACING] * 40)
    settled = len(robot.pipeline.gaussians)
    robot.see([FACING] * 150)
    assert len(robot.pipeline.gaussians) == settled


def test_a_revisit_fuses_into_what_is_there():
    room, mapper = furnished_room(), Mapper()
    poses = room.path(rate=2).poses
    first = len(mapper.look(room.scene, *poses).gaussians)
    assert len(mapper.look(room.scene, *poses[::-1], submap=1).gaussians) <= 1.05 * first


def test_a_keyframe_without_depth_changes_nothing():
    mapper = Mapper()
    mapper.fuse(np.zeros((CAMERA.height, CAMERA.width, 3), np.uint8), None, Viewpoint(FACING, 0, FACING))
    assert (len(mapper.gaussians), mapper.gaussians.next_keyframe_id) == (0, 1)
