"""Maps with a bit of everything in them, and a way to compare two."""

from dataclasses import asdict, replace

import numpy as np

from freeocc_ros.core.annotations import Annotation, Kind, as_vector
from freeocc_ros.core.frames import MAIN, PoseCorrection, Viewpoint
from freeocc_ros.core.names import with_name
from freeocc_ros.core.rotations import pose_from
from freeocc_ros.core.updates import FeatureView
from freeocc_ros.gaussians.crops import CropTable
from freeocc_ros.gaussians.state import Appearance, anchors_of
from freeocc_ros.slam.graph.database import Snapshot
from freeocc_ros.slam.graph.state import AnchoredPoses, TrackingState
from scenes.layouts import furnished_room

from ..mapping_tools import CAMERA, Mapper

ROOM = furnished_room()
VIEWS = [ROOM.scene.render(CAMERA, stop) for stop in ROOM.stops]
LASTING = "last_seen", "mean", "covariance", "weight", "log_odds", "support", "closest", "submap", "patch", "colour"


class Life:
    """All that can happen to a map, each drawn at random."""

    def __init__(self, seed):
        self.mapper, self.rng = Mapper({"map.voxel": 0.1}), np.random.default_rng(seed)
        self.stage, self.snapshots, self.submaps = self.mapper.gaussians, [], []

    def _view(self, fragment=MAIN):
        index = int(self.rng.integers(len(VIEWS)))
        self.submaps.append(submap := index % 4 if fragment == MAIN else 10 + len(self.submaps))
        return VIEWS[index], Viewpoint(ROOM.stops[index], submap, np.eye(4), fragment)

    def look(self, fragment=MAIN):
        view, viewpoint = self._view(fragment)
        # Where the depth is stretched, earlier surfaces are seen through.
        self.mapper.fuse(view.colour, view.depth * np.float32(self.rng.choice([1.0, 1.02, 1.3])), viewpoint)

    def stray(self):
        self.look(fragment=1)

    def tag(self):
        view, viewpoint = self._view()
        features = self.rng.random((4, 4, 8)).astype("f2")
        crop = {"embedding": features[0, 0].astype("f4"), "picture": view.colour[0, :, 0].copy()}
        self.stage.tag(FeatureView("model", 0, viewpoint, CAMERA, view.depth, features, **crop))

    def correct(self):
        moved = pose_from(self.rng.uniform(-0.3, 0.3, 3), (0.0, 0.0, 0.05, 1.0))
        self.stage.correct(PoseCorrection(np.array(self.submaps[-1:], int), moved[None], np.array([MAIN])))

    def name(self):
        place, feature = as_vector(self.rng.random(3)), self.rng.random(8).astype("f2")
        name = Annotation(Kind.POSE_NAME, place, text=f"näme {self.rng.integers(3)}", yaw=0.5, feature=feature)
        self.stage.annotate(with_name(self.stage.annotations, name))

    def copy(self):
        self.stage.state()  # drops unused patches

    def track(self):
        rng, before = self.rng, self.stage.tracking.frames
        frames = before[: rng.integers(len(before) + 1)] + self._poses(rng.integers(300))
        new = Snapshot(CAMERA, *rng.integers(0, 255, (2, 5000), np.uint8))
        self.snapshots = [one for one in self.snapshots if rng.random() < 0.8] + [new]
        nodes = np.arange(len(self.snapshots))
        graph = np.column_stack([nodes[:-1], nodes[1:]]), rng.random((len(nodes) - 1, 6, 6))
        anchors = anchors_of(self.stage.state().fragments)
        stamps = np.arange(len(frames), dtype=float)
        self.stage.tracking = TrackingState(stamps, frames, self._poses(len(nodes)), self.snapshots, *graph, anchors)

    def refine(self):
        looks, colours = self.rng.random((3, 14), np.float32), self.rng.integers(0, 255, (3, 3), np.uint8)
        self.stage.appearance = Appearance(np.arange(2), self._poses(2).poses, np.array([1, 2]), looks, colours)

    def _poses(self, count):
        poses = np.tile(np.eye(4), (count, 1, 1))
        poses[:, :3, 3] = self.rng.random((count, 3))
        return AnchoredPoses(poses, np.full(count, MAIN), self.rng.choice([0, *self.submaps], count))


def essence(state):
    """As plain values, without what a save need not keep: the order of blocks and patches, and what is unused."""
    fragments = {}
    for part in state.fragments:
        order = np.lexsort((part.cells >> 3).T)
        fields = [part.gaussians[name][order] for name in LASTING]
        free = part.free and [column[np.lexsort(part.free.blocks.T)] for column in vars(part.free).values()]
        submaps = {submap.id: asdict(submap) for submap in part.submaps}
        fragments[part.id] = fields, part.cells[order], free if free and len(free[0]) else None, submaps, part.position
    patches, used = state.patches, np.concatenate([part.gaussians["patch"] for part in state.fragments])
    rows = np.intersect1d(patches.ids, used, return_indices=True)[1]
    columns = {name: getattr(patches, name)[rows] for name in ("ids", "codes", "scales", "weights")}
    crops = CropTable(patches.crops)
    crops.keep(np.isin(np.arange(patches.ids.max(initial=0) + 1), used))
    columns["crops"] = crops.snapshot()
    tracking = replace(state.tracking_at(anchors_of(state.fragments)), anchors=None)
    return _plain(asdict(replace(state, fragments=fragments, patches=replace(patches, **columns), tracking=tracking)))


def _plain(value):
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value
