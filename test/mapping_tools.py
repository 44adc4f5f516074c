"""Shortcuts for tests that feed rendered views straight to the gaussian and occupancy stages."""

import numpy as np

from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.frames import Keyframe, Viewpoint
from freeocc_ros.gaussians.stage import GaussianStage
from freeocc_ros.occupancy.stage import OccupancyStage
from scenes.sensor import d435i, noisy_depth

CAMERA = d435i(320, 240)


class Mapper:
    def __init__(self, settings=None, state=None, noise=False, camera=CAMERA):
        self.config = build_config(settings or {})
        self.gaussians, self.occupancy = GaussianStage(self.config, state), OccupancyStage(self.config)
        self.camera, self.rng = camera, np.random.default_rng(0) if noise else None

    @property
    def grid(self):
        self.occupancy.apply(self.gaussians.changes())
        return self.occupancy.grid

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
        self.gaussians.fuse(Keyframe(id, float(id), self.camera, colour, depth, viewpoint, moving=moving))
        self.occupancy.apply(self.gaussians.changes())

    def occupied_in(self, box, margin=0.0):
        return int(box.contains(self.grid.occupied()["point"], margin).sum())


def as_set(cells):
    return set(map(tuple, cells.tolist()))


def contents(grid):
    """All that a grid says, in a form that compares regardless of order."""
    voxels = grid.likelier_than(0.0)
    described = np.column_stack(
        [voxels["cell"], voxels["probability"], voxels["point"], voxels["colour"], voxels["patch"]]
    )
    return as_set(described), as_set(grid.free_cells())
