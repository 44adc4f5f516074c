"""OctoMap's `projected_map`, as octomap_server makes it, on the poses of this project's tracker."""

import numpy as np

from freeocc_ros.core.config import Config
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.jit import compiled
from freeocc_ros.core.poses import Pose, transform
from freeocc_ros.navigation.ground import GroundMap
from freeocc_ros.slam.stage import SlamStage

_BOTTOM_M = 0.1
"""`occupancy_min_z`. The floor is at most 5 cm below 0, and its noise must stay out."""
_REACH_M = 26.0
_ROOT_CELLS = 1 << 16


class ProjectedMap:
    def __init__(self, config: Config) -> None:
        from pyoctomap import OcTree

        self._config, self._slam, self._tree = config, SlamStage(config), OcTree(config.map.voxel)

    def see(self, frame: Frame) -> Pose | None:
        result = self._slam.process(frame)
        if result.pose is not None and result.keyframes:
            cloud = np.ascontiguousarray(transform(result.pose, frame.camera.unproject(frame.depth)[frame.depth > 0]))
            self._tree.insertPointCloud(cloud, result.pose[:3, 3].copy(), self._config.map.max_range, discretize=True)
        return result.pose

    def ground(self) -> GroundMap:
        voxel, half = self._config.map.voxel, round(_REACH_M / self._config.map.voxel)
        nodes = np.frombuffer(self._tree.write().partition(b"\ndata\n")[2], [("log_odds", "<f4"), ("children", "u1")])
        cells = np.full((2 * half, 2 * half), -1, np.int8)
        _project(nodes["log_odds"] > 0, nodes["children"], _BOTTOM_M / voxel, self._config.robot.height / voxel, cells)
        rows, columns = (np.flatnonzero((cells >= 0).any(axis=axis)) for axis in (1, 0))
        low, high = np.array([columns[0], rows[0]]) - 20, np.array([columns[-1], rows[-1]]) + 20
        return GroundMap(cells[low[1] : high[1], low[0] : high[0]], tuple((low - half) * voxel), voxel, 0.0)


@compiled
def _project(occupied: np.ndarray, children: np.ndarray, bottom: float, top: float, cells: np.ndarray) -> None:
    """Any occupied leaf between the two heights makes a cell occupied, and else any free one makes it free."""
    half = len(cells) // 2
    stack = [(-_ROOT_CELLS // 2, -_ROOT_CELLS // 2, -_ROOT_CELLS // 2, _ROOT_CELLS)]
    for node in range(len(children)):  # they are written depth first
        x, y, z, size = stack.pop()
        if not children[node] and z + size > bottom and z < top:
            for row in range(y + half, y + half + size):
                for column in range(x + half, x + half + size):
                    cells[row, column] = max(cells[row, column], 100 * occupied[node])
        size //= 2
        for child in range(7, -1, -1):
            if children[node] >> child & 1:
                stack.append((x + size * (child & 1), y + size * (child >> 1 & 1), z + size * (child >> 2), size))
