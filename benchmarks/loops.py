"""A rendered corridor loop with drifting odometry: how well the map closes, and how long the tracker ever waits."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import typer

from benchmarks.mappers import FreeOcc
from benchmarks.tables import header, row
from freeocc_ros.core.config import Config
from freeocc_ros.core.frames import Frame
from freeocc_ros.slam.stage import SlamStage
from scenes.film import film
from scenes.layouts import corridor_loop
from scenes.sensor import d435i
from scenes.truth import iou, voxel_truth

_VOXEL_M = 0.08
_DRIFT = 0.02
_WITH_PATH = "The same, and its corrected path"
_JUMP_BEFORE_END = 30  # frames


def wall_thickness(cells: np.ndarray) -> float:
    """Voxels through the outer wall beside the start, which both ends of the path see. One wall gives about 1."""
    x, y, z = ((cells + 0.5) * _VOXEL_M).T
    wall = cells[(x > 2.4) & (x < 4.6) & (y < 0.0) & (z > 0.7) & (z < 1.1)]
    return len(wall) / len(np.unique(wall[:, [0, 2]], axis=0))


def as_outside_slam(frames: list[Frame]) -> Iterator[Frame]:
    """Odometry is taken for the map pose, until `map` to `odom` jumps to the truth near the end."""
    closing = frames[-_JUMP_BEFORE_END]
    closed = closing.map_pose @ np.linalg.inv(closing.odometry_pose)
    for frame in frames:
        yield replace(frame, map_pose=(closed if frame.stamp >= closing.stamp else np.eye(4)) @ frame.odometry_pose)


def live_delays_ms(frames: list[Frame], rate: float = 30.0) -> tuple[np.ndarray, int]:
    """The time in `process` for each frame, with loops closed in the background; and how many were."""
    stage, delays = SlamStage(Config(), background=True), []
    for frame in frames:
        start = time.perf_counter()
        stage.process(frame)
        delays.append(time.perf_counter() - start)
        time.sleep(max(0.0, 1 / rate - delays[-1]))
    stage.finish()
    return 1000 * np.array(delays), stage.loops


def main(length: float = 44.0, contrast: float = 1.0, width: int = 640) -> None:
    layout, camera = corridor_loop(length, contrast=contrast), d435i(width, width * 3 // 4)
    path = layout.path(rate=6.0, speed=0.6)
    frames = list(film(layout.scene, path, camera, noise=True, odometry_drift=_DRIFT))
    truth = voxel_truth(layout.scene, path.poses[::2], camera.strided(2), _VOXEL_M).occupied
    tracked = [replace(frame, map_pose=None) for frame in frames]
    sources = {
        "True": (replace(frame, odometry_pose=None) for frame in frames),
        "Odometry alone": (replace(frame, map_pose=frame.odometry_pose) for frame in frames),
        "Tracked, with odometry": tracked,
        "An outside SLAM's jump": as_outside_slam(frames),
        _WITH_PATH: as_outside_slam(frames),
    }
    header("Poses", "IoU", "Wall, voxels thick", "Loops")
    for name, source in sources.items():
        mapper = FreeOcc(_VOXEL_M, every_frame=False)
        mapper.pipeline.run(source)
        if name == _WITH_PATH:
            mapper.pipeline.slam.follow_path(path)
        mapper.pipeline.finish()
        cells = mapper.cells()[0]
        row(name, 100 * iou(cells, truth), wall_thickness(cells), mapper.pipeline.slam.loops)

    delays, loops = live_delays_ms(tracked)
    header("Frames at 30 Hz", "Loops", "Median, ms", "99th percentile, ms", "Longest, ms")
    row(len(delays), loops, *np.percentile(delays, [50, 99, 100]).tolist())


if __name__ == "__main__":
    typer.run(main)
