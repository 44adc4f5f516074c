"""What the block map promises: free space as evidence, and one result on any number of threads."""

from dataclasses import replace

import numpy as np
import pytest

from freeocc_ros.core import threads
from freeocc_ros.core.frames import Keyframe, PoseCorrection, Viewpoint
from freeocc_ros.gaussians.fragment import Fragment
from freeocc_ros.gaussians.free_space import MOST_VIEWS
from freeocc_ros.map.index import VoxelSet
from freeocc_ros.occupancy.grid import State, VoxelGrid
from scenes.layouts import furnished_room

from ..mapping_tools import CAMERA, Mapper, contents

GREY = np.full((CAMERA.height, CAMERA.width, 3), 128, np.uint8)
MIDDLE, ASIDE = np.array([[0, 0, 30]], np.int32), np.array([[6, 0, 30]], np.int32)


def see_wall(mapper, stamp, columns=CAMERA.width):
    depth = np.zeros(GREY.shape[:2], np.float32)
    depth[:, :columns] = 2.0
    viewpoint = Viewpoint(np.eye(4), 0, np.eye(4))
    mapper.gaussians.fuse(Keyframe(mapper.gaussians.next_keyframe_id, stamp, CAMERA, GREY, depth, viewpoint))


def evidence_at(mapper, cell):
    """In how many seconds it was seen free, and when last."""
    free = mapper.gaussians.state().fragments[0].free
    (row,), (place,) = np.flatnonzero((free.blocks == cell >> 3).all(axis=1)), (cell & 7) @ (64, 8, 1)
    return free.views[row, place], free.stamps[row] - free.ages[row, place]


def test_free_space_counts_its_views_and_knows_the_last():
    mapper = Mapper()
    for stamp in (100.0, 100.5, 101.0, 104.0):
        see_wall(mapper, stamp)
    for stamp in range(110, 130):
        see_wall(mapper, float(stamp), columns=185)
    assert evidence_at(mapper, ASIDE) == (3, 104.0)
    assert evidence_at(mapper, MIDDLE) == (MOST_VIEWS, 129.0)


def test_withdrawn_space_stays_unknown_through_a_correction_until_it_is_seen_again():
    mapper = Mapper()
    see_wall(mapper, 0.0)
    fragment = Fragment(0.05, mapper.gaussians.state().fragments[0])
    fragment.withdraw(VoxelSet.of(ASIDE).content())
    mapper = Mapper(state=replace(mapper.gaussians.state(), fragments=[fragment.state(0)]))
    shift = np.eye(4)
    shift[0, 3] = 0.05
    for pose in (shift, np.eye(4)):
        mapper.gaussians.correct(PoseCorrection(np.array([0]), pose[None], np.array([0])))
    points = mapper.grid.centres(np.vstack([MIDDLE, ASIDE]))
    assert mapper.grid.states(points).tolist() == [State.FREE, State.UNKNOWN]
    see_wall(mapper, 0.5)
    assert mapper.grid.states(points).tolist() == [State.FREE, State.FREE]


@pytest.mark.parametrize("cores", [2, 7])
def test_the_number_of_threads_changes_nothing(monkeypatch, cores):
    room, results = furnished_room(), []
    monkeypatch.setattr(threads, "_WORTH_S", 1e-9)
    for count in (1, cores):
        monkeypatch.setattr(threads, "CORES", count)
        mapper = Mapper(noise=True).look(room.scene, *room.path(rate=1).poses[:8])
        results.append(contents(VoxelGrid(mapper.gaussians.blocks)))
    assert results[0] == results[1]
