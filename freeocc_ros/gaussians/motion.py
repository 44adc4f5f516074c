"""Moves Gaussians and free space by a pose correction, which may carry a scale."""

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled_in_place
from freeocc_ros.core.poses import Pose, transform
from freeocc_ros.core.updates import BlockMask
from freeocc_ros.map.index import SIDE, VoxelSet, is_set

_UPPER = np.triu_indices(3)
_SYMMETRIC = np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])


def covariance_matrices(gaussians: Array) -> Array:
    return np.asarray(gaussians["covariance"][:, _SYMMETRIC])


def move_gaussians(gaussians: Array, motion: Pose) -> None:
    """In place."""
    linear = motion[:3, :3]
    basis = np.eye(6)[:, _SYMMETRIC]
    gaussians["mean"] = transform(motion, gaussians["mean"])
    gaussians["covariance"] = gaussians["covariance"] @ (linear @ basis @ linear.T)[:, _UPPER[0], _UPPER[1]]


def moved_mask(mask: BlockMask, motion: Pose, voxel: float) -> BlockMask:
    """Resample voxels onto the lattice, after a motion. A voxel is set if its centre was."""
    in_voxels = motion.copy()
    in_voxels[:3, 3] /= voxel
    centres = transform(in_voxels, (mask.blocks + 0.5) * SIDE) / SIDE
    half = np.abs(motion[:3, :3]).sum(axis=1) / 2
    low, high = np.floor(centres - half), np.floor(centres + half)
    offsets = np.indices(np.ceil(2 * half).astype(int) + 1).reshape(3, -1).T
    reached = VoxelSet()
    reached.index.add(np.minimum(low[:, None] + offsets, high[:, None]).reshape(-1, 3).astype(np.int32))
    blocks = reached.index.blocks[1 : reached.index.size]
    source, bits = VoxelSet(mask), np.zeros((len(blocks), SIDE), np.uint64)
    _resample(source.index.table, source.bits, np.linalg.inv(in_voxels), blocks, bits)
    kept = bits.any(axis=1)
    return BlockMask(blocks[kept], bits[kept])


@compiled_in_place
def _resample(index: Array, source: Array, back: Array, blocks: Array, bits: Array) -> None:
    for b in range(len(blocks)):
        for place in range(SIDE**3):
            x = blocks[b, 0] * SIDE + (place >> 6) + 0.5
            y = blocks[b, 1] * SIDE + ((place >> 3) & 7) + 0.5
            z = blocks[b, 2] * SIDE + (place & 7) + 0.5
            i = int(np.floor(back[0, 0] * x + back[0, 1] * y + back[0, 2] * z + back[0, 3]))
            j = int(np.floor(back[1, 0] * x + back[1, 1] * y + back[1, 2] * z + back[1, 3]))
            k = int(np.floor(back[2, 0] * x + back[2, 1] * y + back[2, 2] * z + back[2, 3]))
            bits[b, place >> 6] |= np.uint64(is_set(index, source, i, j, k)) << np.uint64(place & 63)
