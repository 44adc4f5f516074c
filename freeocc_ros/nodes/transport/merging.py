"""Several voxel updates as one. Neighbouring keyframes change much the same voxels, so it is far smaller."""

from dataclasses import replace

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.blocks import CellIndex, VoxelSet
from freeocc_ros.core.updates import VoxelUpdate


def merged(updates: list[VoxelUpdate]) -> VoxelUpdate:
    """Of updates in their order, none of them complete."""
    voxels = np.concatenate([update.voxels for update in updates], dtype=updates[0].voxels.dtype)
    rows = CellIndex().add(np.ascontiguousarray(voxels["cell"]))
    newest = len(rows) - 1 - np.unique(rows[::-1], return_index=True)[1]
    swept, trails = VoxelSet(), list[Array]()
    for update in updates:
        swept.put(update.swept)
        trails = [update.trail] if update.retraced else [*trails, update.trail]
    return replace(
        updates[-1],
        voxels=voxels.take(newest),
        swept=swept.content(),
        trail=np.concatenate(trails),
        retraced=any(update.retraced for update in updates),
    )
