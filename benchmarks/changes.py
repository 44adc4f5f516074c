"""Living in a saved map: what `diff` finds, thirty days in one flat, and how soon a large map is ready.

python -m benchmarks.changes diff --seeds 10 11 12
python -m benchmarks.changes days --days 30
python -m benchmarks.changes large --area 2000
"""

import argparse
import logging
import math
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.localisation import GEOMETRY, mapped
from benchmarks.tiling import tiled
from freeocc_ros.core.frames import Frame, Trajectory
from freeocc_ros.gaussians.state import MapState
from freeocc_ros.pipeline import Pipeline
from freeocc_ros.query.changes import Change
from freeocc_ros.storage.comparing import changes_between
from freeocc_ros.storage.map_file import load_map, save_map
from scenes.layouts import Layout, building
from scenes.paths import aimed, route
from scenes.scene import Box
from scenes.second_day import CAMERA, drive, first_day, later_day, move_furniture

_IN_VIEW_PIXELS = 300
_READY = """
import sys, time
from pathlib import Path
from freeocc_ros.core.config import Config
from freeocc_ros.storage.localising import localiser_for
localiser_for(Path(sys.argv[1]), Config())
print(time.process_time())
"""


def lived_in(state: MapState, frames: Iterable[Frame], extend: bool = False) -> tuple[MapState, Trajectory]:
    """The map with what differs today, and today's trusted poses."""
    pipeline = Pipeline(GEOMETRY, state, localise_only=not extend)
    pipeline.run(frames)
    return pipeline.finish(), pipeline.slam.trajectory()


def round_trip(layout: Layout) -> Trajectory:
    """The rooms in the other order, turning in each, with a lower camera."""
    centres = list(dict.fromkeys(tuple(stop[:2, 3]) for stop in layout.stops[::-1]))
    stops: list[np.ndarray] = []
    for index, centre in enumerate(centres):
        heading = math.atan2(stops[-1][1, 2], stops[-1][0, 2]) if stops else 0.0
        stops += [aimed((*centre, 0.7), heading - turn, 0.2) for turn in np.linspace(0, 2 * math.pi, 4)]
        stops += route(centres[index : index + 2], 0.7, 0.2)
    return drive(stops)


def touches(change: Change, box: Box) -> bool:
    return any(box.contains(place, 0.3) for place in (change.position, change.previous) if place)


def diff(seeds: list[int], area: float) -> None:
    print(
        "| Seed | Later map | Changes in view | Found | Of the moves, called moved | False | m² |\n"
        + "| --- " * 7
        + "|"
    )
    for seed in seeds:
        layout, rng = building(area, seed), np.random.default_rng(seed)
        scene, first, path = layout.scene, drive(layout.stops), round_trip(layout)
        old = mapped(first_day(scene, first))
        moves = move_furniture(scene, 0.3, path.poses[:, :2, 3], rng)
        ids = np.concatenate([scene.render(CAMERA, pose).ids.ravel() for pose in path.poses[::4]])
        seen = [move for move in moves if np.count_nonzero(ids == scene.names.index(move.name)) > _IN_VIEW_PIXELS]
        taken = next(name for name in scene.boxes() if "chair" in name and all(name != move.name for move in moves))
        truths = [[move.before, move.after] for move in seen] + [[scene.box(taken)]]
        scene.remove(taken)
        frames = list(later_day(scene, path))
        for kind, new in (("Localised, then saved", lived_in(old, frames)[0]), ("Mapped apart", mapped(frames))):
            changes = changes_between(old, new, GEOMETRY)
            reports = [[one for one in changes if any(touches(one, box) for box in boxes)] for boxes in truths]
            false = [one for one in changes if not any(one in some for some in reports)]
            called = sum(any(one.change == "moved" for one in some) for some in reports[:-1])
            row = seed, kind, len(truths), sum(map(bool, reports)), f"{called} of {len(seen)}", len(false), area
            print("|", " | ".join(map(str, row)), "|", flush=True)
            print(*(f"False: {one}\n" for one in false), end="", file=sys.stderr)


def days(count: int, extend: bool) -> None:
    """Each day a fifth of the furniture is moved. The robot opens the file, drives through and saves it again."""
    layout, rng = building(50, seed=10), np.random.default_rng(0)
    paths = drive(layout.stops), round_trip(layout)
    print("| Day | File MB | Map in memory MB | Pose error, RMS m | Frames with a pose |\n" + "| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        save_map(file := Path(folder) / "flat.map", mapped(first_day(layout.scene, paths[0])))
        for day in range(2, count + 1):
            path = paths[1] if day % 2 == 0 else paths[0]
            move_furniture(layout.scene, 0.2, path.poses[:, :2, 3], rng)
            state, found = lived_in(load_map(file), later_day(layout.scene, path, day), extend)
            save_map(file, state)
            rows = np.rint((found.stamps - path.stamps[0]) % 86_400.0 * 5.0).astype(int)
            errors = np.linalg.norm(found.poses[:, :3, 3] - path.poses[rows, :3, 3], axis=1)
            print(
                f"| {day} | {file.stat().st_size / 1e6:.2f} | {_megabytes_held(file):.1f} "
                f"| {np.sqrt(np.mean(errors**2)):.3f} | {len(rows)} of {len(path.stamps)} |",
                flush=True,
            )


def _megabytes_held(file: Path) -> float:
    tracemalloc.start()
    pipeline = Pipeline(GEOMETRY, load_map(file), localise_only=True)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    del pipeline
    return held / 1e6


def large(area: float) -> None:
    """Copies of a 100 m² map, with the most views that a file keeps."""
    layout = building(100, seed=10)
    state = mapped(first_day(layout.scene, drive(layout.stops)))
    tracking, rows = state.tracking, np.arange(1000) % len(state.tracking.keyframes)
    views = [
        replace(
            tracking.snapshots[row],
            grey=np.append(tracking.snapshots[row].grey, list(n.to_bytes(2, "big"))).astype(np.uint8),
        )
        for n, row in enumerate(rows.tolist())
    ]
    state = replace(
        tiled(state, round(area / 100)), tracking=replace(tracking, keyframes=tracking.keyframes[rows], snapshots=views)
    )
    with tempfile.TemporaryDirectory() as folder:
        save_map(file := Path(folder) / "large.map", state)
        for _ in range(2):  # the first may compile
            start = time.perf_counter()
            seconds = float(subprocess.check_output([sys.executable, "-c", _READY, str(file)]))
        print(
            f"{area:.0f} m², {file.stat().st_size / 1e6:.0f} MB: a new process is ready after "
            f"{time.perf_counter() - start:.1f} s ({seconds:.1f} s of CPU time)."
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=["diff", "days", "large"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[10, 11, 12])
    parser.add_argument("--area", type=float)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--extend", action="store_true", help="Map on each day, as `map --resume` does.")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    if given.kind == "diff":
        diff(given.seeds, given.area or 100)
    elif given.kind == "days":
        days(given.days, given.extend)
    else:
        large(given.area or 2000)
