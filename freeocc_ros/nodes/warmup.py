"""Runs each stage on a made-up scene, so that Numba has compiled or loaded its loops before real frames come.

As a program, it fills Numba's cache for all of them.
"""

import logging
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import cv2
import numpy as np

from freeocc_ros.core.camera import Camera
from freeocc_ros.core.config import Config
from freeocc_ros.core.frames import Frame, Keyframe, PoseCorrection, Viewpoint
from freeocc_ros.core.patches import PatchUpdate
from freeocc_ros.core.rotations import pose_from
from freeocc_ros.core.updates import BlockUpdate, FeatureView

_CAMERA = Camera(320, 240, 260.0, 260.0, 159.5, 119.5)
_POSE = pose_from((0.0, 0.0, 0.5), (-0.5, 0.5, -0.5, 0.5))  # level, half a metre above the floor


@contextmanager
def _quietly() -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def _frames() -> Iterator[Frame]:
    """A speckled floor and wall, and a box that is taken away and then put down elsewhere."""
    speckles = np.random.default_rng(0).integers(0, 255, (30, 40, 3), np.uint8)
    colour = cv2.resize(speckles, (_CAMERA.width, _CAMERA.height), interpolation=cv2.INTER_NEAREST)
    slopes = np.maximum(np.arange(_CAMERA.height) - _CAMERA.cy, 1e-3) / _CAMERA.fy
    for index in range(6):
        depth = np.minimum(0.5 / slopes, 2.0).astype(np.float32)[:, None].repeat(_CAMERA.width, 1)
        depth[80:160, 120:200] = 1.0 if index < 2 else 2.0 if index < 5 else 1.5
        yield Frame(0.1 * index, _CAMERA, colour, depth)


def _keyframes() -> Iterator[Keyframe]:
    for id, frame in enumerate(_frames()):
        yield Keyframe(
            id, frame.stamp, frame.camera, frame.colour, frame.depth, Viewpoint(_POSE, 0, _POSE), mount=_POSE
        )


@_quietly()
def slam(config: Config) -> None:
    from freeocc_ros.recordings.decoding.registration import register
    from freeocc_ros.slam.dynamics.body import count_contradictions
    from freeocc_ros.slam.dynamics.segments import surfaces
    from freeocc_ros.slam.stage import SlamStage

    for tracked in (False,) if config.slam.poses == "external" else (False, True):
        stage = SlamStage(Config())
        for frame in _frames():
            stage.process(frame if tracked else replace(frame, map_pose=_POSE))
        stage.finish()
    depth = np.ones((8, 8), np.float32)
    register(depth, _CAMERA, np.eye(4), _CAMERA)
    count_contradictions(depth, depth, _CAMERA.intrinsics, np.eye(4), surfaces(depth))
    if config.slam.poses != "external":
        _localise(next(_frames()))
    if not config.input.use_depth:
        stage, still = SlamStage(Config()), next(_frames())
        for step in range(8):  # past a wall
            stage.process(Frame(0.1 * step, _CAMERA, np.roll(still.colour, 10 * step, axis=1), None))


def _localise(frame: Frame) -> None:
    from freeocc_ros.slam.alignment.depth_frame import DepthFrame
    from freeocc_ros.slam.localisation.search import Search
    from freeocc_ros.slam.localisation.surfels import CELL_M, Scan, SurfaceMap, moved_surfels

    scan = Scan.of_view(DepthFrame(frame).thumbnail, CELL_M)
    Search(SurfaceMap(surfels=moved_surfels(scan.surfels, _POSE))).run(scan, _POSE)


@_quietly()
def gaussians() -> tuple[list[BlockUpdate], PatchUpdate]:
    from freeocc_ros.gaussians.stage import GaussianStage
    from freeocc_ros.storage.surface import surface_of

    stage, updates = GaussianStage(Config()), []
    stage.watch_changes()
    for keyframe in _keyframes():
        stage.fuse(keyframe)
        updates.append(stage.changes())
    features = np.ones((4, 4, 8), np.float16)
    stage.tag(FeatureView("made up", 0, keyframe.viewpoint, _CAMERA, np.asarray(keyframe.depth), features))
    moved = pose_from((0.1, 0.0, 0.0), (0.0, 0.0, 0.05, 1.0)) @ _POSE
    stage.correct(PoseCorrection(np.zeros(1, np.int64), moved[None], np.zeros(1, np.int64)))
    restored = GaussianStage(Config(), state := stage.state())
    surface_of(state)
    return [*updates, stage.changes(), restored.snapshot()], stage.patch_snapshot()


@_quietly()
def occupancy(config: Config) -> BlockUpdate:
    from freeocc_ros.navigation.distance import obstacle_distances
    from freeocc_ros.navigation.looks import LookFinder
    from freeocc_ros.occupancy.grid import VoxelGrid

    grid = VoxelGrid(config.map.voxel, config.device)
    for update in gaussians()[0]:
        grid.apply(update)
    LookFinder(grid, config.robot).next_look()
    obstacle_distances(grid, np.zeros((1, 3)))
    grid.read(np.zeros((1, 3)))
    grid.free()
    grid.occupied()
    return grid.snapshot()


def semantics() -> None:
    from freeocc_ros.semantics.coverage import Candidate

    keyframe = next(_keyframes())
    candidate = Candidate(keyframe, np.asarray(keyframe.depth), Config().map.max_range)
    candidate.discount([candidate.look()])


@_quietly()
def query() -> None:
    from freeocc_ros.occupancy.grid import VoxelGrid
    from freeocc_ros.query.phrases import Thing
    from freeocc_ros.query.search import Search
    from freeocc_ros.query.sectors import Sectors, updated_patches
    from freeocc_ros.query.vocabulary import Vocabulary

    voxels, patches = occupancy(Config(device="cpu")), gaussians()[1]
    grid = VoxelGrid(voxels.voxel)
    grid.apply(voxels)
    sectors = Sectors(grid, updated_patches(PatchUpdate(), patches))
    sectors.follow_voxels()
    words = Vocabulary(["this", "that"], np.eye(2, patches.codes.shape[1], dtype=np.float32))  # in place of a model
    for sector in sectors.current():
        Search(sector, words).find(sectors.patches, Thing("it"), words.embeddings[0], 0.0)


if __name__ == "__main__":
    with ProcessPoolExecutor(1) as pool:  # Numba compiles one function at a time
        tracking = pool.submit(slam, Config())
        query()
        semantics()
        tracking.result()
