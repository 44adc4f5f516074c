import numpy as np

from freeocc_ros.core.config import Config
from freeocc_ros.nodes import warmup
from freeocc_ros.nodes.transport.merging import merged
from freeocc_ros.occupancy.grid import VoxelGrid
from freeocc_ros.occupancy.stage import OccupancyStage


def test_merged_updates_are_smaller_and_give_the_same_grid():
    stage = OccupancyStage(Config())
    first, *rest = [stage.apply(update) for update in warmup.gaussians()[0][:6]]
    grid = VoxelGrid(first.voxel)
    for update in (first, merged(rest)):
        grid.apply(update)
    assert len(merged(rest).voxels) < sum(len(update.voxels) for update in rest)
    assert np.array_equal(np.sort(grid.occupied()), np.sort(stage.grid.occupied()))
    assert np.array_equal(np.unique(grid.free_cells(), axis=0), np.unique(stage.grid.free_cells(), axis=0))
    assert np.array_equal(grid.trail, stage.grid.trail)
