"""Binary PLY files: the occupied voxels as a cloud, and the Gaussians as 3D Gaussian Splatting stores them."""

from typing import BinaryIO

import numpy as np
from plyfile import PlyData, PlyElement

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.rotations import quaternion_from_matrix
from freeocc_ros.occupancy.grid import VoxelGrid

_CONSTANT_HARMONIC = 0.28209479177387814
_HIGHER_HARMONICS = 45  # the reference viewer reads records of one fixed length
_SYMMETRIC = [[0, 1, 2], [1, 3, 4], [2, 4, 5]]
_THINNEST_M = 1e-4


def write_cloud(stream: BinaryIO, grid: VoxelGrid, labels: Array | None) -> None:
    voxels = grid.occupied()
    columns = dict(zip("xyz", grid.centres(voxels["cell"]).astype(np.float32).T, strict=True))
    columns |= dict(zip(("red", "green", "blue"), voxels["colour"].T, strict=True))
    columns["probability"] = voxels["probability"]
    if labels is not None:
        columns["label"] = labels
    layout = [(name, values.dtype) for name, values in columns.items()]
    _write(stream, np.rec.fromarrays(list(columns.values()), layout), [f"voxel {grid.voxel}"])


def write_splats(stream: BinaryIO, gaussians: Array) -> None:
    gaussians = gaussians[gaussians["support"] > 0]  # the rest are outvoted noise
    variances, axes = np.linalg.eigh(gaussians["covariance"][:, _SYMMETRIC].astype(np.float64))
    axes[..., 0] *= np.linalg.det(axes)[:, None]  # a reflection has no quaternion
    columns = {
        ("x", "y", "z"): gaussians["mean"],
        ("nx", "ny", "nz"): 0.0,
        _numbered("f_dc", 3): (gaussians["colour"] / 255 - 0.5) / _CONSTANT_HARMONIC,
        _numbered("f_rest", _HIGHER_HARMONICS): 0.0,
        ("opacity",): gaussians["log_odds"][:, None],
        _numbered("scale", 3): np.log(np.maximum(variances, _THINNEST_M**2)) / 2,
        _numbered("rot", 4): np.roll(quaternion_from_matrix(axes), 1, axis=1),  # wxyz
    }
    layout = [(name, "<f4") for names in columns for name in names]
    table, start = np.empty((len(gaussians), len(layout)), "<f4"), 0
    for names, values in columns.items():
        table[:, start : start + len(names)] = values
        start += len(names)
    _write(stream, table.view(layout)[:, 0], [])


def _numbered(prefix: str, count: int) -> tuple[str, ...]:
    return tuple(f"{prefix}_{index}" for index in range(count))


def _write(stream: BinaryIO, vertices: Array, comments: list[str]) -> None:
    PlyData([PlyElement.describe(vertices, "vertex")], byte_order="<", comments=comments).write(stream)
