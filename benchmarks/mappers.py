"""This mapper and its peers behind one interface. `add` returns the seconds that the mapper itself spent."""

import time

import numpy as np

from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import transform
from freeocc_ros.pipeline import Pipeline

MAX_RANGE_M = 5.0


class FreeOcc:
    """Timed: fusing, carving and projecting, on all cores."""

    def __init__(self, voxel: float, every_frame: bool = True) -> None:
        settings = {"map.voxel": voxel, "semantics.enabled": False, "slam.every_frame": every_frame}
        self.pipeline = Pipeline(build_config(settings))

    def add(self, frame: Frame) -> float:
        seconds = self.pipeline.tally.seconds
        before = seconds["fuse"] + seconds["project"]
        self.pipeline.process(frame)
        _ = self.pipeline.grid  # reading it projects the frame, as the occupancy node does
        return seconds["fuse"] + seconds["project"] - before

    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The occupied and the free voxels."""
        return self.pipeline.grid.occupied()["cell"], self.pipeline.grid.free_cells()


class OctoMap:
    """Timed: inserting a ready point cloud, with OctoMap's faster, discretised ray casting."""

    def __init__(self, voxel: float) -> None:
        from pyoctomap import OcTree

        self._voxel, self._tree = voxel, OcTree(voxel)

    def add(self, frame: Frame) -> float:
        in_range = (frame.depth > 0) & (frame.depth <= MAX_RANGE_M)
        cloud = np.ascontiguousarray(transform(frame.map_pose, frame.camera.unproject(frame.depth)[in_range]))
        origin, start = frame.map_pose[:3, 3].copy(), time.perf_counter()
        self._tree.insertPointCloud(cloud, origin, discretize=True)
        return time.perf_counter() - start

    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        leaves = np.array(
            [
                (*leaf.getCoordinate(), leaf.getSize(), self._tree.isNodeOccupied(leaf))
                for leaf in self._tree.begin_leafs()
            ]
        )
        return self._expand(leaves[leaves[:, 4] == 1]), self._expand(leaves[leaves[:, 4] == 0])

    def _expand(self, leaves: np.ndarray) -> np.ndarray:
        """A pruned leaf stands for a cube of voxels."""
        sides = np.rint(leaves[:, 3] / self._voxel).astype(int)
        corners = np.rint(leaves[:, :3] / self._voxel - sides[:, None] / 2).astype(np.int32)
        cubes = (corners[sides == side, None] + np.argwhere(np.ones((side,) * 3)) for side in np.unique(sides))
        return np.concatenate([cube.reshape(-1, 3) for cube in cubes])


class Open3dTsdf:
    """Timed: allocating blocks and integrating depth, on all cores. It keeps no colour and no free space."""

    _TRUNCATION_VOXELS = 3.0

    def __init__(self, voxel: float) -> None:
        import open3d

        self._open3d, single = open3d, open3d.core.float32
        self._volume = open3d.t.geometry.VoxelBlockGrid(
            attr_names=("tsdf", "weight"),
            attr_dtypes=(single, single),
            attr_channels=(1, 1),
            voxel_size=voxel,
            block_resolution=8,
            block_count=100_000,
        )

    def add(self, frame: Frame) -> float:
        tensor = self._open3d.core.Tensor
        view = (
            self._open3d.t.geometry.Image(frame.depth),
            tensor(frame.camera.matrix),
            tensor(np.linalg.inv(frame.map_pose)),
        )
        limits = {"depth_scale": 1.0, "depth_max": MAX_RANGE_M, "trunc_voxel_multiplier": self._TRUNCATION_VOXELS}
        start = time.perf_counter()
        self._volume.integrate(self._volume.compute_unique_block_coordinates(*view, **limits), *view, **limits)
        return time.perf_counter() - start
