"""The papers' ablations: each part of the method is taken out in turn.

The product has no switches for this. Each row runs in a process of its own, which changes the modules before Numba
compiles them, and keeps the result in a cache of its own.
"""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from benchmarks.inputs import noisy_frames, read_frames
from benchmarks.mappers import FreeOcc
from benchmarks.tables import header, row
from freeocc_ros.core.frames import DepthNoise, Frame
from freeocc_ros.evaluation.scores import score
from freeocc_ros.evaluation.truth import VOXEL_M, read_truth
from freeocc_ros.gaussians import free_space, fusion, misses, stage

LABELLED, REAL = "replica_apartment_a", "tum_fr1_xyz"
_EQUAL_CONFIDENCE = DepthNoise(base=0.01, growth=0.0)

CHANGES = {
    "The whole method": [],
    "No ray alignment": [(fusion, "LONGEST_STRETCH", 0.0), (fusion, "ALONG_RAY", np.float32(0))],
    "No free-space rays": [(misses, "HIDDEN_BEHIND", -1e6), (free_space, "MARGIN", 1e6)],
    "No confidence fusion": [(stage, "measure_noise", lambda *_: _EQUAL_CONFIDENCE)],
    "No merging or pruning": [(fusion, "GATE", np.float32(0)), (misses, "MISS", 0)],
}


def mapped(frames: list[Frame], voxel: float) -> FreeOcc:
    mapper = FreeOcc(voxel, every_frame=False)
    mapper.pipeline.run(frames)
    mapper.pipeline.finish()
    return mapper


def report(data: Path, name: str) -> None:
    for module, attribute, value in CHANGES[name]:
        getattr(module, attribute)  # fails if it has been renamed
        setattr(module, attribute, value)
    flat, desk = mapped(noisy_frames(read_frames(data / LABELLED)), VOXEL_M), mapped(read_frames(data / REAL), 0.05)
    scores = score(read_truth(data / LABELLED), *flat.cells())
    row(name, scores.iou, scores.false_free, scores.free_recall, len(flat.pipeline.gaussians), len(desk.cells()[0]), "")


def main(data: Path, only: str | None = None) -> None:
    if only:
        report(data, only)
        return
    header("Variant", "IoU", "Surface called free", "Free space found", "Gaussians", "Desk voxels", "Desk PSNR")
    for name in CHANGES:
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-m", __spec__.name, str(data), "--only", name]
            subprocess.run(command, check=True, env=os.environ | {"NUMBA_CACHE_DIR": cache})
    tracked = mapped([replace(frame, map_pose=None) for frame in read_frames(data / REAL)], 0.05)
    row("Tracked poses", *[""] * 4, len(tracked.cells()[0]), "")

    from benchmarks.refinement import ablations

    for flat, desk in zip(ablations(data / LABELLED), ablations(data / REAL), strict=True):
        row(flat.name, flat.iou, *[""] * 4, desk.psnr)


if __name__ == "__main__":
    typer.run(main)
