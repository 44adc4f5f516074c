"""The projection against a plain statement of its maths, and its CUDA build against its CPU build."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freeocc_ros.core.blocks import VoxelSet
from freeocc_ros.core.config import Config
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.updates import MAX_PER_VOXEL, SPLAT, GaussianUpdate
from freeocc_ros.occupancy import cpu
from freeocc_ros.occupancy.grid import VoxelGrid
from freeocc_ros.occupancy.stage import OccupancyStage
from scenes.layouts import furnished_room

from ..mapping_tools import Mapper, contents

VOXEL = 0.05
LATTICE = np.indices((6, 6, 6)).reshape(3, -1).T - 3


def plain_probability(cells, splats):
    centres = (cells[:, None] + 0.5) * VOXEL
    gap = np.maximum(np.abs(splats["mean"] - centres) - VOXEL / 2, 0)
    exponent = 1.702 * (gap / splats["spread"]).sum(axis=2)
    return 1 - np.prod(1 - np.where(exponent < 2, splats["opacity"] * np.exp(-exponent), 0), axis=1)


def random_update(rng):
    cells = np.unique(rng.integers(-2, 2, (12, 3)), axis=0).astype(np.int32)
    counts = rng.integers(0, MAX_PER_VOXEL + 1, len(cells)).astype(np.uint8)
    splats = np.zeros(int(counts.sum()), SPLAT)
    splats["mean"] = (np.repeat(cells, counts, axis=0) + rng.uniform(0.01, 0.99, (len(splats), 3))) * VOXEL
    splats["spread"] = rng.uniform(0.01, 0.5, (len(splats), 3)) * VOXEL
    splats["opacity"] = rng.uniform(0.3, 0.9, len(splats))
    return GaussianUpdate(VOXEL, 0.0, False, cells, counts, splats, VoxelSet().content(), np.zeros((0, 3), np.float32))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 2**32 - 1))
def test_any_run_of_updates_gives_the_plain_formula(seed):
    rng, stage, follower, held = np.random.default_rng(seed), OccupancyStage(Config()), VoxelGrid(VOXEL), {}
    for _ in range(5):
        update = random_update(rng)
        follower.apply(stage.apply(update))
        held |= zip(
            map(tuple, update.cells.tolist()), np.split(update.splats, update.counts.cumsum()[:-1]), strict=True
        )
    found = dict.fromkeys(map(tuple, LATTICE.tolist()), 0.0)
    found |= {tuple(voxel["cell"].tolist()): voxel["probability"] for voxel in stage.grid.likelier_than(0.0)}
    assert list(found.values()) == pytest.approx(
        plain_probability(LATTICE, np.concatenate(list(held.values()))), abs=1e-4
    )
    assert contents(follower) == contents(stage.grid)


def test_changes_add_up_to_the_snapshot():
    room = furnished_room()
    mapper, late = Mapper(noise=True).look(room.scene, *room.path(rate=2).poses), OccupancyStage(Config())
    late.apply(mapper.gaussians.snapshot())
    assert contents(late.grid) == contents(mapper.grid)


@pytest.fixture
def cuda():
    return pytest.importorskip("freeocc_ros.occupancy.cuda", reason="CuPy is not installed")


def test_the_kernel_compiles_for_cuda(cuda):
    import cupy
    from cupy.cuda import nvrtc
    from cupyx.jit import _compile
    from cupyx.jit._cuda_types import CArray, Scalar, void

    arrays = [CArray(np.dtype(kind), rank, True, True) for kind, rank in (("i4", 1), ("f4", 2), ("f4", 1), ("i4", 1))]
    kernel = cuda.project_all
    code = _compile.transpile(kernel._func, ['extern "C"', "__global__"], kernel._mode, [*arrays, Scalar("u4")], void)
    program = nvrtc.createProgram('#include "cupy/carray.cuh"\n' + code.code, "projection.cu", (), ())
    package = Path(cupy.__file__).parent
    folders = [
        package / "_core/include",
        package / "_core/include/cupy/_cccl/libcudacxx",
        package.parent / "nvidia/cu13/include",
    ]
    options = ["--std=c++17", "-default-device", "-DCUPY_JIT_MODE", "-arch=sm_87", *(f"-I{path}" for path in folders)]
    try:
        nvrtc.compileProgram(program, options)
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    assert code.func_name.encode() in nvrtc.getCUBIN(program)


def test_the_gpu_agrees_with_the_cpu(cuda):
    if not cuda.is_available():
        pytest.skip("there is no GPU")
    rng = np.random.default_rng(0)
    starts = np.cumsum([0, *rng.integers(0, 9, 100_000)]).astype(np.int32)
    candidates = rng.uniform([-1] * 3 + [0.01] * 3 + [0.3], [1] * 3 + [0.5] * 3 + [0.9], (starts[-1], 7)).astype("f4")
    (probability, strongest), (expected, expected_strongest) = (on.project(starts, candidates) for on in (cuda, cpu))
    # Rounding may put a rare candidate on the other side of the cut-off.
    assert (np.abs(probability - expected) < 1e-5).mean() > 0.9999
    assert (strongest == expected_strongest).mean() > 0.9999


def test_cuda_without_a_gpu_is_a_clear_error(cuda):
    if cuda.is_available():
        pytest.skip("there is a GPU")
    with pytest.raises(UserError, match="needs an NVIDIA GPU"):
        OccupancyStage(Config(device="cuda"))
