"""What refinement does for views that neither fusion nor refinement saw, and what anchoring does for the geometry."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import typer

from benchmarks.inputs import read_frames
from benchmarks.tables import header, row
from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.frames import Frame, Viewpoint
from freeocc_ros.evaluation.scores import cells_of, score
from freeocc_ros.evaluation.truth import VOXEL_M, read_truth
from freeocc_ros.gaussians.stage import GaussianStage
from freeocc_ros.gaussians.state import MapState
from freeocc_ros.refinement.fitting import fit
from freeocc_ros.refinement.looks import CENTRE, map_looks, starting_looks
from freeocc_ros.refinement.renderer import render
from freeocc_ros.refinement.views import ViewStore, reduced
from freeocc_ros.slam.stage import SlamStage

HELD_OUT_EVERY = 8
RECORDINGS = ("tum_fr1_xyz", "replica_apartment_a", "replica_apartment_b")


class Ablation(NamedTuple):
    name: str
    psnr: float  # dB, over the held-out pixels that have depth within range
    iou: float | None  # percent, of the voxels that hold a centre; None where the folder has no labels
    seconds: float


def ablations(folder: Path, seconds: float = 20.0, device: str = "cpu") -> Iterator[Ablation]:
    """With the folder's own poses. A labelled folder is mapped at the voxel size of its ground truth."""
    truth = read_truth(folder) if (folder / "classes.txt").exists() else None
    config = build_config({"map.voxel": VOXEL_M} if truth else {})
    frames = read_frames(folder)
    held_out = frames[HELD_OUT_EVERY // 2 :: HELD_OUT_EVERY]
    del frames[HELD_OUT_EVERY // 2 :: HELD_OUT_EVERY]
    state, store = fuse(frames, config)

    def scored(name: str, looks: np.ndarray, spent: float = 0.0) -> Ablation:
        occupied = cells_of(looks[:, CENTRE], state.voxel)
        iou = score(truth, occupied, occupied[:0]).iou if truth else None
        return Ablation(name, psnr(looks, held_out, config.map.max_range), iou, spent)

    yield scored("No refinement", map_looks(state))
    yield scored("Only widened", starting_looks(state)[0])
    for name, free_centres in (("Refinement", False), ("Refinement, free centres", True)):
        start = time.monotonic()
        looks, _ = fit(state, store.views, device, lambda end=start + seconds: time.monotonic() >= end, free_centres)
        yield scored(name, looks, time.monotonic() - start)


def fuse(frames: list[Frame], config) -> tuple[MapState, ViewStore]:
    slam, gaussians, store = SlamStage(config), GaussianStage(config), ViewStore()
    for frame in frames:
        for keyframe in slam.process(frame).keyframes:
            gaussians.fuse(keyframe)
            store.add(keyframe)
    return gaussians.state(), store


def psnr(looks: np.ndarray, frames: list[Frame], max_range: float) -> float:
    """The mean over the frames, drawn on black at the size at which views are kept."""
    errors = []
    for frame in frames:
        view = reduced(frame.camera, frame.colour, frame.depth, Viewpoint(frame.map_pose, 0, np.eye(4)))
        colour = render(torch.from_numpy(looks), view.camera, frame.map_pose).colour.permute(1, 2, 0).numpy()
        errors.append(np.square(colour - view.colour / 255)[(view.depth > 0) & (view.depth <= max_range)].mean())
    return float(np.mean(-10 * np.log10(errors)))


def main(data: Path, seconds: float = 20.0, device: str = "cpu") -> None:
    header("Recording", "Splats", "Held-out PSNR", "IoU of the centres", "Seconds")
    for name in RECORDINGS:
        for result in ablations(data / name, seconds, device):
            row(name, result.name, result.psnr, "–" if result.iou is None else result.iou, result.seconds)


if __name__ == "__main__":
    typer.run(main)
