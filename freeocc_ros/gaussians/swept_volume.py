"""What a robot's body proves: the space that it fills holds nothing else."""

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config.robot import RobotConfig
from freeocc_ros.core.poses import Pose
from freeocc_ros.core.updates import BlockMask
from freeocc_ros.gaussians import members
from freeocc_ros.map.index import VoxelSet
from freeocc_ros.map.layers import BlockMap

_MOST_VOXELS = 2**18  # a larger body still removes what it drives through, but frees nothing
_UPRIGHT = 0.95  # cosine
_BUMP_M = 0.1
"""What is lower may be the floor's noise. Driving over it says nothing about anything higher."""
_CORE_M = 0.08
"""Only an obstacle this near the robot's axis was driven through. Drift or a radius set too large explain the rest."""


class Body:
    """An upright cylinder of `robot.radius`, from the base up to the camera. The robot is surely that tall."""

    def __init__(self, robot: RobotConfig, camera: Pose, mount: Pose) -> None:
        base = camera @ np.linalg.inv(mount)
        self.centre = np.array([base[0, 3], base[1, 3], camera[2, 3]])  # at the camera's height
        self._radius, self._bottom = robot.radius, base[2, 3] + robot.step
        self._top = min(camera[2, 3], base[2, 3] + robot.height) if base[2, 2] > _UPRIGHT else self._bottom

    def sweep(self, blocks: BlockMap) -> BlockMask | None:
        """Remove what the body has driven through. Returns its voxels that are yet to be marked free."""
        voxel = blocks.voxel
        low = np.floor(np.array([*self.centre[:2] - self._radius, self._bottom]) / voxel).astype(np.int32)
        high = np.floor(np.array([*self.centre[:2] + self._radius, self._top]) / voxel).astype(np.int32)
        if self._top <= self._bottom:
            return None
        first, last = (low - 1) >> 3, (high + 1) >> 3
        around = np.indices(last - first + 1, np.int32).reshape(3, -1).T + first
        found = members.lasting(blocks, blocks.index.find(np.ascontiguousarray(around)))
        means = blocks["gaussians"]["mean"][found.at]
        gaps, bump = self._gaps(means), means[:, 2] < self._bottom + _BUMP_M
        if (core := gaps < _CORE_M).any():
            members.remove(blocks, found.where((gaps <= self._radius + voxel) & (bump | (core & ~bump).any())))
        if np.prod(high - low + 1.0) > _MOST_VOXELS:
            return None
        cells = np.indices(high - low + 1, np.int32).reshape(3, -1).T + low
        centres = (cells + 0.5) * voxel
        inside = (self._gaps(centres) <= self._radius) & (centres[:, 2] > self._bottom + voxel)
        space = VoxelSet.of(np.ascontiguousarray(cells[inside])).content()
        return space if (space.bits & ~blocks["free"][blocks.index.find(space.blocks)]).any() else None

    def _gaps(self, points: Array) -> Array:
        """From the axis, or infinite above and below the body."""
        gaps = np.hypot(points[:, 0] - self.centre[0], points[:, 1] - self.centre[1])
        return np.where((points[:, 2] > self._bottom) & (points[:, 2] < self._top), gaps, np.inf)
