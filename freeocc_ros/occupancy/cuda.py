"""Runs the projection kernel on a GPU, through CuPy."""

import warnings
from types import FunctionType

import cupy
import numpy as np
from cupyx import jit

from freeocc_ros.core.arrays import Array
from freeocc_ros.occupancy import kernel

_THREADS = 128


with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)  # CuPy calls its JIT experimental

    # The same code, with CuPy's `exp` in place of the standard library's.
    _project_voxel = jit.rawkernel(device=True)(
        FunctionType(kernel.project_voxel.__code__, {**vars(kernel), "exp": cupy.exp})
    )

    @jit.rawkernel()  # type: ignore[untyped-decorator]
    def project_all(starts: Array, candidates: Array, probability: Array, strongest: Array, count: int) -> None:
        voxel = jit.grid(1)
        if voxel < count:
            _project_voxel(voxel, starts, candidates, probability, strongest)


def is_available() -> bool:
    try:
        return bool(cupy.cuda.runtime.getDeviceCount())
    except cupy.cuda.runtime.CUDARuntimeError:
        return False


def project(starts: Array, candidates: Array) -> tuple[Array, Array]:
    """Each voxel's probability, and the row of its strongest candidate or -1."""
    count = len(starts) - 1
    probability, strongest = cupy.empty(count, np.float32), cupy.empty(count, np.int32)
    if count:
        arguments = cupy.asarray(starts), cupy.asarray(candidates), probability, strongest, np.uint32(count)
        project_all((-(-count // _THREADS),), (_THREADS,), arguments)
    return probability.get(), strongest.get()
