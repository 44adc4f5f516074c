"""The GPU projector against the CPU's: as generated CUDA on the host, and on a GPU where there is one."""

import logging
from pathlib import Path

import numpy as np
import pytest

from freeocc_ros.core.errors import UserError
from freeocc_ros.occupancy import cpu, devices
from freeocc_ros.occupancy.grid import VoxelGrid
from scenes.layouts import furnished_room

from ..mapping_tools import Mapper

cupy = pytest.importorskip("cupy")
cuda = pytest.importorskip("freeocc_ros.occupancy.cuda")


@pytest.fixture(scope="module")
def host_kernels(tmp_path_factory):
    from .host_cuda import HostKernel

    names = "store_splats", "project_voxels"
    return {name: HostKernel(getattr(cuda, name), tmp_path_factory.mktemp(name)) for name in names}


@pytest.fixture
def on_host(monkeypatch, host_kernels):
    from .host_cuda import HOST_MEMORY

    for name, stand_in in {"cupy": HOST_MEMORY, "empty_pinned": np.empty, **host_kernels}.items():
        monkeypatch.setattr(cuda, name, stand_in)
    monkeypatch.setattr(cuda, "is_available", lambda: True)


@pytest.fixture(params=["host", "gpu"])
def either(request):
    if request.param == "host":
        request.getfixturevalue("on_host")
    elif not cuda.is_available():
        pytest.skip("there is no GPU")


def assert_alike(found, expected):
    """Rounding may put a rare splat on the other side of the cut-off."""
    blocks = expected.blocks()
    (states, colours), (expected_states, expected_colours) = found.read_blocks(blocks), expected.read_blocks(blocks)
    assert np.mean(states != expected_states) < 1e-4
    assert np.mean(colours != expected_colours) < 1e-4
    voxels = expected.occupied()
    assert len(voxels) > 100
    assert np.mean(abs(found.read(found.centres(voxels["cell"]))[1] - voxels["probability"]) < 1e-4) > 0.999


@pytest.mark.usefixtures("either")
def test_a_room_projects_alike_while_it_is_mapped():
    room, mapper = furnished_room(), Mapper({"map.voxel": 0.15}, noise=True)
    grid = VoxelGrid(mapper.gaussians.blocks, "cuda")
    for pose in room.path(rate=2).poses[:3]:
        mapper.look(room.scene, pose)
        assert_alike(grid, mapper.grid)


@pytest.mark.usefixtures("either")
def test_blocks_that_grow_shrink_and_empty_project_alike():
    rng, grids = np.random.default_rng(0), (VoxelGrid(0.05, "cuda"), VoxelGrid(0.05))
    for most_splats in (100, 10, 300, 0, 50):
        update = devices.random_blocks(rng, np.unique(rng.integers(-2, 1, (12, 3)), axis=0), most_splats)
        for grid in grids:
            grid.apply(update)
        assert_alike(*grids)


@pytest.mark.usefixtures("either")
def test_more_than_the_buffers_hold_goes_in_parts(monkeypatch):
    monkeypatch.setattr(cuda, "_BLOCKS_PER_LAUNCH", 5)
    monkeypatch.setattr(cuda, "_SPLATS_PER_LAUNCH", 150)
    grids = VoxelGrid(0.05, "cuda"), VoxelGrid(0.05)
    update = devices.random_blocks(np.random.default_rng(0), np.argwhere(np.ones((3, 3, 2))), 100)
    for grid in grids:
        grid.apply(update)
    assert_alike(*grids)


@pytest.mark.parametrize("name", ["store_splats", "project_voxels"])
@pytest.mark.usefixtures("on_host")
def test_the_kernels_compile_for_a_jetson_orin(host_kernels, name):
    from cupy.cuda import nvrtc

    grid = VoxelGrid(0.05, "cuda")
    grid.apply(devices.random_blocks(np.random.default_rng(0), np.zeros((1, 3)), 10))
    grid.project()
    program = nvrtc.createProgram('#include "cupy/carray.cuh"\n' + host_kernels[name].source, "kernel.cu", (), ())
    headers = Path(cupy.__file__).parent / "_core/include"
    folders = [headers, headers / "cupy/_cccl/libcudacxx", headers.parents[2] / "nvidia/cu13/include"]
    options = ["--std=c++17", "-default-device", "-DCUPY_JIT_MODE", "-arch=sm_87", *(f"-I{path}" for path in folders)]
    try:
        nvrtc.compileProgram(program, options)
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    assert name.encode() in nvrtc.getCUBIN(program)


def test_cuda_without_a_gpu_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(cuda, "is_available", lambda: False)
    with pytest.raises(UserError, match="needs an NVIDIA GPU"):
        VoxelGrid(0.05, "cuda")


@pytest.fixture
def with_a_driver(monkeypatch):
    monkeypatch.setattr(devices, "_has_driver", lambda: True)
    monkeypatch.setattr(devices, "_gpu_is_better", devices._gpu_is_better.__wrapped__)


def calls_everything_free(blocks, rows):
    cpu.project(blocks, rows)
    blocks["state"][rows] = 1


def fails(blocks, rows):
    raise RuntimeError("no driver")


@pytest.mark.parametrize(("gpu", "cause"), [(calls_everything_free, "differs"), (fails, "no driver")])
@pytest.mark.usefixtures("with_a_driver")
def test_auto_leaves_a_wrong_or_broken_gpu_alone(monkeypatch, caplog, gpu, cause):
    monkeypatch.setattr(devices, "gpu_projector", lambda: gpu)
    with caplog.at_level(logging.WARNING):
        assert devices.choose_projector("auto") is cpu.project
    assert cause in caplog.text


@pytest.mark.parametrize(("gpu_seconds", "chosen"), [(1.0, True), (3.0, False)])
@pytest.mark.usefixtures("with_a_driver")
def test_auto_takes_a_right_gpu_if_it_is_faster(monkeypatch, gpu_seconds, chosen):
    monkeypatch.setattr(devices, "gpu_projector", lambda: fails)
    monkeypatch.setattr(devices, "compare", lambda _: devices.Trial(True, 2.0, gpu_seconds))
    assert (devices.choose_projector("auto") is fails) == chosen
