"""A passer-by is an obstacle where the newest keyframe saw them, and leaves nothing behind."""

import functools
from dataclasses import replace

import numpy as np
import pytest

from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.frames import PoseCorrection, Viewpoint
from freeocc_ros.core.packing import pack
from freeocc_ros.core.poses import transform
from freeocc_ros.core.rotations import pose_from
from freeocc_ros.core.updates import MOVING
from freeocc_ros.navigation.ground import GroundMapper
from freeocc_ros.occupancy.grid import State, VoxelGrid
from freeocc_ros.pipeline import Pipeline
from freeocc_ros.storage.saved_map import SavedMap
from scenes.film import film
from scenes.interior import FLOOR
from scenes.layouts import furnished_room
from scenes.paths import look_at, timed
from scenes.shapes import Paint, cylinder

from ..mapping_tools import CAMERA, Mapper, as_set, contents

FACING = look_at((1.0, 0.0, 1.0), (-2.0, 0.2, 0.2))
MOTION = pose_from((0.4, -0.3, 0.0), (0.0, 0.0, np.sin(0.15), np.cos(0.15)))
EMPTY = furnished_room().scene


def with_person(y=0.0):
    scene = furnished_room().scene
    scene.add("person", cylinder((-0.8, y, FLOOR + 0.85), 0.2, 1.7, Paint((250, 0, 250), 1)))
    return scene


@functools.cache
def surface_of(scene):
    """The points of the person that the camera sees."""
    view = scene.render(CAMERA, FACING)
    return transform(FACING, CAMERA.unproject(view.depth)[view.ids == scene.names.index("person")])


def share_occupied(grid, points):
    return (grid.states(points) == State.OCCUPIED).mean()


def in_the_air(grid, scene):
    points = grid.occupied()["point"]
    return int((scene.box("person").contains(points, 0.05) & (points[:, 2] > FLOOR + 0.1)).sum())


def from_snapshot(mapper):
    grid = VoxelGrid(mapper.gaussians.voxel)
    grid.apply(mapper.gaussians.snapshot())
    return grid


@pytest.mark.parametrize("noise", [False, True])
def test_a_walker_is_an_obstacle_at_each_step_and_leaves_no_wake(noise):
    # From one place alone, the holes along an edge behind would leave some of the band unseen.
    aside = [look_at((1.0, y, 1.0), (-2.0, 0.2, 0.2)) for y in (-0.3, 0.3)]
    mapper = Mapper({"robot.height": 1.0}, noise=noise).look(EMPTY, *aside, FACING)
    ground, steps = GroundMapper(mapper.grid, mapper.config.robot), [with_person(y) for y in (-0.6, 0.0, 0.6)]

    def cell_at(scene):
        column, row = ground.current().pixels(np.median(surface_of(scene), axis=0)[None])[0]
        return ground.current().cells[row, column]

    for now in [*steps, None]:
        mapper.look(now or EMPTY, FACING, moving=now and "person")
        assert as_set(mapper.grid.occupied()["cell"]) == as_set(from_snapshot(mapper).occupied()["cell"])
        for scene in steps:
            if scene is now:
                assert share_occupied(mapper.grid, surface_of(scene)) > (0.9 if noise else 0.999)
                assert cell_at(scene) == State.OCCUPIED
            else:
                assert (in_the_air(mapper.grid, scene), cell_at(scene)) == (0, State.FREE)


def test_its_pixels_change_no_gaussian_and_the_voxels_come_back_exactly():
    scene, mapper = with_person(), Mapper().look(EMPTY, FACING, FACING)
    before, gaussians = contents(mapper.grid), pack(replace(mapper.gaussians.state().main, free=None))
    view = scene.render(CAMERA, FACING)
    mask = view.ids == scene.names.index("person")
    for depth in (view.depth, view.depth + 3):  # the second would see through the wall
        mapper.fuse(view.colour, depth * mask, Viewpoint(FACING, 0, np.eye(4)), mask)
        assert (mapper.grid.occupied()["patch"] == MOVING).any()
        if depth is view.depth:
            assert pack(replace(mapper.gaussians.state().main, free=None)) == gaussians
    mapper.gaussians.forget_moving()
    assert contents(mapper.grid)[0] == before[0]


def test_space_is_carved_up_to_it_and_no_file_holds_it():
    scene, mapper = with_person(), Mapper()
    mapper.gaussians.mark_saved()
    mapper.look(scene, FACING, FACING, moving="person")
    before, behind = (-0.4, 0.0, 0.8), (-1.3, 0.0, 0.6)
    for state in (mapper.gaussians.state(), mapper.gaussians.unsaved().changed):
        saved = SavedMap(state).grid
        assert in_the_air(saved, scene) == 0
        assert saved.states([before, behind]).tolist() == [State.FREE, State.UNKNOWN]
    assert mapper.grid.states([before, behind]).tolist() == [State.FREE, State.UNKNOWN]


def test_what_only_a_snapshot_showed_is_cleared_too():
    scene, mapper = with_person(), Mapper().look(EMPTY, FACING)
    changes, mapper.gaussians.changes = mapper.gaussians.changes, mapper.gaussians.snapshot
    assert in_the_air(mapper.look(scene, FACING, moving="person").grid, scene) > 100
    mapper.gaussians.changes = changes
    assert in_the_air(mapper.look(EMPTY, FACING).grid, scene) == 0


@pytest.mark.parametrize("fragment", [0, 1])
def test_it_follows_a_correction_and_shows_once_its_part_is_in_the_map(fragment):
    scene = with_person()
    mapper = Mapper().look(EMPTY, *furnished_room().stops[4:13:2])
    mapper.look(scene, FACING, submap=1, fragment=fragment, error=MOTION, moving="person")
    assert (share_occupied(mapper.grid, transform(MOTION, surface_of(scene))) > 0.999) == (fragment == 0)
    mapper.gaussians.correct(PoseCorrection(np.array([1]), np.eye(4)[None], np.array([0])))
    voxels = mapper.grid.occupied()
    assert scene.box("person").contains(voxels["point"][voxels["patch"] == MOVING], 0.01).all()
    assert share_occupied(mapper.grid, surface_of(scene)) > 0.9
    assert contents(mapper.grid) == contents(from_snapshot(mapper))
    assert MOVING not in mapper.look(EMPTY, FACING).grid.likelier_than(0.0)["patch"]


def test_a_finished_pipeline_holds_none_of_it():
    scene, pipeline = with_person(), Pipeline(build_config({"semantics.enabled": False}))
    mask, fuse = scene.render(CAMERA, FACING).ids == scene.names.index("person"), pipeline.gaussians.fuse
    pipeline.gaussians.fuse = lambda keyframe: fuse(replace(keyframe, moving=mask))
    pipeline.run(film(scene, timed([FACING]), CAMERA))
    assert share_occupied(pipeline.grid, surface_of(scene)) > 0.999
    saved = SavedMap(pipeline.finish())
    assert in_the_air(pipeline.grid, scene) == 0
    assert as_set(pipeline.grid.occupied()["cell"]) == as_set(saved.grid.occupied()["cell"])
