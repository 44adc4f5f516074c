"""Runs the projection on a GPU, through CuPy. One thread owns a voxel, and gathers the splats that reach it."""

import warnings
import weakref
from types import FunctionType
from typing import Any

import cupy
import numpy as np
from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib
from cupyx import empty_pinned, jit

from freeocc_ros.core.arrays import Array
from freeocc_ros.map.index import SIDE
from freeocc_ros.map.layers import BlockMap, DirtySet
from freeocc_ros.map.splats import REACH_SIGMAS
from freeocc_ros.occupancy import kernel, staging
from freeocc_ros.occupancy.layers import Voxels
from freeocc_ros.occupancy.staging import COLOUR, FREE_AT, JOB_WORDS, OPACITY, POSITION, SPLAT_WORDS, SPREAD

_THREADS = 128
_BLOCKS_PER_LAUNCH = 2048
_SPLATS_PER_LAUNCH = 1 << 18


def _on_device(function: Any) -> Any:
    """The same code, with CuPy's `exp` in place of the standard library's."""
    return jit.rawkernel(device=True)(FunctionType(function.__code__, {**vars(kernel), "exp": cupy.exp}))


with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)  # CuPy calls its JIT experimental

    gap_in_sigmas, alpha_of, after, rank_of, probability_of, state_of = map(_on_device, kernel.SHARED)

    @jit.rawkernel()  # type: ignore[untyped-decorator]
    def store_splats(staged: Array, splats: Array) -> None:
        """A staged splat ends with its row in the pool."""
        i = np.int32(jit.grid(1))
        if i < len(staged):
            row = np.int32(staged[i, SPLAT_WORDS]) | np.int32(staged[i, SPLAT_WORDS + 1]) << 16
            for word in range(SPLAT_WORDS):
                splats[row, word] = staged[i, word]

    @jit.rawkernel()  # type: ignore[untyped-decorator]
    def project_voxels(splats: Array, jobs: Array, states: Array, surfaces: Array) -> None:
        thread = np.int32(jit.grid(1))
        block, place = thread >> 9, thread & 511
        transmittance, best, strongest = np.float32(1.0), np.uint32(0), np.int32(0)
        for run in range(jobs[block, 0]):
            start, count, n = jobs[block, 3 * run + 1], jobs[block, 3 * run + 2], jobs[block, 3 * run + 3]
            x = (place >> 6) - SIDE * (n // 9 - 1)
            y = (place >> 3 & 7) - SIDE * (n // 3 % 3 - 1)
            z = (place & 7) - SIDE * (n % 3 - 1)
            if min(x, y, z) >= -1 and max(x, y, z) <= SIDE:
                for index in range(count):
                    k = start + index
                    sigmas = gap_in_sigmas(splats[k, POSITION], splats[k, SPREAD], x)
                    if sigmas < REACH_SIGMAS:  # a warp's voxels share their x, so most splats end here for all of it
                        sigmas += gap_in_sigmas(splats[k, POSITION + 1], splats[k, SPREAD + 1], y)
                        sigmas += gap_in_sigmas(splats[k, POSITION + 2], splats[k, SPREAD + 2], z)
                        alpha = alpha_of(splats[k, OPACITY], sigmas)
                        transmittance = after(transmittance, alpha)
                        if alpha > 0 and rank_of(alpha, n, index) > best:
                            best, strongest = rank_of(alpha, n, index), k
        probability = probability_of(transmittance)
        states[block, place] = np.uint8(state_of(probability, jobs[block, FREE_AT + (place >> 5)] >> (place & 31) & 1))
        if block < len(surfaces):
            # Bytes, in the order of the layers `probability`, `source` and `colour`.
            surfaces[block, 2 * place] = np.uint8(probability)
            surfaces[block, 2 * place + 1] = np.uint8(probability >> 8)
            surfaces[block, 1024 + 2 * place] = np.uint8(best)
            surfaces[block, 1025 + 2 * place] = np.uint8(best >> 8)
            if best:
                surfaces[block, 2048 + 3 * place] = np.uint8(splats[strongest, COLOUR])
                surfaces[block, 2049 + 3 * place] = np.uint8(splats[strongest, COLOUR] >> 8)
                surfaces[block, 2050 + 3 * place] = np.uint8(splats[strongest, COLOUR + 1])


def is_available() -> bool:
    try:
        # CuPy 13, which NumPy 1 implies, opens NVRTC by its bare name, and so misses the one that pip installed.
        return bool(cupy.cuda.runtime.getDeviceCount() and load_nvidia_dynamic_lib("nvrtc"))
    except (cupy.cuda.runtime.CUDARuntimeError, DynamicLibNotFoundError):
        return False


class _Buffer:
    """Rows in pinned host memory, and their twins on the GPU. A frame's copies are too short to bear an allocation."""

    def __init__(self, shape: tuple[int, int], dtype: Any) -> None:
        self.host, self.device = empty_pinned(shape, dtype), cupy.zeros(shape, dtype)

    def send(self, count: int) -> Any:
        rows = self.device[:count]
        rows.set(self.host[:count])
        return rows


class Projector:
    """Keeps a copy of one map's splats on the GPU, and sends it only the blocks that change."""

    def __init__(self) -> None:
        self._mirrored: Any = lambda: None  # a weak reference to the pool that `_splats` copies
        self._staged = _Buffer((_SPLATS_PER_LAUNCH, SPLAT_WORDS + 2), np.uint16)
        self._jobs = _Buffer((_BLOCKS_PER_LAUNCH, JOB_WORDS), np.int32)
        self._states = _Buffer((_BLOCKS_PER_LAUNCH, SIDE**3), np.uint8)
        self._surfaces = _Buffer((_BLOCKS_PER_LAUNCH, staging.SURFACE_BYTES), np.uint8)

    def __call__(self, blocks: BlockMap, rows: Array) -> None:
        voxels = blocks.select(Voxels)
        self._upload(blocks)
        for start in range(0, len(rows), _BLOCKS_PER_LAUNCH):
            self._project(voxels, rows[start : start + _BLOCKS_PER_LAUNCH])

    def _upload(self, blocks: BlockMap) -> None:
        pool = blocks["splats"]
        if self._mirrored() is not pool:  # another map, or the same one repacked
            self._mirrored, self._dirty = weakref.ref(pool), DirtySet(blocks)
            self._splats = cupy.zeros((len(pool), SPLAT_WORDS), np.uint16)
        rows = self._dirty.take()
        while len(rows):
            taken, count = staging.stage_splats(blocks["headers"], pool.view(np.uint16), rows, self._staged.host)
            if count:
                store_splats((-(-count // _THREADS),), (_THREADS,), (self._staged.send(count), self._splats))
            if len(rows := rows[taken:]):
                cupy.cuda.get_current_stream().synchronize()  # before the buffer is filled again

    def _project(self, voxels: Voxels, rows: Array) -> None:
        rows, count = staging.stage_jobs(voxels, rows, self._jobs.host)
        states, surfaces = self._states.device[: len(rows)], self._surfaces.device[:count]
        arrays = self._splats, self._jobs.send(len(rows)), states, surfaces
        project_voxels((len(rows) * SIDE**3 // _THREADS,), (_THREADS,), arrays)
        surfaces.get(out=self._surfaces.host[:count], blocking=False)
        states.get(out=self._states.host[: len(rows)])
        staging.store_results(voxels, rows, self._states.host, self._surfaces.host[:count])
