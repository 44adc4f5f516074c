"""Mapping from colour alone, against the RGB-D map of the same frames: every folder in DATA, and rendered scenes."""

import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from benchmarks.inputs import read_frames
from benchmarks.tables import header, row
from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import Frame, Trajectory
from freeocc_ros.core.poses import transform
from freeocc_ros.evaluation.alignment import align
from freeocc_ros.occupancy.grid import State, VoxelGrid
from freeocc_ros.pipeline import Pipeline
from freeocc_ros.recordings.opening import open_recording
from scenes.film import film
from scenes.interior import FLOOR
from scenes.layouts import corridor_loop, furnished_room
from scenes.motion import odometry
from scenes.sensor import d435i

NEAR_M = 0.1
_FITTING_ROUNDS, _PAIRED_SHARE = 40, 0.7
_COLOUR_ONLY = {"input.use_depth": False}
_SCORES = (
    "Within 10 cm %",
    "Coverage %",
    "Surface called free %",
    "and 10 cm from any obstacle %",
    "Free found %",
    "Frames/s",
)


def mapped(frames: list[Frame], settings: dict[str, object]) -> tuple[Pipeline, float]:
    """Also the frames a second, decoding excluded."""
    pipeline, start = Pipeline(build_config({"semantics.enabled": False} | settings)), time.perf_counter()
    pipeline.run(frames)
    pipeline.finish()
    return pipeline, len(frames) / (time.perf_counter() - start)


def compare(grid: VoxelGrid, surface: np.ndarray, space: np.ndarray, true_from_map: np.ndarray) -> list[float]:
    """`surface` is the centres of the RGB-D map's occupied voxels, and `space` of some of its free ones."""
    occupied = transform(true_from_map, grid.centres(grid.occupied()["cell"]))
    near = KDTree(surface).query(occupied)[0] <= NEAR_M + 1e-4
    covered = KDTree(occupied).query(surface)[0] <= NEAR_M + 1e-4
    map_from_true = np.linalg.inv(true_from_map)
    free, found = (grid.states(transform(map_from_true, points)) == State.FREE for points in (surface, space))
    return [100.0 * mask.sum() / max(len(mask), 1) for mask in (near, covered, free, free & ~covered, found)]


def fitted(grid: VoxelGrid, surface: np.ndarray, true_from_map: np.ndarray) -> np.ndarray:
    """The motion, turned and shifted until the map lies on the surface. A short path alone leaves degrees open."""
    tree, points = KDTree(surface), grid.occupied()["point"]
    for _ in range(_FITTING_ROUNDS):
        moved = transform(true_from_map, points)
        distances, nearest = tree.query(moved)
        paired = distances < np.quantile(distances, _PAIRED_SHARE)
        ours, theirs = moved[paired], surface[nearest[paired]]
        step = np.eye(4)
        step[:3, :3] = Rotation.align_vectors(theirs - theirs.mean(axis=0), ours - ours.mean(axis=0))[0].as_matrix()
        step[:3, 3] = theirs.mean(axis=0) - step[:3, :3] @ ours.mean(axis=0)
        true_from_map = step @ true_from_map
    return true_from_map


def path_of(frames: list[Frame]) -> Trajectory:
    return Trajectory(np.array([frame.stamp for frame in frames]), np.array([frame.map_pose for frame in frames]))


def recordings(data: Path, only: str) -> Iterator[tuple[str, list[Frame], list[Frame]]]:
    """Each with depth and without. Colour has stamps of its own, so a folder is read twice."""
    for folder in sorted(path.parent for path in data.glob("*/rgb.txt") if only in path.parent.name):
        frames = open_recording(folder, build_config(_COLOUR_ONLY).input).frames()
        posed = [frame for frame in frames if frame.map_pose is not None]
        wheels = odometry(path_of(posed), 0.02)
        yield (
            folder.name,
            read_frames(folder),
            [replace(a, odometry_pose=b) for a, b in zip(posed, wheels, strict=True)],
        )
    scenes = {"room": furnished_room(), "plain room": furnished_room(contrast=0.0), "corridor": corridor_loop(20.0)}
    for name, layout in scenes.items():
        if only not in f"rendered {name}":
            continue
        frames = list(film(layout.scene, layout.path(), d435i(424, 240), noise=True, odometry_drift=0.02))
        yield f"rendered {name}", frames, [replace(frame, depth=None) for frame in frames]


def tracked(frames: list[Frame], surface: np.ndarray, space: np.ndarray, scale_by: str) -> list[object]:
    truth = path_of(frames)
    height = frames[0].map_pose[2, 3] - FLOOR if scale_by == "height" else 0.0
    frames = [replace(frame, odometry_pose=frame.odometry_pose if scale_by == "odometry" else None) for frame in frames]
    try:
        pipeline, rate = mapped(frames, _COLOUR_ONLY | {"slam.poses": "track", "robot.camera_height": height})
        fit = align(pipeline.slam.trajectory(), truth, with_scale=True)
    except UserError as error:
        return [error]
    if not len(pipeline.grid.occupied()):
        return [100.0 * fit.poses / len(frames), 100.0 * fit.error, "no map"]
    scale = 100.0 * (1.0 / fit.scale - 1.0) if pipeline.grid.scaled else "unscaled"
    scores = compare(pipeline.grid, surface, space, fit.true_from_map)
    refitted = compare(pipeline.grid, surface, space, fitted(pipeline.grid, surface, fit.true_from_map))
    both = [f"{by_path:.1f}, {by_surface:.1f}" for by_path, by_surface in zip(scores, refitted, strict=True)]
    return [100.0 * fit.poses / len(frames), 100.0 * fit.error, scale, *both, rate]


def main(data: Path, only: str = "") -> None:
    """--only picks the recordings whose names hold a text. A tracked map is aligned by path, then by surface."""
    logging.disable(logging.WARNING)
    header("Recording", "Poses", "Posed %", "Scaled ATE cm", "Scale error %", *_SCORES)
    for name, with_depth, frames in recordings(data, only):
        reference = mapped([replace(frame, odometry_pose=None) for frame in with_depth], {})[0].grid
        surface, space = map(reference.centres, (reference.occupied()["cell"], reference.free_cells()[::7]))
        posed = [replace(frame, odometry_pose=None) for frame in frames]
        mapped(posed[:20], _COLOUR_ONLY)  # loads the compiled loops
        pipeline, rate = mapped(posed, _COLOUR_ONLY)
        row(name, "true", "", "", "", *compare(pipeline.grid, surface, space, np.eye(4)), rate)
        for scale_by in ("", "odometry", "height") if name.startswith("rendered") else ("", "odometry"):
            row(name, f"tracked, {scale_by or 'alone'}", *tracked(frames, surface, space, scale_by))


if __name__ == "__main__":
    typer.run(main)
