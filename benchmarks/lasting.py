"""What a map costs as it ages and grows: revisits, standing still, resuming, and whole buildings. All rendered."""

import subprocess
import sys
import tempfile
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
from freeocc_ros.core.frames import Frame, Trajectory
from freeocc_ros.occupancy.ground import GroundMapper
from freeocc_ros.pipeline import Pipeline
from freeocc_ros.storage.map_file import load_map, save_map
from scenes.film import film
from scenes.layouts import Layout, building, furnished_room
from scenes.paths import timed
from scenes.sensor import noisy_depth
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
def grow(area: float, budget: int = 1024, keep: Path | None = None) -> None:
    """One row of `scale`. Times are medians over the last 100 m²."""
    layout, mapper = building(area), FreeOcc(0.05)
    pipeline = mapper.pipeline = Pipeline(
        build_config(GEOMETRY | {"map.memory_budget": budget, "slam.every_frame": True})
    )
    ground, spent = GroundMapper(pipeline.grid, build_config({}).robot), []
    for frame in film(layout.scene, layout.path(rate=3, speed=1.0, turn_rate=1.2), noise=True):
        spent.append(mapper.add(frame))
    ground.current()
    resident = psutil.Process().memory_info().rss
    with tempfile.TemporaryDirectory() as folder:
        save_map(path := keep or Path(folder) / "building.map", pipeline.finish())
        size = path.stat().st_size
    last = 1000 * float(np.median(spent[-round(len(spent) * 100 / area) :]))
    row(f"{area:.0f}", budget, len(spent), len(pipeline.gaussians), last, resident // 10**6, size / 1e6 / area)


@app.command()
def scale() -> None:
    header("Floor, m²", "Budget, MB", "Frames", "Gaussians", "ms a frame", "Resident, MB", "File, MB/m²")
    for arguments in (["200"], ["2000"], ["2000", "--budget", "128"]):
        subprocess.run([sys.executable, "-m", __spec__.name, "grow", *arguments], check=True)


if __name__ == "__main__":
    app()
