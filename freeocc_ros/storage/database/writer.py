"""A map, or what has changed in it, as rows."""

import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.patches import Crop, PatchUpdate
from freeocc_ros.core.updates import BlockMask
from freeocc_ros.gaussians.state import Appearance, FragmentScope, FragmentState, MapChanges, MapState, SubmapState
from freeocc_ros.slam.graph.database import Snapshot
from freeocc_ros.slam.graph.state import AnchoredPoses, TrackingState
from freeocc_ros.storage.database import schema
from freeocc_ros.storage.database.annotations import annotation_rows
from freeocc_ros.storage.database.blobs import Compressor, block_keys, from_floats
from freeocc_ros.storage.database.blocks import block_rows, blocks_seen_free
from freeocc_ros.storage.database.schema import Row, Table

Derived = dict[str, list[bytes]]
"""What can be worked out again from a whole map, and is kept only so that it need not be."""


class MapWriter:
    """Of one file. It remembers what it has written there, so after a failure it must not be used again."""

    def __init__(self) -> None:
        self._compressor = Compressor()
        self._anchors: dict[tuple[int, int], Array] = {}  # by part and submap
        self._appearance: Appearance | None = None

    def write(self, connection: sqlite3.Connection, changes: MapChanges, derived: Derived | None = None) -> None:
        """In one transaction. What a cut-off file can best do without comes last."""
        state, tables = changes.changed, _Tables(connection)
        connection.execute("BEGIN IMMEDIATE")
        tables.match(schema.TEXTS, [("settings", state.settings), ("names", json.dumps(state.patches.names))])
        tables.match(schema.ANNOTATIONS, annotation_rows(state.annotations))
        for (gone,) in tables.match(schema.PARTS, [(int(p.id), from_floats(p.position)) for p in state.fragments]):
            connection.execute("DELETE FROM blocks WHERE part = ?", (gone,))
        self._write_submaps(tables, changes)
        for part, scope in zip(state.fragments, changes.scopes, strict=True):
            if scope.blocks is None:
                connection.execute("DELETE FROM blocks WHERE part = ?", (int(part.id),))
            tables.put(schema.BLOCKS, block_rows(part, _blocks_besides(part, scope, state.voxel), self._compressor))
        _write_patches(tables, state.patches)
        _write_tracking(
            tables, state.tracking_at(AnchoredPoses.of(self._anchors)).within([p.id for p in state.fragments])
        )
        if state.appearance is not self._appearance:
            tables.match(schema.APPEARANCE, self._appearance_rows(state.appearance) if state.appearance else [])
            self._appearance = state.appearance
        blobs = (derived or {}).items()
        tables.match(schema.DERIVED, [(name, *numbered) for name, own in blobs for numbered in enumerate(own)])
        sizes = {table.name: tables.size(table) for table in schema.CONTENTS}
        header = json.dumps(_header(state) | {"rows": sizes, "derived": {name: len(own) for name, own in blobs}})
        for table in schema.HEADERS:
            tables.put(table, [(schema.FORMAT_VERSION, header)])
        connection.execute("COMMIT")

    def _write_submaps(self, tables: "_Tables", changes: MapChanges) -> None:
        parts = changes.changed.fragments
        changed = {(int(part.id), int(submap.id)): submap for part in parts for submap in part.submaps}
        present = [(p.id, id) for p, scope in zip(parts, changes.scopes, strict=True) for id in scope.submaps.tolist()]
        tables.delete(schema.SUBMAPS, self._anchors.keys() - present)
        tables.put(schema.SUBMAPS, ((*key, *self._submap_blobs(submap)) for key, submap in changed.items()))
        self._anchors = {key: changed[key].anchor_pose if key in changed else self._anchors[key] for key in present}

    def _submap_blobs(self, submap: SubmapState) -> Row:
        earlier = submap.earlier
        moved = (from_floats(earlier.anchor_pose), self._mask(earlier.free)) if earlier else (b"", b"")
        return from_floats(submap.anchor_pose), from_floats(submap.trail, "<f4"), self._mask(submap.free), *moved

    def _mask(self, voxels: BlockMask) -> bytes:
        stored = np.empty(len(voxels.blocks), schema.STORED_MASK)
        stored["block"], stored["bits"] = voxels.blocks, voxels.bits
        return self._compressor.records(stored)

    def _appearance_rows(self, appearance: Appearance) -> Iterator[Row]:
        ends = np.cumsum(appearance.counts, dtype=np.int64)
        for id, (submap, pose) in enumerate(zip(appearance.submaps, appearance.anchor_poses, strict=True)):
            own = slice(ends[id - 1] if id else 0, ends[id])
            stored = np.empty(own.stop - own.start, schema.STORED_SPLAT)
            stored["parameters"], stored["fused_colour"] = appearance.looks[own], appearance.fused_colours[own]
            yield id, int(submap), from_floats(pose), self._compressor.records(stored)


def _header(state: MapState) -> dict[str, object]:
    return {
        "voxel": state.voxel,
        "frame_id": state.frame_id,
        "stamp": float(state.stamp),
        "fused": int(state.fused),
        "next_keyframe_id": int(state.next_keyframe_id),
        "unscaled": list(map(int, state.unscaled)),
        "loss": state.loss,
        "encoder": state.patches.encoder,
        "code_length": state.patches.codes.shape[1],
    }


def _blocks_besides(part: FragmentState, scope: FragmentScope, voxel: float) -> Array:
    """Those that need a row though they may hold nothing. One that was lost gets none, and so stays lost."""
    if scope.blocks is not None:
        return scope.blocks
    blocks = blocks_seen_free([] if part.free else part.submaps, voxel)
    return blocks if part.damaged is None else blocks[~np.isin(block_keys(blocks), block_keys(part.damaged))]


def _write_patches(tables: "_Tables", patches: PatchUpdate) -> None:
    ids, weights, scales = patches.ids.tolist(), patches.weights.tolist(), patches.scales.tolist()
    rows = zip(ids, weights, scales, patches.codes, strict=True)
    tables.delete(schema.PATCHES, [(id,) for id, weight in zip(ids, weights, strict=True) if not weight])
    tables.put(schema.PATCHES, ((id, weight, scale, code.tobytes()) for id, weight, scale, code in rows if weight))
    tables.delete(schema.CROPS, [(crop.id,) for crop in patches.crops if not len(crop.patches)])
    tables.put(schema.CROPS, (_crop_row(crop) for crop in patches.crops if len(crop.patches)))


def _crop_row(crop: Crop) -> Row:
    shown = crop.patches.astype("<i4").tobytes(), crop.boxes.tobytes()
    return int(crop.id), *shown, float(crop.scale), crop.code.tobytes(), crop.picture.tobytes()


def _write_tracking(tables: "_Tables", tracking: TrackingState) -> None:
    nodes, views = tracking.keyframes, [_view_row(snapshot) for snapshot in tracking.snapshots]
    columns = nodes.fragments.tolist(), nodes.submaps.tolist(), map(from_floats, nodes.poses), (row[0] for row in views)
    tables.match(schema.KEYFRAMES, zip(range(len(nodes)), *columns, strict=True))
    tables.match(schema.VIEWS, {row[0]: row for row in views}.values())
    tables.match(schema.EDGES, zip(*tracking.edges.T.tolist(), map(from_floats, tracking.information), strict=True))
    tables.match(schema.TRAJECTORY, _trajectory_rows(tracking))


def _view_row(snapshot: Snapshot) -> Row:
    """Its id comes from its content, so that it is written only once."""
    camera, grey, depth = snapshot.camera, snapshot.grey.tobytes(), snapshot.depth.tobytes()
    row = int(camera.width), int(camera.height), *camera.intrinsics, grey, depth
    return zlib.crc32(grey) << 31 ^ zlib.crc32(depth, zlib.crc32(repr(row[:6]).encode())), *row


def _trajectory_rows(tracking: TrackingState) -> Iterator[Row]:
    for id, start in enumerate(range(0, len(tracking.stamps), schema.FRAMES_PER_ROW)):
        frames = tracking.frames[own := slice(start, start + schema.FRAMES_PER_ROW)]
        stored = np.empty(len(frames), schema.STORED_FRAME)
        stored["stamp"], stored["pose"] = tracking.stamps[own], frames.poses[:, :3]
        stored["part"], stored["submap"] = frames.fragments, frames.submaps
        yield id, stored.tobytes()


class _Tables:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def put(self, table: Table, rows: Iterable[Row]) -> None:
        """Each replaces the row with its key, in place."""
        names = ["checksum", *table.columns.split(", ")]
        values, updates = ", ".join("?" * len(names)), ", ".join(f"{name} = excluded.{name}" for name in names)
        statement = f"INSERT INTO {table.name} VALUES ({values}) ON CONFLICT ({table.key}) DO UPDATE SET {updates}"
        self._connection.executemany(statement, ((table.checksum(row), *row) for row in rows))

    def delete(self, table: Table, keys: Iterable[Row]) -> None:
        values = ", ".join("?" * table.key_length)
        self._connection.executemany(f"DELETE FROM {table.name} WHERE ({table.key}) = ({values})", keys)

    def match(self, table: Table, rows: Iterable[Row]) -> list[Row]:
        """Make these the table's rows, writing only those that differ. Returns the keys that have gone."""
        left = {
            found[1:]: found[0] for found in self._connection.execute(f"SELECT checksum, {table.key} FROM {table.name}")
        }
        self.put(table, (row for row in rows if left.pop(row[: table.key_length], None) != table.checksum(row)))
        self.delete(table, left)
        return list(left)

    def size(self, table: Table) -> list[int]:
        """The number of rows, and the last rowid."""
        query = f"SELECT (SELECT count(*) FROM {table.name}), (SELECT ifnull(max(rowid), 0) FROM {table.name})"
        return list(self._connection.execute(query).fetchone())
