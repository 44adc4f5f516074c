"""Runs the projection on a GPU, through CuPy. One thread owns a voxel, and gathers the splats that reach it."""

import warnings
import weakref
from types import FunctionType
from typing import Any

import cupy
import numpy as np
from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib
from cupyx import jit

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.updates import SPLAT
from freeocc_ros.map.index import SIDE
from freeocc_ros.map.layers import BlockMap, DirtySet
from freeocc_ros.map.splats import NEIGHBOURS, REACH_SIGMAS, SELF
from freeocc_ros.occupancy import kernel

_THREADS = 128
_BLOCKS_PER_LAUNCH = 16384
_OUTPUTS = "probability", "state", "source", "colour"
# CuPy has no records, so a splat is a row of 16-bit words.
_WORDS = {name: field[1] // 2 for name, field in (SPLAT.fields or {}).items()}
_POSITION, _SPREAD, _OPACITY, _COLOUR = (_WORDS[name] for name in ("position", "spread", "opacity", "colour"))


def _on_device(function: Any) -> Any:
    """The same code, with CuPy's `exp` in place of the standard library's."""
    return jit.rawkernel(device=True)(FunctionType(function.__code__, {**vars(kernel), "exp": cupy.exp}))


with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)  # CuPy calls its JIT experimental

    gap_in_sigmas, alpha_of, after, rank_of, probability_of, state_of = map(_on_device, kernel.SHARED)

    @jit.rawkernel()  # type: ignore[untyped-decorator]
    def project_voxels(
        splats: Array, runs: Array, free: Array, probability: Array, state: Array, source: Array, colour: Array
    ) -> None:
        """`runs` is (blocks, 27, 2): where each neighbour's splats start, and how many there are."""
        thread = np.int32(jit.grid(1))
        block, place = thread >> 9, thread & 511
        transmittance, best, strongest = np.float32(1.0), np.uint32(0), np.int64(0)
        for n in range(27):
            x = (place >> 6) - SIDE * (n // 9 - 1)
            y = (place >> 3 & 7) - SIDE * (n // 3 % 3 - 1)
            z = (place & 7) - SIDE * (n % 3 - 1)
            if min(x, y, z) >= -1 and max(x, y, z) <= SIDE:
                for index in range(runs[block, n, 1]):
                    k = runs[block, n, 0] + index
                    sigmas = gap_in_sigmas(splats[k, _POSITION], splats[k, _SPREAD], x)
                    if sigmas < REACH_SIGMAS:  # a warp's voxels share their x, so most splats end here for all of it
                        sigmas += gap_in_sigmas(splats[k, _POSITION + 1], splats[k, _SPREAD + 1], y)
                        sigmas += gap_in_sigmas(splats[k, _POSITION + 2], splats[k, _SPREAD + 2], z)
                        alpha = alpha_of(splats[k, _OPACITY], sigmas)
                        transmittance = after(transmittance, alpha)
                        if alpha > 0 and rank_of(alpha, n, index) > best:
                            best, strongest = rank_of(alpha, n, index), k
        probability[block, place] = np.uint16(probability_of(transmittance))
        state[block, place] = np.uint8(state_of(probability[block, place], free[block, place >> 3] >> (place & 7) & 1))
        source[block, place] = np.uint16(best)
        if best:
            colour[block, place, 0] = np.uint8(splats[strongest, _COLOUR])
            colour[block, place, 1] = np.uint8(splats[strongest, _COLOUR] >> 8)
            colour[block, place, 2] = np.uint8(splats[strongest, _COLOUR + 1])


def is_available() -> bool:
    try:
        # CuPy 13, which NumPy 1 implies, opens NVRTC by its bare name, and so misses the one that pip installed.
        return bool(cupy.cuda.runtime.getDeviceCount() and load_nvidia_dynamic_lib("nvrtc"))
    except (cupy.cuda.runtime.CUDARuntimeError, DynamicLibNotFoundError):
        return False


class Projector:
    """Keeps a copy of one map's splats on the GPU, and sends it only the blocks that change."""

    def __init__(self) -> None:
        self._mirrored: Any = lambda: None  # a weak reference to the pool that `_splats` copies

    def __call__(self, blocks: BlockMap, rows: Array) -> None:
        self._upload(blocks)
        for start in range(0, len(rows), _BLOCKS_PER_LAUNCH):
            self._project(blocks, rows[start : start + _BLOCKS_PER_LAUNCH])

    def _upload(self, blocks: BlockMap) -> None:
        pool = blocks["splats"]
        words = pool.view(np.uint16).reshape(len(pool), SPLAT.itemsize // 2)
        if self._mirrored() is not pool:  # another map, or the same one repacked
            self._mirrored, self._dirty = weakref.ref(pool), DirtySet(blocks)
            self._splats = cupy.zeros(words.shape, np.uint16)
        members = blocks.members(self._dirty.take())
        self._splats[cupy.asarray(members)] = cupy.asarray(words.take(members, axis=0))

    def _project(self, blocks: BlockMap, rows: Array) -> None:
        halos, headers = blocks["halos"], blocks["headers"]
        job, n = np.nonzero((halos["sources"][rows, None] | 1 << SELF) >> np.arange(27, dtype=np.uint32) & 1)
        sources = blocks.index.find(blocks.index.blocks[rows[job]] + NEIGHBOURS[n])
        runs = np.zeros((len(rows), 27, 2), np.int64)
        runs[job, n, 0], runs[job, n, 1] = headers["start"][sources], headers["count"][sources]
        outputs = [cupy.zeros((len(rows), *blocks[name].shape[1:]), blocks[name].dtype) for name in _OUTPUTS]
        inputs = self._splats, cupy.asarray(runs), cupy.asarray(blocks["free"][rows].view(np.uint8))
        project_voxels((len(rows) * SIDE**3 // _THREADS,), (_THREADS,), (*inputs, *outputs))
        halos["surface"][rows] = runs[:, :, 1].any(axis=1)
        for name, output in zip(_OUTPUTS, outputs, strict=True):
            blocks[name][rows] = cupy.asnumpy(output)
