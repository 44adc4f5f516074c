"""Chooses where the projection runs."""

import ctypes
import functools
import logging
import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.updates import SPLAT, BlockUpdate
from freeocc_ros.map import exchange
from freeocc_ros.map.index import SIDE
from freeocc_ros.map.layers import BlockMap
from freeocc_ros.map.splats import CERTAIN, SUBVOXELS
from freeocc_ros.occupancy import cpu
from freeocc_ros.occupancy.layers import LAYERS, affected

log = logging.getLogger(__name__)

Projector = Callable[[BlockMap, Array], None]

_ROUNDS = 5
_MOST_DIFFERENT = 1e-4  # rounding may put a rare splat on the other side of the cut-off


class Trial(NamedTuple):
    """Of the GPU against the CPU, on as many blocks as a frame changes."""

    agrees: bool
    cpu_seconds: float
    gpu_seconds: float


def choose_projector(device: str) -> Projector:
    if device == "cpu" or (device == "auto" and not (_has_driver() and _gpu_is_better())):
        return cpu.project
    if gpu := gpu_projector():
        return gpu
    raise UserError("The device 'cuda' needs an NVIDIA GPU and CuPy. Install the `cuda` extra, or use 'cpu'.")


def gpu_projector() -> Projector | None:
    if not find_spec("cupy"):
        return None
    from freeocc_ros.occupancy import cuda

    return cuda.Projector() if cuda.is_available() else None


def compare(gpu: Projector) -> Trial:
    (expected, cpu_seconds), (found, gpu_seconds) = _timed(cpu.project), _timed(gpu)
    alike = np.abs(found["probability"].astype(int) - expected["probability"]) <= 2
    alike &= found["state"] == expected["state"]
    described = (found["source"] == expected["source"]) & (found["colour"] == expected["colour"]).all(axis=2)
    alike &= described | (expected["probability"] == 0)
    return Trial(bool(np.mean(~alike) <= _MOST_DIFFERENT), cpu_seconds, gpu_seconds)


def random_blocks(rng: np.random.Generator, blocks: Array, most_splats: int) -> BlockUpdate:
    counts = rng.integers(0, most_splats + 1, len(blocks), np.uint16)
    splats = np.zeros(int(counts.sum()), SPLAT)
    splats["position"] = rng.integers(0, SIDE * SUBVOXELS, (len(splats), 3))
    splats["spread"] = rng.uniform(0.01, 0.3, (len(splats), 3)) * SUBVOXELS
    splats["opacity"] = rng.uniform(0.3, 0.9, len(splats)) * CERTAIN
    splats["colour"] = rng.integers(0, 256, (len(splats), 3))
    free, trail = rng.integers(0, 2**64, (len(blocks), SIDE), np.uint64), np.zeros((0, 3), np.float32)
    return BlockUpdate(0.05, 0.0, False, blocks.astype(np.int32), counts, splats, free, trail)


def _has_driver() -> bool:
    """Without one, importing CuPy would cost time and memory for nothing."""
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


@functools.cache
def _gpu_is_better() -> bool:
    try:
        trial = (gpu := gpu_projector()) and compare(gpu)
    except Exception as error:  # a broken CUDA install fails in many ways, and the CPU can do the work
        log.warning("Projecting on the CPU, since CUDA failed: %s", error)
        return False
    if trial and not trial.agrees:
        log.warning("Projecting on the CPU, since the GPU's result differs from it.")
    return bool(trial and trial.agrees and trial.gpu_seconds < trial.cpu_seconds)


def _timed(project: Projector) -> tuple[BlockMap, float]:
    rng, blocks, seconds = np.random.default_rng(0), BlockMap(0.05), []
    blocks.add_layers(*LAYERS)
    for _ in range(_ROUNDS):
        exchange.apply(blocks, random_blocks(rng, np.argwhere(np.ones((8, 8, 3))), 60))
        rows, start = affected(blocks, blocks.since(blocks.revision - 1), np.zeros((2, 3), int)), time.perf_counter()
        project(blocks, rows)
        seconds.append(time.perf_counter() - start)
    return blocks, min(seconds)
