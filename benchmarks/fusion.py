"""The time to fuse, carve and project a frame, beside OctoMap's and Open3D's; and the whole command's time."""

import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import typer

from benchmarks.inputs import noisy_frames, read_frames
from benchmarks.mappers import FreeOcc, OctoMap, Open3dTsdf
from benchmarks.tables import header, row
from freeocc_ros.core.frames import Frame

_RECORDINGS = ["tum_fr1_xyz", "hololens_office", "replica_apartment_a"]
_REPEATS = 3
_OCTOMAP_PATIENCE_S = 10.0
_COMMAND_FRAMES = 300


def frame_ms(mapper: FreeOcc | OctoMap | Open3dTsdf, frames: list[Frame]) -> float:
    """The median. A mapper that is too slow for all frames gets the first ones."""
    seconds: list[float] = []
    for frame in frames:
        seconds.append(mapper.add(frame))
        if sum(seconds) > _OCTOMAP_PATIENCE_S:
            break
    return 1000 * float(np.median(seconds))


def lengthen(folder: Path, copy: Path) -> None:
    """A TUM folder of exactly 300 frames: the recording, and then as much of it again as is missing."""
    for entry in folder.iterdir():
        if entry.name not in ("rgb.txt", "depth.txt", "groundtruth.txt"):
            (copy / entry.name).symlink_to(entry.resolve())
            continue
        lines = [line.split(maxsplit=1) for line in entry.read_text().splitlines() if line and line[0] != "#"]
        laps = (f"{float(stamp) + 1000 * lap:.6f} {rest}\n" for lap in range(_COMMAND_FRAMES) for stamp, rest in lines)
        count = len(lines) * 3 if entry.name == "groundtruth.txt" else _COMMAND_FRAMES
        (copy / entry.name).write_text("".join(islice(laps, count)))


def command_seconds(folder: Path, *options: str) -> float:
    def once() -> float:
        start, command = time.perf_counter(), [sys.executable, "-m", "freeocc_ros.cli", "map", "--no-semantics"]
        subprocess.run(
            [*command, str(folder), "-o", str(folder / "out.map"), *options], check=True, capture_output=True
        )
        return time.perf_counter() - start

    return float(np.median([once() for _ in range(_REPEATS)]))


def main(data: Path, recordings: list[str] = _RECORDINGS) -> None:
    header("Recording", "Voxel", "freeocc_ros, ms", "Open3D TSDF, ms", "OctoMap, ms")
    for name in recordings:
        frames = read_frames(data / name)
        frames = noisy_frames(frames) if (data / name / "classes.txt").exists() else frames  # a rendered one
        for voxel in (0.05, 0.02):
            # In turns, so that a change in the machine's speed meets both.
            rounds = [[frame_ms(kind(voxel), frames) for kind in (FreeOcc, Open3dTsdf)] for _ in range(_REPEATS)]
            row(name, voxel, *np.median(rounds, axis=0).tolist(), frame_ms(OctoMap(voxel), frames))

    header(f"{_COMMAND_FRAMES} frames of {recordings[0]}", "Seconds")
    with tempfile.TemporaryDirectory() as copy:
        lengthen(data / recordings[0], Path(copy))
        row("`freeocc map --no-semantics`", command_seconds(Path(copy)))
        row("The same with `--every-frame`", command_seconds(Path(copy), "--every-frame"))
    peer = OctoMap(0.05)
    row("OctoMap, fusion alone", sum(map(peer.add, islice(cycle(read_frames(data / recordings[0])), _COMMAND_FRAMES))))


if __name__ == "__main__":
    typer.run(main)
