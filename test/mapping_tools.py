"""Shortcuts for tests that feed rendered views straight to the gaussian and occupancy stages."""

import numpy as np

from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.frames import Keyframe, Viewpoint
from freeocc_ros.core.updates import SPLAT, BlockMask, BlockUpdate
from freeocc_ros.gaussians.stage import GaussianStage
from freeocc_ros.map.index import VoxelSet
from freeocc_ros.map.splats import CERTAIN, SUBVOXELS
from freeocc_ros.occupancy.grid import VoxelGrid
from scenes.sensor import d435i, noisy_depth

CAMERA = d435i(320, 240)


class Mapper:
    def __init__(self, settings=None, state=None, noise=False, camera=CAMERA, mount=None):
        self.mount = mount
        self.config = build_config(settings or {})
        self.gaussians, self._grid = GaussianStage(self.config, state), VoxelGrid(self.config.map.voxel)
        self.camera, self.rng = camera, np.random.default_rng(0) if noise else None

    @property
    def grid(self):
        """A copy that follows the updates, as the nodes' do."""
        self._grid.apply(self.gaussians.changes())
        return self._grid

    def look(self, scene, *poses, submap=0, fragment=0, error=None, moving=None):
        """`error` is added to the poses that the mapper is told, its submap's anchor (the identity) included.

        `moving` names the object whose pixels are masked.
        """
        error = np.eye(4) if error is None else error
        for pose in poses:
            view = scene.render(self.camera, pose)
            depth = view.depth if self.rng is None else noisy_depth(view.depth, self.rng)
            mask = view.ids == scene.names.index(moving) if moving else None
            self.fuse(view.colour, depth, Viewpoint(error @ pose, submap, error, fragment), mask)
        return self

    def fuse(self, colour, depth, viewpoint, moving=None):
        id = self.gaussians.next_keyframe_id
        view = id, float(id), self.camera, colour, depth, viewpoint
        self.gaussians.fuse(Keyframe(*view, moving=moving, mount=self.mount))
        self._grid.apply(self.gaussians.changes())

    def occupied_in(self, box, margin=0.0):
        return int(box.contains(self.grid.occupied()["point"], margin).sum())


def update_of(voxels, voxel, free=(), complete=False):
    """The blocks that hold these VOXEL records and free cells, with a tiny splat for each that has a probability."""
    space = VoxelSet.of(np.array(free, np.int32).reshape(-1, 3))
    named = np.ascontiguousarray(voxels["cell"] >> 3)
    space.add(BlockMask(named, np.zeros((len(named), 8), np.uint64)))
    rows = space.index.find(named)[voxels["probability"] > 0] - 1
    voxels = voxels[voxels["probability"] > 0][np.argsort(rows, kind="stable")]
    splats, content = np.zeros(len(voxels), SPLAT), space.content()
    splats["position"], splats["opacity"] = (voxels["cell"] % 8 + 0.5) * SUBVOXELS, voxels["probability"] * CERTAIN
    for name in ("last_seen", "patch", "colour"):
        splats[name] = voxels[name]
    counts = np.bincount(rows, minlength=len(content.blocks)).astype(np.uint16)
    return BlockUpdate(voxel, 0.0, complete, content.blocks, counts, splats, content.bits, np.zeros((0, 3), "f4"))


def as_set(cells):
    return set(map(tuple, cells.tolist()))


def contents(grid):
    """All that a grid says, in a form that compares regardless of order."""
    voxels = grid.likelier_than(0.0)
    described = np.column_stack(
        [voxels["cell"], voxels["probability"], voxels["point"], voxels["colour"], voxels["patch"]]
    )
    return as_set(described), as_set(grid.free_cells())
