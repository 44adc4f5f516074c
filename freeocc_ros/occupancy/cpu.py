"""Runs the projection kernel under Numba."""

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled_in_place, inlined
from freeocc_ros.occupancy.kernel import project_voxel

_project_voxel = inlined(project_voxel)


def project(starts: Array, candidates: Array) -> tuple[Array, Array]:
    """Each voxel's probability, and the row of its strongest candidate or -1."""
    probability, strongest = np.empty(len(starts) - 1, np.float32), np.empty(len(starts) - 1, np.int32)
    _project_all(starts, candidates, probability, strongest)
    return probability, strongest


@compiled_in_place
def _project_all(starts: Array, candidates: Array, probability: Array, strongest: Array) -> None:
    for voxel in range(len(probability)):
        _project_voxel(voxel, starts, candidates, probability, strongest)
