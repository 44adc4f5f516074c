"""The voxels of the detached parts, each in its own frame."""

from freeocc_ros.core.updates import DetachedUpdate
from freeocc_ros.occupancy.grid import VoxelGrid


class DetachedParts:
    def __init__(self) -> None:
        self.grids: dict[int, VoxelGrid] = {}  # by rising id; a part keeps its grid for as long as it is detached

    def apply(self, update: DetachedUpdate) -> None:
        self.grids = {id: self.grids.get(id) or VoxelGrid(1.0) for id in sorted(update.ids)}
        for part in update.changes:
            self.grids[part.id].apply(part.gaussians)
