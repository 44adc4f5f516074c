"""A format 2 autosave: a whole map, then a record of what had changed at each later save."""

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.paging import pager
from freeocc_ros.storage.database.blobs import block_keys
from freeocc_ros.storage.legacy.records import Record, unpack


def amended(first: Record, amendments: list[Record]) -> Record:
    """The map as of the last record, with the tracker's `memory` unpacked."""
    tracking = Record(trajectory=_trajectory(first, amendments), memory=_memory(first, amendments))
    if not amendments:
        return _with(first, tracking=tracking)
    newest_first = [one.changes for one in reversed(amendments)]
    states = [*(changes.changed for changes in newest_first), first]
    submaps = {one.id: one for state in reversed(states) for part in state.fragments for one in part.submaps}
    fragments = [
        _with(_with_gaussians(part, newest_first, first), submaps=[submaps[id] for id in scope.submaps.tolist()])
        for part, scope in zip(states[0].fragments, newest_first[0].scopes, strict=True)
    ]
    looks = [first.appearance, *(one.changes.changed.appearance for one in amendments if not one.same_appearance)]
    patches = _patches([state.patches for state in states])
    return _with(states[0], fragments=fragments, patches=patches, tracking=tracking, appearance=looks[-1])


def _with(record: Record, **fields: object) -> Record:
    return Record(**vars(record) | fields)


def _with_gaussians(fragment: Record, newest_first: list[Record], first: Record) -> Record:
    """Each block's Gaussians come from the newest record that speaks for it. With no scope, it speaks for all."""
    history = [
        (part, scope.blocks)
        for changes in newest_first
        for part, scope in zip(changes.changed.fragments, changes.scopes, strict=True)
    ] + [(part, None) for part in first.fragments]
    spoken_for, parts, rows = np.zeros(0, np.int64), [], []
    for part, blocks in history:
        if part.id == fragment.id:
            parts.append(part)
            rows.append(np.flatnonzero(~np.isin(block_keys(part.cells >> 3), spoken_for)))
            if blocks is None:
                break
            spoken_for = np.union1d(spoken_for, block_keys(blocks))
    gaussians, cells = [part.gaussians for part in parts], [part.cells for part in parts]
    return _with(fragment, gaussians=pager.gather(gaussians, rows), cells=pager.gather(cells, rows))


def _patches(newest_first: list[Record]) -> Record:
    named, rows = np.zeros(max(int(update.ids.max(initial=-1)) for update in newest_first) + 1, bool), []
    for update in newest_first:
        rows.append(np.flatnonzero(~named[update.ids] & (update.weights > 0)))
        named[update.ids] = True
    names = "ids", "codes", "scales", "weights"
    columns = {name: pager.gather([getattr(update, name) for update in newest_first], rows) for name in names}
    return _with(newest_first[0], **columns)


def _trajectory(first: Record, amendments: list[Record]) -> Record:
    """Each amendment keeps so many frames of the path before it, and adds its own."""
    paths = [first.tracking.trajectory, *(one.changes.changed.tracking.trajectory for one in amendments)]
    starts = np.array([0, *(one.kept_frames for one in amendments)])
    ends = np.minimum.accumulate([starts[-1] + len(paths[-1].stamps), *starts[:0:-1]])[::-1]
    rows = list(map(np.arange, ends - starts))
    stamps, poses = [path.stamps for path in paths], [path.poses for path in paths]
    return Record(stamps=pager.gather(stamps, rows), poses=pager.gather(poses, rows))


def _memory(first: Record, amendments: list[Record]) -> Record:
    """Each amendment has all poses but only the new snapshots, and the places of all among the old and the new."""
    memory = _unpacked(first.tracking.memory)
    for one in amendments:
        news = _unpacked(one.changes.changed.tracking.memory)
        known = memory.snapshots + news.snapshots
        memory = _with(news, snapshots=[known[place] for place in one.snapshot_order])
    return memory


def _unpacked(memory: Array | None) -> Record:
    return Record(poses=np.zeros((0, 4, 4)), snapshots=[]) if memory is None else unpack(memory)
