"""mIoU, and the time of the whole run, on every labelled folder in DATA, with clean and with noisy depth."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import typer

from benchmarks.inputs import write_noisy_copy
from benchmarks.tables import header, row
from freeocc_ros.core.config import Config
from freeocc_ros.evaluation.scores import cells_of, score
from freeocc_ros.evaluation.truth import VOXEL_M, read_truth

FREEOCC = Path(sys.executable).with_name("freeocc")


def seconds_of(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run([FREEOCC, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main(data: Path, model: str = Config().semantics.model) -> None:
    header("Recording", "Depth", "mIoU", "`map`, s", "`export --labels`, s", "Map file, MB")
    for folder in sorted(path.parent for path in data.glob("*/classes.txt")):
        truth = read_truth(folder)
        with tempfile.TemporaryDirectory() as name:
            saved, exported = Path(name, "a.map"), Path(name, "a.npz")
            for depth, source in (("clean", folder), ("noisy", write_noisy_copy(folder, Path(name, "noisy")))):
                mapping = seconds_of("map", source, "-o", saved, "--voxel", VOXEL_M, "-p", f"semantics.model:={model}")
                labels = folder / "classes.txt"
                labelling = seconds_of("export", saved, "--format", "npz", "--labels", labels, "-o", exported)
                with np.load(exported) as arrays:
                    cells = (cells_of(arrays[key], VOXEL_M) for key in ("occupied", "free"))
                    miou = score(truth, *cells, label=arrays["label"]).miou
                row(folder.name, depth, miou, mapping, labelling, saved.stat().st_size / 1e6)
                saved.unlink()


if __name__ == "__main__":
    typer.run(main)
