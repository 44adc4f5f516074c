"""The voxels of the detached parts, each in its own frame."""

from freeocc_ros.core.config import Config
from freeocc_ros.core.updates import DetachedUpdate, VoxelUpdate
from freeocc_ros.occupancy.grid import VoxelGrid
from freeocc_ros.occupancy.stage import OccupancyStage


class DetachedParts:
    def __init__(self, config: Config) -> None:
        self._config = config.model_copy(update={"device": "cpu"})  # not worth a CUDA context in each reader
        self._stages: dict[int, OccupancyStage] = {}

    @property
    def grids(self) -> dict[int, VoxelGrid]:
        """By rising id. A part keeps its grid for as long as it is detached."""
        return {id: stage.grid for id, stage in sorted(self._stages.items())}

    def apply(self, update: DetachedUpdate) -> list[tuple[int, VoxelUpdate]]:
        """Returns what changed, and in which part."""
        self._stages = {id: self._stages.get(id) or OccupancyStage(self._config) for id in update.ids}
        return [(part.id, self._stages[part.id].apply(part.gaussians)) for part in update.changes]
