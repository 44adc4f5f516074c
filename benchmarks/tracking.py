"""Tracking on every real recording in DATA, as it is and degraded, beside Open3D's dense SLAM and SIFT odometry."""

import time
from collections import deque
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import typer
from scipy.spatial.transform import Rotation

from benchmarks.degradations import DEGRADATIONS
from benchmarks.inputs import read_frames
from benchmarks.mappers import FreeOcc
from benchmarks.tables import header, row
from freeocc_ros.core.config import Config
from freeocc_ros.core.frames import Frame, Trajectory
from freeocc_ros.core.poses import transform
from freeocc_ros.slam.alignment.pyramid import looked_up
from freeocc_ros.slam.rigid import from_twist, inverse
from freeocc_ros.slam.stage import SlamStage

_VOXEL_M = 0.05
_SIFT_INLIERS = 10


def recordings(data: Path) -> list[Path]:
    """The rendered flat's views are too far apart to track."""
    return [path.parent for path in sorted(data.glob("*/groundtruth.txt")) if not (path.parent / "label").exists()]


def ate_cm(estimate: Trajectory, posed: list[Frame]) -> float:
    """The RMS distance to the true positions, after the best rigid alignment."""
    truth = {frame.stamp: frame.map_pose[:3, 3] for frame in posed}
    ours, true = estimate.poses[:, :3, 3], np.array([truth[stamp] for stamp in estimate.stamps])
    ours, true = ours - ours.mean(axis=0), true - true.mean(axis=0)
    return 100 * float(Rotation.align_vectors(true, ours)[1] / np.sqrt(len(ours)))


def track(posed: list[Frame]) -> tuple[Trajectory, list[float]]:
    """The path in the map, and the seconds of each frame with its loops. The last has the final optimisation too."""
    stage, seconds = SlamStage(Config()), []
    for frame in posed:
        start = time.perf_counter()
        stage.process(replace(frame, map_pose=None))
        if frame is posed[-1]:
            stage.finish()
        seconds.append(time.perf_counter() - start)
    return stage.trajectory(), seconds


def track_with_sift(frames: list[Frame]) -> tuple[Trajectory, list[float]]:
    """PnP against the last three frames, with no loop closing. A frame that fails keeps the pose before it."""
    sift, matcher, known = cv2.SIFT.create(1000, contrastThreshold=0.01), cv2.BFMatcher(), deque(maxlen=3)
    poses, seconds = [np.eye(4)], []
    for frame in frames:
        start, pose = time.perf_counter(), poses[-1]
        corners, descriptors = sift.detectAndCompute(cv2.cvtColor(frame.colour, cv2.COLOR_RGB2GRAY), None)
        pixels = np.reshape([corner.pt for corner in corners], (-1, 2))
        matched = [
            (*points[best.trainIdx], *pixels[best.queryIdx])
            for points, theirs in known
            for best, second in matcher.knnMatch(descriptors, theirs, k=2)
            if best.distance < 0.8 * second.distance
        ]
        if len(matched) >= _SIFT_INLIERS:
            world, image = (np.ascontiguousarray(part) for part in np.split(np.array(matched), [3], axis=1))
            found, *motion, inliers = cv2.solvePnPRansac(
                world, image, frame.camera.matrix, None, None, None, False, 500, 3
            )
            if found and len(inliers) >= _SIFT_INLIERS:
                pose = inverse(from_twist(np.concatenate(motion).ravel()))
        filled = np.where(frame.depth > 0, frame.depth, cv2.dilate(frame.depth, None))
        points = looked_up(frame.camera.unproject(filled), pixels)
        if (ranged := points[:, 2] > 0).sum() > 1:
            known.append((transform(pose, points[ranged]), descriptors[ranged]))
        poses.append(pose)
        seconds.append(time.perf_counter() - start)
    return Trajectory(np.array([frame.stamp for frame in frames]), np.array(poses[1:])), seconds


def track_with_open3d(frames: list[Frame]) -> tuple[Trajectory, list[float]]:
    """Frame to model on a 1 cm TSDF, on all cores. The time includes keeping that model."""
    import open3d

    open3d.utility.set_verbosity_level(open3d.utility.VerbosityLevel.Error)  # its warnings would land in the table
    tensor, image, slam = open3d.core.Tensor, open3d.t.geometry.Image, open3d.t.pipelines.slam
    camera, cpu, pose = frames[0].camera, open3d.core.Device("CPU:0"), np.eye(4)
    model = slam.Model(0.01, 16, 20_000, tensor(pose), cpu)  # voxel, block side, blocks
    live, predicted = (slam.Frame(camera.height, camera.width, tensor(camera.matrix), cpu) for _ in range(2))
    depths = {"depth_scale": 5000.0, "depth_max": 4.0}
    poses, seconds = [], []
    for index, frame in enumerate(frames):
        live.set_data_from_image("depth", image(np.rint(frame.depth * 5000).astype(np.uint16)))
        live.set_data_from_image("color", image(frame.colour))
        start = time.perf_counter()
        try:
            if index:
                pose = pose @ model.track_frame_to_model(live, predicted, **depths).transformation.numpy()
        except RuntimeError:  # a singular system: it is lost for good
            break
        model.update_frame_pose(index, tensor(pose))
        model.integrate(live, **depths)
        model.synthesize_model_frame(predicted, enable_color=False, **depths)
        seconds.append(time.perf_counter() - start)
        poses.append(pose)
    stamps = np.array([frame.stamp for frame in frames[: len(poses)]])
    return Trajectory(stamps, np.array(poses)), seconds


def occupied_voxels(frames: list[Frame]) -> int:
    mapper = FreeOcc(_VOXEL_M, every_frame=False)
    mapper.pipeline.run(frames)
    mapper.pipeline.finish()
    return len(mapper.cells()[0])


def main(data: Path, peers: bool = True) -> None:
    times = "Median ms", "Mean ms"
    header("Recording", "Tracker", "ATE, cm", "In one map, %", *times, "Occupied voxels over true poses'")
    for folder in recordings(data):
        posed = read_frames(folder)
        track(posed[:10])  # loads the compiled loops
        runs = [(name, track, degrade) for name, degrade in DEGRADATIONS.items()]
        runs += [("SIFT", track_with_sift, list), ("Open3D", track_with_open3d, list)] if peers else []
        for name, tracker, degrade in runs:
            given = degrade(posed)
            path, seconds = tracker(given)
            ratio = ""
            if name == "as recorded":
                ratio = occupied_voxels([replace(frame, map_pose=None) for frame in posed]) / occupied_voxels(posed)
            share, ms = 100 * len(path.stamps) / len(given), 1000 * np.array(seconds)
            row(folder.name, name, ate_cm(path, given), share, float(np.median(ms)), float(ms.mean()), ratio)


if __name__ == "__main__":
    typer.run(main)
