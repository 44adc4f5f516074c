"""The occupancy stage: projects the Gaussians that changed into voxels."""

from collections.abc import Callable
from importlib.util import find_spec

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config import Config
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.jit import compiled_in_place
from freeocc_ros.core.paging import pager
from freeocc_ros.core.updates import UNTAGGED, VOXEL, GaussianUpdate, VoxelUpdate
from freeocc_ros.occupancy import cpu
from freeocc_ros.occupancy.candidates import SplatMirror
from freeocc_ros.occupancy.grid import VoxelGrid

Launcher = Callable[[Array, Array], tuple[Array, Array]]


class OccupancyStage:
    def __init__(self, config: Config) -> None:
        pager.limit(config.map.memory_budget)
        self.grid = VoxelGrid(config.map.voxel)
        self._mirror = SplatMirror(self.grid.cells)
        self._project = choose_launcher(config.device)

    def apply(self, update: GaussianUpdate) -> VoxelUpdate:
        if update.complete or update.voxel != self.grid.voxel:
            self.grid.clear(update.voxel)
            self._mirror = SplatMirror(self.grid.cells)
        candidates = self._mirror.apply(update)
        probability, strongest = self._project(candidates.starts, candidates.values)
        voxels = np.zeros(len(probability), VOXEL)
        _describe(voxels, candidates.cells, probability, strongest, candidates.splats, self._mirror.pool)
        changes = VoxelUpdate(
            update.voxel,
            update.stamp,
            update.complete,
            voxels,
            update.swept,
            update.trail,
            update.position,
            update.scaled,
            update.retraced,
        )
        self.grid.store(candidates.rows, changes)
        return changes

    def snapshot(self) -> VoxelUpdate:
        return self.grid.snapshot()


def choose_launcher(device: str) -> Launcher:
    """`auto` keeps to the CPU, which projects a frame in about a millisecond and needs no CUDA context."""
    if device != "cuda":
        return cpu.project
    if find_spec("cupy"):
        from freeocc_ros.occupancy import cuda

        if cuda.is_available():
            return cuda.project
    raise UserError("The device 'cuda' needs an NVIDIA GPU and CuPy. Install the `cuda` extra, or use 'cpu'.")


@compiled_in_place
def _describe(voxels: Array, cells: Array, probability: Array, strongest: Array, splats: Array, pool: Array) -> None:
    for i in range(len(voxels)):
        voxel, splat = voxels[i], pool[splats[strongest[i]] if strongest[i] >= 0 else 0]
        voxel["probability"], voxel["last_seen"] = probability[i], splat["last_seen"]
        voxel["patch"] = splat["patch"] if strongest[i] >= 0 else UNTAGGED
        for axis in range(3):
            voxel["cell"][axis] = cells[i, axis]
            voxel["point"][axis] = splat["mean"][axis]
            voxel["colour"][axis] = splat["colour"][axis]
