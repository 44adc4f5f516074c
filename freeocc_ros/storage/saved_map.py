"""A map file, opened for reading."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config import Config
from freeocc_ros.core.patches import PatchUpdate
from freeocc_ros.core.updates import DetachedUpdate
from freeocc_ros.gaussians.stage import GaussianStage
from freeocc_ros.gaussians.state import FragmentState, MapState
from freeocc_ros.navigation.building import BuildingGraph, building_graph
from freeocc_ros.navigation.distance import REACH_M, obstacle_distances
from freeocc_ros.navigation.ground import GroundMap, ground_map
from freeocc_ros.occupancy.detached import DetachedParts
from freeocc_ros.occupancy.grid import VoxelGrid
from freeocc_ros.storage.map_file import load_map

if TYPE_CHECKING:
    from freeocc_ros.query.stage import QueryStage


class SavedMap:
    """Each view of the map is built when it is first used."""

    def __init__(self, state: MapState, config: Config | None = None) -> None:
        self.state = state
        self.config = config or Config()

    @classmethod
    def open(cls, path: Path | str, config: Config | None = None, features: bool = True) -> "SavedMap":
        """Without `features` it opens sooner, and serves for geometry alone."""
        return cls(load_map(Path(path), features), config)

    @property
    def gaussians(self) -> Array:
        return self.state.main.gaussians

    @cached_property
    def grid(self) -> VoxelGrid:
        return VoxelGrid(self._stage_of([self.state.main]).blocks, self.config.device)

    @cached_property
    def ground(self) -> GroundMap:
        """The 2D grid, for `config.robot`."""
        return ground_map(self.grid, self.config.robot)

    def distances(self, points: Array, reach: float = REACH_M) -> tuple[Array, Array]:
        """From each of (N, 3) points to the nearest obstacle, or `reach`, and the gradient of that distance."""
        return obstacle_distances(self.grid, points, reach)

    @cached_property
    def detached(self) -> dict[int, VoxelGrid]:
        """The voxels of each detached part, in its own frame."""
        parts = DetachedParts()
        parts.apply(self._detached_snapshot())
        return parts.grids

    @cached_property
    def building(self) -> BuildingGraph:
        return building_graph(self.grid, {submap.id: submap.trail for submap in self.state.main.submaps})

    @cached_property
    def query(self) -> "QueryStage":
        from freeocc_ros.query.stage import QueryStage

        stage = QueryStage(self.config, self.grid)
        stage.apply_detached(self._detached_snapshot())
        stage.apply_patches(self.state.patches)
        stage.apply_annotations(self.state.annotations)
        return stage

    def _detached_snapshot(self) -> DetachedUpdate:
        return self._stage_of(self.state.detached).detached_snapshot()

    def _stage_of(self, fragments: list[FragmentState]) -> GaussianStage:
        return GaussianStage(self.config, replace(self.state, fragments=fragments, patches=PatchUpdate()))
