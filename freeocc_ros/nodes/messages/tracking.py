"""The tracker's share of the map as messages."""

from dataclasses import dataclass, field

import numpy as np

from freeocc_ros import msg
from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import OdometryFix
from freeocc_ros.core.poses import MAX_DISTANCE_M
from freeocc_ros.core.updates import BlockMask
from freeocc_ros.nodes.messages import fields
from freeocc_ros.slam.graph.database import Snapshot
from freeocc_ros.slam.graph.state import TrackingState
from freeocc_ros.slam.localisation.surfels import CELL_M, COLUMNS, SurfaceMap

TABLES = ("frames", "keyframes", "edges", "anchors")
_POSE_TABLES = ("frames", "keyframes", "anchors")


@dataclass(frozen=True)
class TrackingChanges:
    kept: dict[str, int]  # how many first rows of each of the TABLES stay
    added: TrackingState  # the rows that follow those, and the new views
    view_sources: Array  # (K,) int32: for each keyframe, the row that had its view before, or -1 for the next new one
    fix: OdometryFix | None  # it outlives the slam node, but goes into no file, since odometry does not outlast a run


@dataclass(frozen=True)
class RunStart:
    """The map that the slam stage is to extend, or to localise in."""

    next_keyframe_id: int
    tracking: TrackingChanges  # from nothing
    surface: SurfaceMap = field(default_factory=SurfaceMap)
    localise_only: bool = False


def write_tracking(message: msg.Tracking, changes: TrackingChanges) -> None:
    _write_changes(message.changes, changes)


def read_tracking(message: msg.Tracking) -> TrackingChanges:
    return _read_changes(message.changes)


def write_run_start(message: msg.RunStart, start: RunStart) -> None:
    message.next_keyframe_id = int(start.next_keyframe_id)
    _write_changes(message.tracking, start.tracking)
    surface, message.localise_only = start.surface, start.localise_only
    message.surface.cell, message.surface.voxel = float(surface.cell), float(surface.voxel)
    for name, values in (
        ("surfels", surface.surfels),
        ("free_blocks", surface.free.blocks),
        ("free_bits", surface.free.bits),
    ):
        fields.put(getattr(message.surface, name), values)


def read_run_start(message: msg.RunStart) -> RunStart:
    tracking = _read_changes(message.tracking)
    if any(tracking.kept.values()) or (tracking.view_sources >= 0).any():
        raise ValueError("`tracking` must be whole, and keep no rows or views")
    return RunStart(message.next_keyframe_id, tracking, _read_surface(message.surface), message.localise_only)


def _read_surface(message: msg.SurfaceMap) -> SurfaceMap:
    if not len(message.surfels):
        return SurfaceMap()
    surfels, blocks = fields.take(message, "surfels", -1, COLUMNS), fields.take(message, "free_blocks", -1, 3)
    if (
        not (0.0 < message.voxel <= message.cell <= 1.0 and message.cell >= CELL_M)
        or np.abs(surfels).max() > 2 * MAX_DISTANCE_M
    ):
        raise ValueError("`surface` has a cell, a voxel or a surfel that no map can have")
    return SurfaceMap(
        message.cell, surfels, message.voxel, BlockMask(blocks, fields.take(message, "free_bits", len(blocks), 8))
    )


def _write_changes(message: msg.TrackingChanges, changes: TrackingChanges) -> None:
    for table in TABLES:
        setattr(message, f"kept_{table}", int(changes.kept[table]))
    for table in _POSE_TABLES:
        fields.write_anchored(getattr(message, table), getattr(changes.added, table))
    for name in ("stamps", "edges", "information"):
        fields.put(getattr(message, name), getattr(changes.added, name))
    fields.put(message.view_sources, changes.view_sources)
    message.views = list(map(_view_message, changes.added.snapshots))
    if fix := changes.fix:
        message.fix_stamp = float(fix.stamp)
        fields.put(message.fix_poses, [fix.pose, fix.odometry_pose])


def _read_changes(message: msg.TrackingChanges) -> TrackingChanges:
    frames, keyframes, anchors = (fields.read_anchored(getattr(message, table)) for table in _POSE_TABLES)
    stamps, edges = fields.take(message, "stamps", len(frames)), fields.take(message, "edges", -1, 2)
    information, views = fields.take(message, "information", len(edges), 6, 6), list(map(_view_of, message.views))
    sources = fields.take(message, "view_sources", message.kept_keyframes + len(keyframes))
    if np.count_nonzero(sources < 0) != len(views):
        raise ValueError("`view_sources` must hold one -1 for each of the `views`")
    if not ((edges >= 0) & (edges < len(sources))).all():
        raise ValueError("`edges` must be rows of the keyframes")
    fix = OdometryFix(message.fix_stamp, *fields.take_poses(message, "fix_poses", 2)) if message.fix_poses else None
    kept = {table: getattr(message, f"kept_{table}") for table in TABLES}
    added = TrackingState(stamps, frames, keyframes, views, edges, information, anchors)
    return TrackingChanges(kept, added, sources, fix)


def _view_message(view: Snapshot) -> msg.ReferenceView:
    message = msg.ReferenceView()
    fields.write_camera(message.camera, view.camera)
    fields.write_file(message.grey, view.grey, "jpeg")
    fields.write_file(message.depth, view.depth, "png")
    return message


def _view_of(message: msg.ReferenceView) -> Snapshot:
    return Snapshot(fields.read_camera(message.camera), fields.read_file(message.grey), fields.read_file(message.depth))
