import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from freeocc_ros.core.camera import Camera
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import DepthNoise, Viewpoint
from freeocc_ros.core.poses import transform
from freeocc_ros.gaussians.motion import covariance_matrices
from freeocc_ros.gaussians.noise import measure_noise
from freeocc_ros.map.index import VoxelSet
from freeocc_ros.occupancy.grid import State
from scenes.film import film
from scenes.layouts import furnished_room
from scenes.paths import timed
from scenes.sensor import noisy_depth
from scenes.truth import voxel_truth

from ..mapping_tools import CAMERA, Mapper, as_set, contents

GREY = np.full((CAMERA.height, CAMERA.width, 3), 128, np.uint8)
AHEAD = Viewpoint(np.eye(4), 0, np.eye(4))


def wall(distance):
    return np.full((CAMERA.height, CAMERA.width), distance, np.float32)


def iou_against(truth, cells):
    found = as_set(cells)
    return len(found & as_set(truth.occupied)) / (len(truth.occupied) + len(found & as_set(truth.free)))


@pytest.mark.parametrize("noise", [False, True])
def test_a_room_is_mapped_as_it_is(noise):
    room, mapper, hits = furnished_room(), Mapper(), VoxelSet()
    poses = room.path(rate=6).poses
    for frame in film(room.scene, timed(poses), CAMERA, noise=noise):
        mapper.fuse(frame.colour, frame.depth, Viewpoint(frame.map_pose, 0, np.eye(4)))
        points = transform(frame.map_pose, CAMERA.unproject(frame.depth)[frame.depth > 0])
        hits.add(VoxelSet.of(np.floor(points / 0.05).astype(np.int32)).content())
    truth, grid = voxel_truth(room.scene, poses, CAMERA, 0.05), mapper.grid
    error_of_marking_every_hit = 1 - iou_against(truth, hits.cells())
    assert 1 - iou_against(truth, grid.occupied()["cell"]) < (error_of_marking_every_hit / 3 if noise else 0.02)
    assert (grid.states(grid.centres(truth.occupied)) == State.FREE).mean() < 0.007
    assert (grid.states(grid.centres(truth.free)) == State.FREE).mean() > 0.9


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 2**32 - 1), st.sampled_from([0.03, 0.05, 0.2]), st.integers(40, 150), st.integers(40, 150))
def test_from_any_pose_a_wall_is_occupied_with_free_space_before_it_and_none_behind(seed, voxel, width, height):
    rng, pose = np.random.default_rng(seed), np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.random(random_state=seed).as_matrix(), rng.uniform(-300, 300, 3)
    camera, distance = Camera(width, height, 90.0, 95.0, width / 2 - 3, height / 2 + 2), rng.uniform(1.0, 2.5)
    depth = np.full((height, width), distance, np.float32)
    mapper = Mapper({"map.voxel": voxel}, camera=camera)
    mapper.fuse(np.zeros((height, width, 3), np.uint8), depth, Viewpoint(pose, 0, pose))

    grid, points = mapper.grid, camera.unproject(depth).reshape(-1, 3).astype(float)
    hit = grid.states(transform(pose, points))
    assert (hit == State.OCCUPIED).mean() > 0.995
    assert grid.states(transform(pose, [[0.0, 0.0, distance - 2 * voxel]])) == State.FREE
    free = transform(np.linalg.inv(pose), grid.centres(grid.free_cells()))
    assert free[:, 2].max() < distance - voxel / 2
    assert (
        np.abs(camera.project(free) - ((width - 1) / 2, (height - 1) / 2)) < (width / 2 + 0.1, height / 2 + 0.1)
    ).all()


def test_a_gaussian_starts_on_its_point_and_lies_along_its_ray():
    depth = wall(0.0)
    depth[20:22, 30:32] = 0.61
    mapper = Mapper({"map.voxel": 1.0})
    mapper.fuse(GREY, depth, AHEAD)
    (gaussian,) = mapper.gaussians.state().fragments[0].gaussians
    point = CAMERA.unproject(depth)[20, 30]
    assert gaussian["mean"] == pytest.approx(point, abs=0.004)
    longest = np.linalg.eigh(covariance_matrices(gaussian[None])[0])[1][:, -1]
    assert abs(longest @ point) / np.linalg.norm(point) > 0.99


def test_a_near_view_outweighs_a_far_one():
    mapper, back = Mapper({"map.voxel": 0.2}), np.eye(4)
    back[2, 3] = -3.0
    mapper.fuse(GREY, noisy_depth(wall(4.56), np.random.default_rng(0)), Viewpoint(back, 0, np.eye(4)))
    mapper.fuse(GREY, wall(1.5), AHEAD)
    points = mapper.grid.occupied()["point"]
    middle = points[(np.abs(points[:, :2]) < 0.4).all(axis=1) & (points[:, 2] < 1.6)]
    assert middle[:, 2] == pytest.approx(1.5, abs=0.005)


def test_the_gate_keeps_two_colours_in_one_voxel_apart_and_joins_one():
    colour = GREY.copy()
    colour[:, : CAMERA.width // 2], colour[:, CAMERA.width // 2 :] = (220, 30, 30), (235, 205, 30)
    pose = np.eye(4)
    pose[0, 3] = 0.025
    mapper = Mapper()
    for _ in range(3):
        mapper.fuse(colour, wall(0.62), Viewpoint(pose, 0, pose))
    (fragment,) = mapper.gaussians.state().fragments

    def greens(cell):
        return sorted(fragment.gaussians["colour"][(fragment.cells == cell).all(axis=1), 1].tolist())

    assert greens((0, 0, 12)) == pytest.approx([30, 205], abs=15)
    assert greens((3, 0, 12)) == [205]


def test_missing_depth_clears_nothing_and_far_depth_clears_only_within_range():
    mapper = Mapper()
    mapper.fuse(GREY, wall(2.02), AHEAD)
    before = contents(mapper.grid)
    for _ in range(10):
        mapper.fuse(GREY, wall(0.0), AHEAD)
    assert contents(mapper.grid) == before
    for _ in range(3):
        mapper.fuse(GREY, wall(9.0), AHEAD)
    assert mapper.grid.states([[0, 0, 2.02], [0, 0, 4.9], [0, 0, 5.1], [0, 0, 9]]).tolist() == [0, 0, -1, -1]


def test_pixels_that_fly_at_an_edge_mark_nothing():
    depth = wall(3.02)
    depth[:, :150] = 1.02
    depth[::3, 150] = np.random.default_rng(0).uniform(1.3, 2.7, len(depth[::3]))
    mapper = Mapper()
    mapper.fuse(GREY, depth, AHEAD)
    assert as_set(mapper.grid.occupied()["cell"][:, 2:]) == {(20,), (60,)}


@pytest.mark.parametrize("growth", [0.001, 0.004, 0.008])
def test_the_noise_of_a_sensor_is_measured(growth):
    slope = 1 / (0.25 + 0.0005 * np.arange(640) + np.zeros((480, 1)))
    depth = slope + growth * slope**2 * np.random.default_rng(0).standard_normal(slope.shape)
    assert measure_noise(depth.astype(np.float32), DepthNoise()).growth == pytest.approx(growth, rel=0.2)


@pytest.mark.parametrize("x", [1e9, np.nan])
def test_an_impossible_pose_is_refused_and_changes_nothing(x):
    mapper, pose = Mapper(), np.eye(4)
    pose[0, 3] = x
    with pytest.raises(UserError, match="10000 m"):
        mapper.fuse(GREY, wall(1.0), Viewpoint(pose, 0, pose))
    assert len(mapper.gaussians) == 0
