"""What has changed in the tracker's share of the map, so that an hour's path is not sent again with each step."""

import functools
import itertools
import zlib

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import OdometryFix
from freeocc_ros.nodes.messages.tracking import TABLES, TrackingChanges
from freeocc_ros.slam.graph.database import Snapshot
from freeocc_ros.slam.graph.state import AnchoredPoses, TrackingState

_CHUNK_ROWS = 128


class TrackingDiffer:
    """Gives the changes from one state to the next, and at first from nothing. It keeps checksums, and no copy."""

    def __init__(self) -> None:
        self._checksums: dict[str, list[int]] = {table: [] for table in TABLES}
        self._views: list[Snapshot] = []

    def changes(self, state: TrackingState, fix: OdometryFix | None) -> TrackingChanges:
        kept = {table: self._unchanged_rows(table, columns) for table, columns in _columns(state).items()}
        rows = {id(view): row for row, view in enumerate(self._views)}
        sources = np.array([rows.get(id(view), -1) for view in state.snapshots], np.int32)
        self._views = state.snapshots
        added = _rows_of(state, {table: slice(kept[table], None) for table in TABLES})
        added.snapshots.extend(view for view in state.snapshots if id(view) not in rows)
        return TrackingChanges(kept, added, sources, fix)

    def _unchanged_rows(self, table: str, columns: list[Array]) -> int:
        count = len(columns[0])
        now = [_checksum(columns, slice(start, start + _CHUNK_ROWS)) for start in range(0, count, _CHUNK_ROWS)]
        before, self._checksums[table] = self._checksums[table], now
        same = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(before, now, strict=False))
        return min(count, _CHUNK_ROWS * len(list(same)))


def applied(held: TrackingState, changes: TrackingChanges) -> TrackingState:
    short = any(changes.kept[table] > len(columns[0]) for table, columns in _columns(held).items())
    if short or changes.view_sources.max(initial=-1) >= len(held.snapshots):
        raise UserError("The tracker's changes keep rows that it never sent. It must begin with a snapshot.")
    old, new = _rows_of(held, {table: slice(changes.kept[table]) for table in TABLES}), changes.added
    new_views = iter(new.snapshots)
    return TrackingState(
        np.concatenate([old.stamps, new.stamps]),
        old.frames + new.frames,
        old.keyframes + new.keyframes,
        [next(new_views) if source < 0 else held.snapshots[source] for source in changes.view_sources.tolist()],
        np.concatenate([old.edges, new.edges]),
        np.concatenate([old.information, new.information]),
        old.anchors + new.anchors,
    )


def _columns(state: TrackingState) -> dict[str, list[Array]]:
    def of(table: AnchoredPoses) -> list[Array]:
        return [table.poses, table.fragments, table.submaps]

    tables = [state.stamps, *of(state.frames)], of(state.keyframes), [state.edges, state.information], of(state.anchors)
    return dict(zip(TABLES, tables, strict=True))


def _rows_of(state: TrackingState, rows: dict[str, slice]) -> TrackingState:
    """Without any views."""
    frames, keyframes, edges, anchors = (rows[table] for table in TABLES)
    path, graph = (state.stamps[frames], state.frames[frames]), (state.edges[edges], state.information[edges])
    return TrackingState(*path, state.keyframes[keyframes], [], *graph, state.anchors[anchors])


def _checksum(columns: list[Array], rows: slice) -> int:
    return functools.reduce(lambda crc, column: zlib.crc32(column[rows].tobytes(), crc), columns, 0)
