"""Occupancy quality beside OctoMap's, on every labelled folder in DATA, with clean and with noisy depth."""

from pathlib import Path

import typer

from benchmarks.inputs import noisy_frames, read_frames
from benchmarks.mappers import FreeOcc, OctoMap
from benchmarks.tables import header, row
from freeocc_ros.evaluation.scores import score
from freeocc_ros.evaluation.truth import VOXEL_M, read_truth


def main(data: Path) -> None:
    header("Recording", "Depth", "Mapper", "IoU", "Surface called free", "Free space found")
    for folder in sorted(path.parent for path in data.glob("*/classes.txt")):
        truth, clean = read_truth(folder), read_frames(folder)
        for depth, frames in (("clean", clean), ("noisy", noisy_frames(clean))):
            for mapper in (FreeOcc(VOXEL_M, every_frame=False), OctoMap(VOXEL_M)):
                for frame in frames:
                    mapper.add(frame)
                scores = score(truth, *mapper.cells())
                row(folder.name, depth, type(mapper).__name__, scores.iou, scores.false_free, scores.free_recall)


if __name__ == "__main__":
    typer.run(main)
