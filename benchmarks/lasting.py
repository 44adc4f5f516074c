"""What a map costs as it ages: revisits, standing still, removals, resuming and whole buildings. All rendered."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import psutil
import typer

from benchmarks.mappers import FreeOcc
from benchmarks.tables import header, row
from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.frames import MAIN, Frame, PoseCorrection, Trajectory
from freeocc_ros.gaussians.state import SubmapState
from freeocc_ros.pipeline import Pipeline
from freeocc_ros.storage.map_file import load_map, save_map
from scenes.film import film
from scenes.interior import FLOOR, Palette
from scenes.layouts import Layout, building, furnished_room
from scenes.paths import look_at, timed
from scenes.sensor import noisy_depth
from scenes.shapes import box
from scenes.truth import iou

app = typer.Typer(add_completion=False)
GEOMETRY = {"semantics.enabled": False}


def walk(layout: Layout, seed: int = 0) -> Iterable[Frame]:
    """Each seed has its own noise, and strays from the path by a few centimetres."""
    path = layout.path(rate=10)
    poses = path.poses.copy()
    poses[:, :2, 3] += np.random.default_rng(seed).uniform(-0.05, 0.05, 2)
    return film(layout.scene, Trajectory(path.stamps + 1000 * seed, poses), noise=True, seed=seed)


@app.command()
def revisit() -> None:
    header("Walk through 100 m²", "Gaussians", "Added, %")
    pipeline, layout, before = Pipeline(build_config(GEOMETRY)), building(100), 0
    for seed in range(3):
        pipeline.run(walk(layout, seed))
        count = len(pipeline.gaussians)
        row(seed + 1, count, 100 * (count / before - 1) if before else "")
        before = count


@app.command()
def still(minutes: float = 60.0) -> None:
    """The noise is drawn afresh for each frame."""
    header("Standing still at 30 Hz", "Keyframes", "Gaussians")
    layout, pipeline, rng = furnished_room(), Pipeline(build_config(GEOMETRY)), np.random.default_rng(0)
    (clean,) = film(layout.scene, timed(layout.stops[:1]))
    for index in range(1, (frames := round(minutes * 60 * 30)) + 1):
        pipeline.process(replace(clean, stamp=index / 30, depth=noisy_depth(clean.depth, rng)))
        if index in (60, frames):
            row(f"{index / 30:.0f} s", pipeline.tally.fused, len(pipeline.gaussians))


@app.command()
def resume() -> None:
    layout, config = building(50), build_config(GEOMETRY)
    whole, first, half = Pipeline(config), Pipeline(config), len(layout.path(rate=10).stamps) // 2
    whole.run(walk(layout))
    frames = iter(walk(layout))
    first.run(islice(frames, half))
    with tempfile.TemporaryDirectory() as folder:
        save_map(Path(folder) / "half.map", first.finish())
        second = Pipeline(config, load_map(Path(folder) / "half.map"))
    second.run(frames)
    header("Two halves against one run", "Overlap, %")
    row("Occupied", 100 * iou(whole.grid.occupied()["cell"], second.grid.occupied()["cell"]))
    row("Free", 100 * iou(whole.grid.free_cells(), second.grid.free_cells()))


@app.command()
def removal() -> None:
    """A crate stands before a still camera for ten seconds, and is then taken away."""
    header("Distance, m", "Frames until none of it is left")
    for distance in (1.0, 2.0, 3.5):
        scene, pipeline = furnished_room().scene, Pipeline(build_config(GEOMETRY))
        scene.add("crate", box((2.0 - distance, -0.5, FLOOR + 0.6), (0.4, 0.4, 0.8), Palette(1).paint()))
        place, pose = scene.box("crate"), look_at((2.2, -0.5, 1.0), (2.0 - distance, -0.5, 0.6))
        frames = film(scene, Trajectory(np.arange(400) / 30, np.array([pose] * 400)), noise=True)
        pipeline.run(islice(frames, 300))
        scene.remove("crate")
        for count, frame in enumerate(frames, 1):
            pipeline.process(frame)
            if not place.contains(pipeline.grid.occupied()["point"], 0.05).any():
                row(distance, count)
                break


def correction_seconds(pipeline: Pipeline, submaps: list[SubmapState], shift: float) -> float:
    """To move some submaps and project what that changes."""
    poses = np.array([submap.anchor_pose for submap in submaps])
    poses[:, 0, 3] += shift
    ids, start = np.array([submap.id for submap in submaps]), time.perf_counter()
    pipeline.gaussians.correct(PoseCorrection(ids, poses, np.full(len(ids), MAIN)))
    _ = pipeline.grid
    return time.perf_counter() - start


@app.command()
def grow(area: float) -> None:
    """One row of `scale`. A frame's time is the median over the last 100 m², and a correction moves five submaps."""
    layout, mapper = building(area), FreeOcc(0.05)
    frames = film(layout.scene, layout.path(rate=3, speed=1.0, turn_rate=1.2), noise=True)
    spent, pipeline = list(map(mapper.add, frames)), mapper.pipeline
    resident, newest = psutil.Process().memory_info().rss, pipeline.finish().main.submaps[-5:]
    frame = float(np.median(spent[-round(len(spent) * 100 / area) :]))
    correction = float(np.median([correction_seconds(pipeline, newest, 0.03 * step) for step in range(1, 8)]))
    row(f"{area:.0f}", len(spent), len(pipeline.gaussians), 1000 * frame, 1000 * correction, resident // 10**6)


@app.command()
def scale() -> None:
    header("Floor, m²", "Frames", "Gaussians", "ms a frame", "ms a correction", "Resident, MB")
    for area in ("200", "2000"):
        subprocess.run([sys.executable, "-m", __spec__.name, "grow", area], check=True)


if __name__ == "__main__":
    app()
