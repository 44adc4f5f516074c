"""Tracking on every TUM folder in DATA: error, time and the thickness of the map, beside Open3D's dense SLAM."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer
from scipy.spatial.transform import Rotation

from benchmarks.inputs import read_frames
from benchmarks.mappers import FreeOcc
from benchmarks.tables import header, row
from freeocc_ros.core.config import Config
from freeocc_ros.core.frames import Frame, Trajectory
from freeocc_ros.slam.stage import SlamStage

_VOXEL_M = 0.05


def ate_cm(estimate: Trajectory, truth: dict[float, np.ndarray]) -> float:
    """The RMS distance to the true positions, after the best rigid alignment."""
    ours, true = estimate.poses[:, :3, 3], np.array([truth[stamp][:3, 3] for stamp in estimate.stamps])
    ours, true = ours - ours.mean(axis=0), true - true.mean(axis=0)
    return 100 * float(Rotation.align_vectors(true, ours)[1] / np.sqrt(len(ours)))


def track(frames: list[Frame]) -> tuple[Trajectory, float]:
    """The path, and the mean milliseconds a frame with loops and the last optimisation included."""
    stage, start = SlamStage(Config()), time.perf_counter()
    for frame in frames:
        stage.process(frame)
    stage.finish()
    return stage.trajectory(), 1000 * (time.perf_counter() - start) / len(frames)


def track_with_open3d(frames: list[Frame]) -> tuple[Trajectory, float]:
    """Frame to model on a 1 cm TSDF, on all cores. The time is the median, and includes keeping that model."""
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
    return Trajectory(stamps, np.array(poses)), 1000 * float(np.median(seconds))


def occupied_voxels(frames: list[Frame]) -> int:
    mapper = FreeOcc(_VOXEL_M, every_frame=False)
    mapper.pipeline.run(frames)
    mapper.pipeline.finish()
    return len(mapper.cells()[0])


def main(data: Path, peer: bool = True) -> None:
    header("Recording", "Tracker", "ATE, cm", "Tracked, %", "ms a frame", "Occupied voxels over true poses'")
    for folder in sorted(data.glob("tum_*")):
        posed = read_frames(folder)
        truth = {sign * frame.stamp: frame.map_pose for frame in posed for sign in (1, -1)}
        frames = [replace(frame, map_pose=None) for frame in posed]
        track(frames[:10])  # loads the compiled loops

        def report(name: str, given: list[Frame], path: Trajectory, ms: float, ratio: float | str = "") -> None:
            row(folder.name, name, ate_cm(path, truth), round(100 * len(path.stamps) / len(given)), ms, ratio)  # noqa: B023

        report("freeocc_ros", frames, *track(frames), occupied_voxels(frames) / occupied_voxels(posed))
        report("every second frame", frames[::2], *track(frames[::2]))
        report("backwards", frames, *track([replace(frame, stamp=-frame.stamp) for frame in frames[::-1]]))
        if peer:
            report("Open3D", frames, *track_with_open3d(frames))


if __name__ == "__main__":
    typer.run(main)
