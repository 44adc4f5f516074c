"""Runs the CUDA that CuPy generates on the CPU, one thread after another and with every index checked."""

import ctypes
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from cupyx.jit import _compile
from cupyx.jit._cuda_types import CArray, void


class HostArray(np.ndarray):
    def set(self, source):
        self[...] = source

    def get(self, out, blocking=True):
        out[...] = self


HOST_MEMORY = SimpleNamespace(
    zeros=lambda *layout: np.zeros(*layout).view(HostArray),
    cuda=SimpleNamespace(get_current_stream=lambda: SimpleNamespace(synchronize=lambda: None)),
)
"""Stands in for `cupy`."""

_ENTRY = """
extern "C" void run(int blocks, int threads, void** data, long** shapes) {{
  launch({name}, blocks, threads, data, shapes, std::make_index_sequence<{count}>());
}}
"""


class HostKernel:
    """Called like the `jit.rawkernel` that it wraps. `source` is the CUDA for the arguments of the first call."""

    def __init__(self, kernel, folder):
        self._kernel, self._library, self._run, self.source = kernel, folder / "kernel.so", None, None

    def __call__(self, blocks, threads, arrays):
        assert all(array.flags.c_contiguous for array in arrays)
        self._run = self._run or self._compile(arrays)
        pointers = ctypes.c_void_p * len(arrays)
        shapes = [np.array(array.shape, np.int64) for array in arrays]
        self._run(*blocks, *threads, *(pointers(*(one.ctypes.data for one in each)) for each in (arrays, shapes)))

    def _compile(self, arrays):
        types = [CArray(array.dtype, array.ndim, True, True) for array in arrays]
        result = _compile.transpile(self._kernel._func, ['extern "C"', "__global__"], self._kernel._mode, types, void)
        self.source = result.code
        lines = [line for line in self.source.splitlines() if not line.startswith('#include "cupy/')]
        code = "\n".join([*lines, _ENTRY.format(name=result.func_name, count=len(arrays))])
        header = Path(__file__).with_suffix(".h")
        command = [
            "g++",
            "-std=c++17",
            "-O2",
            "-shared",
            "-fPIC",
            "-include",
            header,
            "-xc++",
            "-",
            "-o",
            self._library,
        ]
        subprocess.run(command, input=code, text=True, check=True)
        return ctypes.CDLL(self._library).run
