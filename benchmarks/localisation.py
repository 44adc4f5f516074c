"""Localising in a saved map: from many starts in rendered buildings, and on a real recording.

python -m benchmarks.localisation rendered --seeds 10 11 12
python -m benchmarks.localisation real DATA/hololens_office
"""

import argparse
import itertools
import logging
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.frames import Frame, Trajectory
from freeocc_ros.core.poses import transform
from freeocc_ros.gaussians.state import MapState
from freeocc_ros.pipeline import Pipeline
from freeocc_ros.recordings.opening import open_recording
from freeocc_ros.slam.localisation.initial_pose import InitialPose
from freeocc_ros.slam.localisation.surfels import SurfaceMap
from freeocc_ros.slam.stage import SlamStage
from freeocc_ros.storage.surface import surface_of
from scenes.layouts import Layout, building, corridor_loop, twin_rooms
from scenes.paths import aimed, route
from scenes.second_day import drive, first_day, later_day, move_furniture

GEOMETRY = build_config({"semantics.enabled": False})
WRONG_M = 0.3


def mapped(frames: Iterable[Frame]) -> MapState:
    pipeline = Pipeline(GEOMETRY)
    pipeline.run(frames)
    return pipeline.finish()


def localiser(state: MapState, surface: SurfaceMap) -> SlamStage:
    return SlamStage(GEOMETRY, state.next_keyframe_id, memory=state.tracking, surface=surface, localise_only=True)


def the_other_way(layout: Layout, height: float = 0.6) -> Trajectory:
    """Back along the places of its path, with a lower camera that looks ahead."""
    places = [tuple(stop[:2, 3]) for stop in layout.stops[::-1]]
    return drive(route([place for place, _ in itertools.groupby(places)], height, pitch=0.2))


@dataclass(frozen=True)
class Start:
    found_after: float  # m
    error_at_2_m: float
    worst: float  # of all poses that were given out


def start(stage: SlamStage, frames: list[Frame], poses: np.ndarray, metres: float) -> Start:
    """It drives so far, or less once it has been found and has gone 2 m."""
    travelled = np.cumsum(np.linalg.norm(np.diff(poses[:, :3, 3], axis=0, prepend=poses[:1, :3, 3]), axis=1))
    found, error, worst = math.inf, math.inf, 0.0
    for frame, truth, way in zip(frames, poses, travelled, strict=False):
        pose = stage.process(frame).pose
        now = math.inf if pose is None else math.dist(pose[:3, 3], truth[:3, 3])
        if pose is not None:
            found, worst = min(found, way), max(worst, now)
        error = now if way <= 2.0 else error
        if way > metres or (way > 2.0 and found < way - 0.5):
            break
    return Start(found, error, worst)


def starts(name: str, layout: Layout, seed: int, count: int, path: Trajectory | None = None) -> None:
    rng, first, path = np.random.default_rng(seed), drive(layout.stops), path or the_other_way(layout)
    state = mapped(first_day(layout.scene, first))
    move_furniture(layout.scene, 0.2, np.vstack([first.poses, path.poses])[:, :2, 3], rng)
    frames, surface, hinted, blind = list(later_day(layout.scene, path)), surface_of(state), [], []
    left = np.cumsum(np.linalg.norm(np.diff(path.poses[::-1, :3, 3], axis=0), axis=1))[::-1]
    began = time.process_time()
    for at in rng.choice(np.flatnonzero(left > 5.0), count, replace=False):
        pose, angle, stage = path.poses[at], rng.uniform(0, 2 * math.pi), localiser(state, surface)
        yaw = math.atan2(pose[1, 2], pose[0, 2]) + rng.choice([-1, 1]) * math.radians(20.0)
        stage.start_from(InitialPose(pose[0, 3] + 0.5 * math.cos(angle), pose[1, 3] + 0.5 * math.sin(angle), yaw))
        hinted.append(start(stage, frames[at:], path.poses[at:], 2.0))
        blind.append(start(localiser(state, surface), frames[at:], path.poses[at:], 5.0))
    print(
        f"| {name} | {sum(one.error_at_2_m < 0.1 for one in hinted)} of {count} "
        f"| {sum(one.found_after <= 5.0 for one in blind)} of {count} "
        f"| {np.median([one.found_after for one in blind]):.1f} "
        f"| {sum(one.worst > WRONG_M for one in hinted + blind)} | {max(one.worst for one in hinted + blind):.2f} "
        f"| {time.process_time() - began:.0f} |",
        flush=True,
    )


def out_of_the_twins() -> Trajectory:
    """It looks round each room, from the second to the first, and leaves by the corridor."""
    stops = []
    for x in (6.0, 0.0):
        stops += route([(x + 1.5, 0), (x, 0), (x, 2.6)], 0.6, 0.2)
        stops += [aimed((x, 2.6, 0.6), yaw, 0.2) for yaw in (np.pi / 2, np.pi, -np.pi / 2)]
        stops += route([(x, 2.6), (x, 0), (x - 1.5, 0)], 0.6, 0.2)
    return drive([*stops, *route([(-1.5, 0), (3, 0)], 0.6, 0.2)])


def rendered(seeds: list[int], count: int) -> None:
    print("| Place | Hinted: within 10 cm at 2 m | No hint: found within 5 m | Median m | Wrong | Worst m | CPU s |")
    print("| --- " * 7 + "|")
    for seed in seeds:
        starts(f"150 m² of rooms, {seed}", building(150, seed), seed, count)
        starts(f"Corridor loop, {seed}", corridor_loop(seed=seed), seed, count)
        starts(f"Twin rooms, {seed}", twin_rooms(seed), seed, count, out_of_the_twins())


def real(folder: Path) -> None:
    """The first two thirds are the map. A later frame overlaps it if half its points lie within 10 cm of a surfel."""
    frames = list(open_recording(folder, GEOMETRY.input).frames())
    state = mapped(frames[: 2 * len(frames) // 3])
    stage = localiser(state, surface := surface_of(state))
    later = frames[2 * len(frames) // 3 :]
    at_once = [stage.process(replace(frame, map_pose=None)).pose for frame in later]
    path = stage.trajectory()
    in_the_end = dict(zip(path.stamps.tolist(), path.poses, strict=True))
    report("As they came", later, at_once, surface)
    report("With hindsight", later, [in_the_end.get(frame.stamp) for frame in later], surface)


def report(title: str, frames: list[Frame], poses: list[np.ndarray | None], surface: SurfaceMap) -> None:
    tree, rows = KDTree(surface.surfels[:, :3]), []
    for frame, pose in zip(frames, poses, strict=True):
        truth, depth = frame.map_pose, frame.depth
        points = transform(truth, frame.camera.unproject(depth)[depth > 0][::50])
        overlaps = len(points) and (tree.query(points, distance_upper_bound=0.1)[0] < 0.1).mean() >= 0.5
        rows.append((overlaps, math.nan if pose is None else math.dist(pose[:3, 3], truth[:3, 3])))
    overlapping, errors = np.array(rows).T
    print(
        f"{title}: {np.mean(errors[overlapping > 0] < 0.1):.1%} of {overlapping.sum():.0f} overlapping frames "
        f"lie within 10 cm. {np.isfinite(errors).sum()} of {len(errors)} have a pose: "
        f"median {np.nanmedian(errors):.3f} m, "
        f"worst {np.nanmax(errors):.3f} m."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=["rendered", "real"])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[10, 11, 12])
    parser.add_argument("--starts", type=int, default=10)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    rendered(arguments.seeds, arguments.starts) if arguments.kind == "rendered" else real(arguments.folder)
