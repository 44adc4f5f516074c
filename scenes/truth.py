"""The voxels that a perfect mapper would find from a set of views."""

from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.jit import compiled
from freeocc_ros.core.poses import Pose, transform
from scenes.scene import Scene

_INWARD = 1e-4  # m; a surface on the boundary between two voxels belongs to the one behind it


@dataclass(frozen=True)
class VoxelTruth:
    """(N, 3) integer cells; cell i spans [i·voxel, (i+1)·voxel) on each axis."""

    occupied: Array  # a pixel's ray ends in it
    free: Array  # not occupied, and its centre was seen in front of a surface


def voxel_truth(
    scene: Scene, poses: Array | list[Pose], camera: Camera, voxel: float = 0.05, max_range: float = 5.0
) -> VoxelTruth:
    """For the scene as it stands now. Nothing deeper than `max_range` counts."""
    extent = np.concatenate([scene.mesh.triangles.reshape(-1, 3), np.array(poses)[:, :3, 3]])
    first = np.floor(extent.min(axis=0) / voxel).astype(int) - 1
    shape = np.floor(extent.max(axis=0) / voxel).astype(int) + 2 - first
    hit, passed = np.zeros(shape, bool), np.zeros(shape, bool)
    map_from_cell = np.diag([voxel, voxel, voxel, 1.0])
    map_from_cell[:3, 3] = (first + 0.5) * voxel
    for pose in poses:
        depth = scene.depth(camera, pose)
        cell_from_camera = np.linalg.inv(map_from_cell) @ pose
        ends = transform(cell_from_camera, camera.unproject(np.minimum(depth, max_range) + _INWARD))
        cells = np.rint(ends).astype(int)
        hit[tuple(cells[(depth > 0) & (depth <= max_range)].T)] = True
        reach = np.vstack([cells.reshape(-1, 3), np.rint(cell_from_camera[:3, 3]).astype(int)]).T.copy()
        projection = camera.matrix @ np.linalg.inv(cell_from_camera)[:3]
        _mark_passed(passed, reach.min(axis=1), reach.max(axis=1) + 1, projection, np.minimum(depth, max_range))
    return VoxelTruth(np.argwhere(hit) + first, np.argwhere(passed & ~hit) + first)


def iou(first: Array, second: Array) -> float:
    """The intersection over union of two (N, 3) sets of integer cells."""
    one, other = (set(map(tuple, cells.tolist())) for cells in (first, second))
    return len(one & other) / len(one | other)


@compiled
def _mark_passed(passed: Array, low: Array, high: Array, projection: Array, depth: Array) -> None:
    height, width = depth.shape
    p, q, r = projection[0], projection[1], projection[2]
    for i in range(low[0], high[0]):
        for j in range(low[1], high[1]):
            for k in range(low[2], high[2]):
                z = r[0] * i + r[1] * j + r[2] * k + r[3]
                if z <= 0:
                    continue
                u = (p[0] * i + p[1] * j + p[2] * k + p[3]) / z
                v = (q[0] * i + q[1] * j + q[2] * k + q[3]) / z
                if 0 <= u < width - 1 and 0 <= v < height - 1:
                    x, y = int(u), int(v)
                    if z < min(depth[y, x], depth[y, x + 1], depth[y + 1, x], depth[y + 1, x + 1]):
                        passed[i, j, k] = True
