import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from freeocc_ros.core.frames import PoseCorrection
from freeocc_ros.core.poses import transform
from freeocc_ros.map.exchange import Feed
from freeocc_ros.occupancy.grid import State, VoxelGrid
from scenes.layouts import furnished_room
from scenes.truth import iou

from ..mapping_tools import Mapper, as_set, contents

ROOM = furnished_room()


def offset(shift, yaw, scale=1.0):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = scale * Rotation.from_euler("zx", [yaw, yaw / 5]).as_matrix(), shift
    return pose


def move(mapper, submap, pose):
    mapper.gaussians.correct(PoseCorrection(np.array([submap]), pose[None], np.array([0])))


@pytest.fixture(scope="module")
def true_grid():
    return Mapper().look(ROOM.scene, *ROOM.stops).grid


def assert_matches(grid, true_grid):
    points, true_points = grid.occupied()["point"], true_grid.occupied()["point"]
    assert np.percentile(KDTree(true_points).query(points)[0], 99.9) < 0.06  # one wall, and no stale voxel
    on_surface = grid.states(true_points)
    assert (on_surface == State.OCCUPIED).mean() > 0.93
    assert (on_surface == State.FREE).mean() < 0.007
    assert iou(grid.free_cells(), true_grid.free_cells()) > 0.9


def test_a_closed_loop_leaves_one_wall(true_grid):
    mapper = Mapper().look(ROOM.scene, *ROOM.stops[:9])
    mapper.look(ROOM.scene, *ROOM.stops[9:], submap=1, error=offset((0.3, -0.2, 0.05), 0.1))
    assert iou(mapper.grid.occupied()["cell"], true_grid.occupied()["cell"]) < 0.6
    move(mapper, 1, np.eye(4))
    mapper.look(ROOM.scene, ROOM.stops[0], ROOM.stops[8])
    assert_matches(mapper.grid, true_grid)
    assert np.abs(mapper.grid.trail[:, 2] - 1.0).max() < 1e-4


def test_many_corrections_do_not_wear_the_map_down(true_grid):
    mapper = Mapper().look(ROOM.scene, *ROOM.stops)
    for step in np.random.default_rng(0).uniform(-0.02, 0.02, (8, 4)):
        move(mapper, 0, offset(step[:3], step[3] / 2))
    move(mapper, 0, np.eye(4))
    assert_matches(mapper.grid, true_grid)


def test_a_keyframe_from_before_a_correction_lands_where_its_submap_is_now(true_grid):
    error = offset((0.5, 0.1, 0.0), 0.3)
    mapper = Mapper().look(ROOM.scene, ROOM.stops[0], error=error)
    move(mapper, 0, np.eye(4))
    assert_matches(mapper.look(ROOM.scene, *ROOM.stops[1:], error=error).grid, true_grid)


def test_a_fragment_stays_apart_until_it_is_joined(true_grid):
    mapper = Mapper().look(ROOM.scene, *ROOM.stops[:9])
    before = contents(mapper.grid)
    mapper.look(ROOM.scene, *ROOM.stops[9:], submap=1, fragment=1, error=offset((1.0, 0.5, 0.2), 1.0))
    assert contents(mapper.grid) == before
    mapper = Mapper(state=mapper.gaussians.state())
    move(mapper, 1, np.eye(4))
    assert_matches(mapper.grid, true_grid)
    assert len(mapper.gaussians.state().fragments) == 1


def test_a_correction_can_carry_a_scale(true_grid):
    mapper, similarity = Mapper().look(ROOM.scene, *ROOM.stops), offset((1.0, 0.0, 0.0), 0.4, scale=0.5)
    move(mapper, 0, similarity)
    grid = mapper.grid
    assert (grid.states(transform(similarity, true_grid.occupied()["point"])) == State.OCCUPIED).mean() > 0.93
    assert len(grid.free_cells()) == pytest.approx(len(true_grid.free_cells()) / 8, rel=0.15)


@pytest.mark.parametrize("restored", [False, True])
def test_moving_a_small_part_is_handed_on_as_changes_that_add_up_to_the_whole_map(restored):
    mapper, rng = Mapper(), np.random.default_rng(0)
    for submap, stop in enumerate(ROOM.stops):
        mapper.look(ROOM.scene, stop, submap=submap)
    if restored:
        mapper = Mapper(state=mapper.gaussians.state())
    follower = VoxelGrid(mapper.grid.voxel)
    follower.apply(mapper.grid.snapshot())
    seldom = Feed(mapper.gaussians.blocks)
    seldom.skip()
    for submap in (3, 7, 3, 12):
        move(mapper, submap, offset(rng.uniform(-0.5, 0.5, 3), 0.2))
        assert len(mapper.grid.trail)
    update = seldom.changes()
    assert not update.complete
    follower.apply(update)
    afresh = Mapper(state=mapper.gaussians.state()).grid
    for grid in (mapper.grid, follower):
        assert contents(grid) == contents(afresh)
        assert as_set(grid.trail) == as_set(afresh.trail)
