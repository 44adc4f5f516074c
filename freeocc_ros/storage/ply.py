"""Binary PLY files: the occupied voxels as a cloud, and the Gaussians as 3D Gaussian Splatting stores them."""

from typing import BinaryIO

import numpy as np
from plyfile import PlyData, PlyElement

from freeocc_ros.core.arrays import Array
from freeocc_ros.occupancy.grid import VoxelGrid
from freeocc_ros.refinement.looks import CENTRE, COLOUR, LOG_SCALE, LOGIT, ROTATION

_CONSTANT_HARMONIC = 0.28209479177387814
_HIGHER_HARMONICS = 45  # the reference viewer reads records of one fixed length


def write_cloud(stream: BinaryIO, grid: VoxelGrid, labels: Array | None) -> None:
    voxels = grid.occupied()
    columns = dict(zip("xyz", grid.centres(voxels["cell"]).astype(np.float32).T, strict=True))
    columns |= dict(zip(("red", "green", "blue"), voxels["colour"].T, strict=True))
    columns["probability"] = voxels["probability"]
    if labels is not None:
        columns["label"] = labels
    layout = [(name, values.dtype) for name, values in columns.items()]
    _write(stream, np.rec.fromarrays(list(columns.values()), layout), [f"voxel {grid.voxel}"])


def write_splats(stream: BinaryIO, looks: Array) -> None:
    columns = {
        ("x", "y", "z"): looks[:, CENTRE],
        ("nx", "ny", "nz"): 0.0,
        _numbered("f_dc", 3): (looks[:, COLOUR] - 0.5) / _CONSTANT_HARMONIC,
        _numbered("f_rest", _HIGHER_HARMONICS): 0.0,
        ("opacity",): looks[:, LOGIT],
        _numbered("scale", 3): looks[:, LOG_SCALE],
        _numbered("rot", 4): np.roll(looks[:, ROTATION], 1, axis=1),  # wxyz
    }
    layout = [(name, "<f4") for names in columns for name in names]
    table, start = np.empty((len(looks), len(layout)), "<f4"), 0
    for names, values in columns.items():
        table[:, start : start + len(names)] = values
        start += len(names)
    _write(stream, table.view(layout)[:, 0], [])


def _numbered(prefix: str, count: int) -> tuple[str, ...]:
    return tuple(f"{prefix}_{index}" for index in range(count))


def _write(stream: BinaryIO, vertices: Array, comments: list[str]) -> None:
    PlyData([PlyElement.describe(vertices, "vertex")], byte_order="<", comments=comments).write(stream)
