"""What a map file holds after its first state: the changes since, and how they make the present map.

These classes are part of the file's format.
"""

from dataclasses import dataclass, replace

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.blocks import BlockIndex
from freeocc_ros.core.frames import Trajectory
from freeocc_ros.core.paging import pager
from freeocc_ros.core.patches import PatchUpdate
from freeocc_ros.gaussians.state import Appearance, FragmentState, MapChanges, MapState, TrackingState
from freeocc_ros.slam.graph.database import RelocalisationDatabase, Snapshot


@dataclass(frozen=True)
class Amendment:
    """In `changes`, the trajectory is only its new end, and the tracker's memory has only the new snapshots."""

    changes: MapChanges
    kept_frames: int  # of the trajectory before
    snapshot_order: Array  # of all present snapshots, as places among those before followed by the new ones
    same_appearance: bool  # if set, it is left out


def amendment(changes: MapChanges, tracking: TrackingState, appearance: Appearance | None) -> Amendment:
    """`tracking` and `appearance` are those that the file has now."""
    now, path = changes.changed, changes.changed.tracking.trajectory
    kept, same = _common_start(tracking.trajectory, path), now.appearance is appearance
    memory, order = None, np.zeros(0, np.int64)
    if whole := RelocalisationDatabase.unpacked(now.tracking.memory):
        before = _snapshots(tracking)
        known = set(map(_identity, before))
        new = [snapshot for snapshot in whole.snapshots if _identity(snapshot) not in known]
        places = {_identity(snapshot): place for place, snapshot in enumerate(before + new)}
        order = np.array([places[_identity(snapshot)] for snapshot in whole.snapshots], np.int64)
        memory = replace(whole, snapshots=new).packed()
    news = TrackingState(Trajectory(path.stamps[kept:], path.poses[kept:]), memory)
    changed = replace(now, tracking=news, appearance=None if same else now.appearance)
    return Amendment(replace(changes, changed=changed), kept, order, same)


def amended(first: MapState, amendments: list[Amendment]) -> MapState:
    if not amendments:
        return first
    newest_first = [one.changes for one in reversed(amendments)]
    states = [*(changes.changed for changes in newest_first), first]
    submaps = {one.id: one for state in reversed(states) for part in state.fragments for one in part.submaps}
    fragments = [
        replace(_with_gaussians(part, newest_first, first), submaps=[submaps[id] for id in scope.submaps.tolist()])
        for part, scope in zip(states[0].fragments, newest_first[0].scopes, strict=True)
    ]
    looks = [first.appearance, *(one.changes.changed.appearance for one in amendments if not one.same_appearance)]
    return replace(
        states[0],
        fragments=fragments,
        patches=_patches([state.patches for state in states]),
        tracking=TrackingState(_trajectory(first, amendments), _memory(first, amendments)),
        appearance=looks[-1],
    )


def _with_gaussians(fragment: FragmentState, newest_first: list[MapChanges], first: MapState) -> FragmentState:
    """Each block's Gaussians come from the newest part that speaks for it."""
    history = [
        (part, scope.blocks)
        for changes in newest_first
        for part, scope in zip(changes.changed.fragments, changes.scopes, strict=True)
    ] + [(part, None) for part in first.fragments]
    spoken_for, parts, rows = BlockIndex(), [], []
    for part, blocks in history:
        if part.id == fragment.id:
            parts.append(part)
            rows.append(np.flatnonzero(spoken_for.find(part.cells >> 3) == 0))
            if blocks is None:
                break
            spoken_for.add(blocks)
    gaussians, cells = [part.gaussians for part in parts], [part.cells for part in parts]
    return replace(fragment, gaussians=pager.gather(gaussians, rows), cells=pager.gather(cells, rows))


def _patches(newest_first: list[PatchUpdate]) -> PatchUpdate:
    named, rows = np.zeros(max(int(update.ids.max(initial=-1)) for update in newest_first) + 1, bool), []
    for update in newest_first:
        rows.append(np.flatnonzero(~named[update.ids] & (update.weights > 0)))
        named[update.ids] = True
    columns = zip(*((one.ids, one.codes, one.scales, one.weights) for one in newest_first), strict=True)
    ids, codes, scales, weights = (pager.gather(column, rows) for column in columns)
    return replace(newest_first[0], complete=True, ids=ids, codes=codes, scales=scales, weights=weights)


def _trajectory(first: MapState, amendments: list[Amendment]) -> Trajectory:
    paths = [first.tracking.trajectory, *(one.changes.changed.tracking.trajectory for one in amendments)]
    starts = np.array([0, *(one.kept_frames for one in amendments)])
    ends = np.minimum.accumulate([starts[-1] + len(paths[-1].stamps), *starts[:0:-1]])[::-1]
    rows = list(map(np.arange, ends - starts))
    stamps, poses = [path.stamps for path in paths], [path.poses for path in paths]
    return Trajectory(pager.gather(stamps, rows), pager.gather(poses, rows))


def _memory(first: MapState, amendments: list[Amendment]) -> Array | None:
    snapshots = _snapshots(first.tracking)
    for one in amendments:
        known = snapshots + _snapshots(one.changes.changed.tracking)
        snapshots = [known[place] for place in one.snapshot_order]
    newest = RelocalisationDatabase.unpacked(amendments[-1].changes.changed.tracking.memory)
    return replace(newest, snapshots=snapshots).packed() if newest else None


def _common_start(before: Trajectory, now: Trajectory) -> int:
    both = min(len(before.stamps), len(now.stamps))
    alike = (before.stamps[:both] == now.stamps[:both]) & (before.poses[:both] == now.poses[:both]).all(axis=(1, 2))
    return both if alike.all() else int(alike.argmin())


def _snapshots(tracking: TrackingState) -> list[Snapshot]:
    memory = RelocalisationDatabase.unpacked(tracking.memory)
    return memory.snapshots if memory else []


def _identity(snapshot: Snapshot) -> object:
    return snapshot.camera, snapshot.grey.tobytes(), snapshot.depth.tobytes()
