"""Every offline command as a user runs it, start-up included: on a flat, and on ten times as much."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import typer

from benchmarks.inputs import read_frames
from benchmarks.tables import header, row
from benchmarks.tiling import tiled
from freeocc_ros.core.config import Config
from freeocc_ros.storage.indexing import save_indexed
from freeocc_ros.storage.map_file import load_map, save_map
from scenes.bag import write_bag
from scenes.film import film
from scenes.layouts import building

FREEOCC = Path(sys.executable).with_name("freeocc")
FORMATS = ("npz", "ply", "splat", "nav2", "octomap", "tum")

# A process inherits its parent's peak memory, so a small one starts the command.
_STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure(*arguments: object, repeats: int = 3, **environment: str) -> tuple[float, int]:
    """The median seconds, and the peak megabytes."""
    command = [sys.executable, "-c", _STOPWATCH, FREEOCC, *map(str, arguments)]
    runs = [
        subprocess.check_output(command, stderr=subprocess.PIPE, env=os.environ | environment) for _ in range(repeats)
    ]
    seconds, kilobytes = np.median([np.array(run.split(), float) for run in runs], axis=0)
    return float(seconds), round(kilobytes / 1000)


def load_and_save(path: Path, scratch: Path) -> str:
    start, state = time.perf_counter(), load_map(path)
    loaded = time.perf_counter()
    save_map(scratch / "out.map", state)
    return f"{loaded - start:.2f} and {time.perf_counter() - loaded:.2f}"


def reading(flat: Path, scratch: Path) -> None:
    large = scratch / "large.map"
    save_indexed(large, tiled(load_map(flat), 10), Config())  # as `freeocc map` does
    header("Command", "A flat: s, peak MB", "Ten flats: s, peak MB")

    def timed(name: str, command: str, *options: object) -> None:
        runs = measure(command, flat, *options), measure(command, large, *options, repeats=1)
        row(name, *("{:.2f}, {}".format(*run) for run in runs))

    row("`load_map` and `save_map` from Python, s", *(load_and_save(path, scratch) for path in (flat, large)))
    timed("`info`", "info")
    timed("`query`", "query", "grey sofa")
    for format in FORMATS:
        timed(f"`export --format {format}`", "export", "--format", format, "-o", scratch / f"out.{format}")
    timed("`view -o PNG`", "view", "-o", scratch / "out.png")


def mapping(data: Path, scratch: Path) -> None:
    header("`map --no-semantics`, VGA", "Frames", "External poses: frames a second", "Tracked: frames a second")

    def timed(name: str, source: Path, frames: int, repeats: int = 3) -> None:
        command = "map", source, "-o", scratch / "out.map", "--no-semantics", "--poses"
        row(
            name,
            frames,
            *(round(frames / measure(*command, poses, repeats=repeats)[0]) for poses in ("external", "track")),
        )

    frames = read_frames(data / "tum_fr1_rpy_start")
    timed("tum_fr1_rpy_start, folder", data / "tum_fr1_rpy_start", len(frames))
    for name, options in (("MCAP", {}), ("SQLite", {"storage": "sqlite3"}), ("compressed MCAP", {"compressed": True})):
        write_bag(scratch / name, frames, **options)
        timed(f"The same, {name}", scratch / name, len(frames))
    layout = building(100)
    path = layout.path(rate=30)
    write_bag(scratch / "long", film(layout.scene, path, noise=True))
    timed("Four rendered rooms, MCAP", scratch / "long", len(path.stamps), repeats=1)


def main(data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        flat = scratch / "flat.map"
        small = "map", data / "tum_fr3_cabinet", "-o", scratch / "out.map", "--no-semantics"
        header("Command", "Seconds", "Peak MB")
        row("`--help`", *measure("--help"))
        row("`map --no-semantics`, 58 frames, first run", *measure(*small, repeats=1, NUMBA_CACHE_DIR=str(scratch)))
        row("The same, later runs", *measure(*small))
        row("`map` of a flat, with semantics", *measure("map", data / "replica_apartment_b", "-o", flat, repeats=1))
        reading(flat, scratch)
        mapping(data, scratch)


if __name__ == "__main__":
    typer.run(main)
