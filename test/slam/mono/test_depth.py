from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from freeocc_ros.core.camera import Camera
from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.frames import Frame, Keyframe, Viewpoint
from freeocc_ros.core.poses import transform
from freeocc_ros.occupancy.grid import State
from freeocc_ros.pipeline import Pipeline
from freeocc_ros.slam.rigid import from_twist
from freeocc_ros.slam.stage import SlamStage
from scenes.interior import FLOOR
from scenes.layouts import furnished_room
from scenes.paths import aimed
from scenes.shapes import Paint, box
from test.mapping_tools import CAMERA, Mapper

CONFIG = build_config({"semantics.enabled": False})


def colour_only(frames):
    return [replace(frame, depth=None, odometry_pose=None) for frame in frames]


def keyframes_of(frames):
    stage = SlamStage(CONFIG)
    return [keyframe for frame in colour_only(frames) for keyframe in stage.process(frame).keyframes]


def grid_of(frames):
    pipeline = Pipeline(CONFIG)
    pipeline.run(frames)
    pipeline.finish()
    return pipeline.grid


def errors_of(frames, truth):
    """Of all estimated pixels: the error, the true depth, and the stated standard deviation."""
    depths = {frame.stamp: frame.depth for frame in truth}
    layers = [(k.depth, depths[k.stamp], k.depth_variance) for k in keyframes_of(frames)]
    depth, true, variance = np.moveaxis(np.array(layers), 1, 0)
    return np.abs(depth - true)[depth > 0], true[depth > 0], np.sqrt(variance[depth > 0])


def test_depth_is_dense_right_and_honest_about_its_error(walk):
    errors, true, sigmas = errors_of(walk, walk)
    assert len(errors) > 4 * walk[0].depth.size
    assert np.median(errors / true) < 0.015
    assert np.mean(errors < 2 * sigmas) > 0.9 > np.mean(errors < 0.3 * sigmas)


def test_jittery_poses_and_changing_exposure_are_made_up_for(walk):
    rng = np.random.default_rng(0)
    rough = [
        replace(
            frame,
            map_pose=frame.map_pose @ from_twist(rng.normal(0, 0.005, 6)),
            colour=(frame.colour * rng.uniform(0.7, 1.0)).astype(np.uint8),
        )
        for frame in walk
    ]
    errors, true, _ = errors_of(rough, walk)
    assert len(errors) > 3 * walk[0].depth.size
    assert np.median(errors / true) < 0.03


def test_the_map_is_the_rgbd_map(walk):
    ours, theirs = grid_of(colour_only(walk)), grid_of(walk)
    found, surface = (grid.centres(grid.occupied()["cell"]) for grid in (ours, theirs))
    assert ours.scaled
    assert np.mean(KDTree(surface).query(found)[0] < 0.101) > 0.95
    assert np.mean(KDTree(found).query(surface)[0] < 0.101) > 0.6
    assert np.mean(ours.states(surface) == State.FREE) < 0.01
    assert len(ours.free_cells()) > 0.3 * len(theirs.free_cells())


def test_a_plain_obstacle_is_not_called_free(walk, shoot):
    scene = furnished_room().scene
    scene.add("plain", box((0.7, 0.0, FLOOR + 0.45), (0.3, 0.7, 0.9), Paint((200, 200, 200), 0, 0.0)))
    grid = grid_of(colour_only(shoot(scene, [frame.map_pose for frame in walk])))
    free = grid.centres(grid.free_cells())
    assert len(free) > 1000
    assert not scene.box("plain").contains(free, -0.05).any()


@pytest.mark.parametrize("turn", [0.0, 0.08])
def test_a_camera_that_stands_or_only_turns_gets_no_depth(room, shoot, turn):
    assert not keyframes_of(shoot(room, [aimed((0, 0, 1), turn * step, 0.4) for step in range(10)]))


def test_images_that_deny_their_poses_get_no_depth(walk):
    rng = np.random.default_rng(0)
    assert not keyframes_of(replace(frame, colour=rng.integers(0, 255, frame.colour.shape, np.uint8)) for frame in walk)
    assert not keyframes_of(replace(frame, colour=0 * frame.colour) for frame in walk)
    frozen = keyframes_of(replace(frame, colour=walk[0].colour) for frame in walk)
    assert not any(((keyframe.depth > 0) & (keyframe.depth < CONFIG.map.max_range)).any() for keyframe in frozen)


@pytest.mark.parametrize("posed", [False, True])
def test_tiny_images_are_passed_over(walk, posed):
    stage, camera, colour = SlamStage(CONFIG), Camera(3, 2, 3.0, 3.0, 1.0, 0.5), np.zeros((2, 3, 3), np.uint8)
    for frame in walk:
        assert not stage.process(Frame(frame.stamp, camera, colour, None, frame.map_pose if posed else None)).keyframes


def test_uncertain_depth_neither_marks_nor_clears():
    mapper, pose = Mapper(), np.eye(4)
    colour, depth = np.zeros((CAMERA.height, CAMERA.width, 3), np.uint8), np.full((CAMERA.height, CAMERA.width), 2.02)
    variance = np.full(depth.shape, 0.01**2, np.float32)
    variance[:, CAMERA.width // 2 :] = 0.3**2
    view = 0.0, CAMERA, colour, depth.astype(np.float32), Viewpoint(pose, 0, pose)
    mapper.gaussians.fuse(Keyframe(0, *view, depth_variance=variance))
    points = np.array([(x, 0.0, z) for x in (-0.3, 0.3) for z in (1.0, 2.02)])
    assert mapper.grid.states(points).tolist() == [State.FREE, State.OCCUPIED, State.UNKNOWN, State.UNKNOWN]


def test_depth_that_a_drifted_scale_has_stretched_frees_no_obstacle(room):
    mapper, pose = Mapper(), aimed((-0.6, 0, 1.0), 0.2, 0.4)
    view = room.render(CAMERA, pose)
    surface = transform(pose, CAMERA.unproject(view.depth)).reshape(-1, 3)
    images = view.colour, view.depth * np.float32(1.15)
    variance = np.full_like(view.depth, 0.02**2)
    mapper.gaussians.fuse(Keyframe(0, 0.0, CAMERA, *images, Viewpoint(pose, 0, pose), depth_variance=variance))
    assert State.FREE not in mapper.grid.states(surface[surface[:, 2] > 0.1])
    assert len(mapper.grid.free_cells()) > 3000
