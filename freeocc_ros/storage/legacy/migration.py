"""The old records as today's classes."""

from pathlib import Path

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.frames import MAIN
from freeocc_ros.core.paging import pager
from freeocc_ros.core.patches import PatchUpdate
from freeocc_ros.core.updates import BlockMask
from freeocc_ros.gaussians.state import Appearance, EarlierFreeSpace, FragmentState, MapState, SubmapState
from freeocc_ros.gaussians.table import GAUSSIAN
from freeocc_ros.slam.graph.database import Snapshot
from freeocc_ros.slam.graph.state import NO_SUBMAP, AnchoredPoses, TrackingState
from freeocc_ros.storage.legacy.amendments import amended
from freeocc_ros.storage.legacy.records import Record, read_records

_FIELDS = "last_seen", "mean", "covariance", "weight", "log_odds", "support", "closest", "submap", "patch", "colour"


def load_legacy_map(path: Path) -> MapState:
    first, *amendments = read_records(path)
    return _map(amended(first, amendments))


def _map(old: Record) -> MapState:
    patches, looks = old.patches, old.appearance
    return MapState(
        voxel=old.voxel,
        frame_id=old.frame_id,
        stamp=old.stamp,
        fused=old.fused,
        next_keyframe_id=old.next_keyframe_id,
        fragments=[_fragment(part) for part in old.fragments],
        patches=PatchUpdate(
            patches.encoder, True, patches.ids, patches.codes, patches.scales, patches.weights, patches.names
        ),
        tracking=_tracking(old.tracking.trajectory, old.tracking.memory),
        settings=old.settings,
        appearance=looks
        and Appearance(looks.submaps, looks.anchor_poses, looks.counts, looks.looks, looks.fused_colours),
        unscaled=getattr(old, "unscaled", []),
    )


def _fragment(old: Record) -> FragmentState:
    gaussians = pager.zeros((len(old.gaussians),), GAUSSIAN)
    for part in pager.in_parts(len(gaussians), GAUSSIAN.itemsize):
        for name in _FIELDS:
            gaussians[name][part] = old.gaussians[name][part]
    return FragmentState(old.id, gaussians, old.cells, [_submap(submap) for submap in old.submaps], old.position)


def _submap(old: Record) -> SubmapState:
    earlier = old.earlier and EarlierFreeSpace(_voxels(old.earlier.swept), old.earlier.anchor_pose)
    return SubmapState(old.id, old.anchor_pose, _voxels(old.swept), earlier, old.trail)


def _voxels(old: Record) -> BlockMask:
    return BlockMask(old.blocks, old.bits)


def _tracking(path: Record, memory: Record) -> TrackingState:
    """These formats have no edges, and no poses or views of the detached parts."""
    snapshots = [Snapshot(_camera(one.camera), one.grey, one.depth) for one in memory.snapshots]
    return TrackingState(path.stamps, _in_the_map(path.poses), _in_the_map(memory.poses), snapshots)


def _camera(old: Record) -> Camera:
    return Camera(old.width, old.height, old.fx, old.fy, old.cx, old.cy)


def _in_the_map(poses: Array) -> AnchoredPoses:
    return AnchoredPoses(poses, np.full(len(poses), MAIN), np.full(len(poses), NO_SUBMAP))
