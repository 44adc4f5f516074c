"""The time to project one VGA frame's changes, on the CPU and on a GPU. It needs no recording."""

import time

import numpy as np
import typer

from benchmarks.tables import header, row
from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.frames import Keyframe, Viewpoint
from freeocc_ros.gaussians.stage import GaussianStage
from freeocc_ros.occupancy.devices import gpu_projector
from freeocc_ros.occupancy.grid import VoxelGrid
from scenes.layouts import furnished_room
from scenes.sensor import d435i, noisy_depth


def room_keyframes() -> list[Keyframe]:
    room, camera, rng, keyframes = furnished_room(), d435i(640, 480), np.random.default_rng(0), []
    for id, pose in enumerate(room.path(rate=10).poses):
        view, viewpoint = room.scene.render(camera, pose), Viewpoint(pose, 0, np.eye(4))
        keyframes.append(Keyframe(id, id / 10, camera, view.colour, noisy_depth(view.depth, rng), viewpoint))
    return keyframes


def projection_ms(keyframes: list[Keyframe], voxel: float, device: str) -> float:
    """The median, with the copies to the GPU and back."""
    gaussians, seconds = GaussianStage(build_config({"map.voxel": voxel})), []
    grid = VoxelGrid(gaussians.blocks, device)
    for keyframe in keyframes:
        gaussians.fuse(keyframe)
        start = time.perf_counter()
        grid.project()
        seconds.append(time.perf_counter() - start)
    return 1000 * float(np.median(seconds))


def main() -> None:
    keyframes, devices = room_keyframes(), ["cpu", "cuda"] if gpu_projector() else ["cpu"]
    header("Voxel", *(f"{device}, ms" for device in devices))
    for voxel in (0.05, 0.02):
        row(voxel, *(projection_ms(keyframes, voxel, device) for device in devices))


if __name__ == "__main__":
    typer.run(main)
