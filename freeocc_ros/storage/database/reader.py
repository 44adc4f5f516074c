"""Rows as a map. Whatever refers to a row that was lost is put right."""

import json
from collections import defaultdict, deque
from dataclasses import replace
from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.frames import MAIN
from freeocc_ros.core.paging import pager
from freeocc_ros.core.patches import Crop, PatchUpdate
from freeocc_ros.core.updates import UNTAGGED, BlockMask
from freeocc_ros.gaussians.state import Appearance, EarlierFreeSpace, FragmentState, MapState, SubmapState, anchors_of
from freeocc_ros.map.index import BlockIndex, VoxelSet
from freeocc_ros.map.splats import NEIGHBOURS
from freeocc_ros.slam.graph.database import Snapshot
from freeocc_ros.slam.graph.state import AnchoredPoses, TrackingState
from freeocc_ros.storage.database import schema
from freeocc_ros.storage.database.annotations import read_annotations
from freeocc_ros.storage.database.blobs import block_keys, records, to_floats
from freeocc_ros.storage.database.blocks import BlockCollector, blocks_seen_free, observed_free
from freeocc_ros.storage.database.salvage import RowReader

_IN_HEADER = "voxel", "frame_id", "stamp", "fused", "next_keyframe_id", "unscaled"


def read_map(file: RowReader, header: dict[str, Any], features: bool) -> MapState:
    texts: dict[str, str] = dict(file.rows(schema.TEXTS))
    fragments = _fragments(file, header["voxel"], incomplete=bool(header["loss"]))
    patches = PatchUpdate(header["encoder"], names=json.loads(texts.get("names", "[]")))
    if features:
        patches = _with_patches(patches, file, header["rows"][schema.PATCHES.name][0], header["code_length"])
        patches = replace(patches, crops=_crops(file, patches.ids))
    deque(file.rows(schema.DERIVED), maxlen=0)  # only so that damage there is stated too
    if schema.PATCHES in file.lost:
        for part in fragments:
            part.gaussians["patch"][~np.isin(part.gaussians["patch"], patches.ids)] = UNTAGGED
    return MapState(
        **{name: header[name] for name in _IN_HEADER},
        fragments=fragments,
        patches=patches,
        tracking=replace(_tracking(file), anchors=anchors_of(fragments)),
        settings=texts.get("settings", "{}"),
        appearance=_appearance(file),
        annotations=read_annotations(file.rows(schema.ANNOTATIONS)),
        loss=_loss(file, header["loss"]),
    )


def read_outline(file: RowReader, header: dict[str, Any], views: bool) -> MapState:
    """A map with no blocks and no features."""
    return MapState(
        **{name: header[name] for name in _IN_HEADER},
        fragments=[],
        patches=PatchUpdate(header["encoder"]),
        tracking=_tracking(file) if views else TrackingState(),
        settings=dict[str, str](file.rows(schema.TEXTS)).get("settings", "{}"),
        annotations=read_annotations(file.rows(schema.ANNOTATIONS)),
        loss=_loss(file, header["loss"]),
    )


def _loss(file: RowReader, earlier: str) -> str:
    """`earlier` is that of the file from which this one was copied."""
    losses = [f"{lost:,} of {count:,} rows of {table.name}" for table, (lost, count) in file.lost.items()]
    return ", ".join(filter(None, [earlier, *losses]))


def _fragments(file: RowReader, voxel: float, incomplete: bool) -> list[FragmentState]:
    positions = {id: to_floats(position, 3) if position else None for id, position in file.rows(schema.PARTS)}
    submaps, collectors = defaultdict(list), defaultdict[int, BlockCollector](BlockCollector)
    for part, id, anchor, trail, free, earlier_anchor, earlier_free in file.rows(schema.SUBMAPS):
        earlier = EarlierFreeSpace(_mask(earlier_free), to_floats(earlier_anchor, 4, 4)) if earlier_anchor else None
        trail = to_floats(trail, -1, 3, dtype="<f4")
        submaps[part].append(SubmapState(id, to_floats(anchor, 4, 4), _mask(free), earlier, trail))
    for row in file.rows(schema.BLOCKS):
        collectors[row[0]].add(row)
    fragments = []
    for id in sorted({MAIN, *positions, *submaps, *collectors}):
        gaussians, cells, evidence, intact = collectors[id].finish()
        fragment = FragmentState(id, gaussians, cells, submaps[id], positions.get(id), evidence)
        if schema.SUBMAPS in file.lost:
            fragment = _with_lost_submaps(fragment, voxel)
        if incomplete or schema.BLOCKS in file.lost:
            fragment = _with_lost_blocks(fragment, intact, voxel)
        fragments.append(fragment)
    return fragments


def _mask(blob: bytes) -> BlockMask:
    stored = records(blob, schema.STORED_MASK)
    return BlockMask(stored["block"].copy(), stored["bits"].copy())


def _with_lost_submaps(part: FragmentState, voxel: float) -> FragmentState:
    """Any anchor will do for Gaussians that lie in place. The first takes the free space that no other accounts for."""
    ids = np.setdiff1d(part.gaussians["submap"], [submap.id for submap in part.submaps]).astype(int).tolist()
    bare = [SubmapState(id, np.eye(4), _mask(b""), None, np.zeros((0, 3), np.float32)) for id in ids]
    if bare and part.free:
        bits = np.packbits(part.free.views, axis=1, bitorder="little").view(np.uint64)
        unclaimed = VoxelSet(BlockMask(part.free.blocks, bits))
        for space in observed_free(part.submaps, voxel):
            unclaimed.remove(space)
        bare[0] = replace(bare[0], free=unclaimed.content(np.flatnonzero(unclaimed.bits.any(axis=1))))
    return replace(part, submaps=part.submaps + bare)


def _with_lost_blocks(part: FragmentState, intact: Array, voxel: float) -> FragmentState:
    """Any block without a row may have had one. Only those in or beside free space matter."""
    near, claimed = BlockIndex(), np.unique(blocks_seen_free(part.submaps, voxel), axis=0)
    for step in NEIGHBOURS:
        near.add(claimed + step)
    blocks = near.blocks[1 : near.size]
    return replace(part, damaged=blocks[~np.isin(block_keys(blocks), block_keys(intact))])


def _with_patches(patches: PatchUpdate, file: RowReader, most: int, length: int) -> PatchUpdate:
    codes, numbers = pager.zeros((most, length), np.dtype(np.int8)), []
    for row, (*values, code) in enumerate(file.rows(schema.PATCHES)):
        codes[row] = np.frombuffer(code, np.int8)
        numbers.append(values)
    ids, weights, scales = np.array(numbers, float).reshape(-1, 3).T
    return replace(
        patches, ids=ids.astype("i4"), codes=codes[: len(ids)], scales=scales.astype("f4"), weights=weights.astype("f4")
    )


def _crops(file: RowReader, known: Array) -> list[Crop]:
    crops = []
    for id, patches, boxes, scale, code, picture in sorted(file.rows(schema.CROPS)):
        shown = np.frombuffer(patches, "<i4"), np.frombuffer(boxes, np.uint8).reshape(-1, 4)
        if schema.PATCHES not in file.lost or np.isin(shown[0], known).all():
            crops.append(Crop(id, *shown, np.frombuffer(code, np.int8), scale, np.frombuffer(picture, np.uint8)))
    return crops


def _tracking(file: RowReader) -> TrackingState:
    views = {
        id: Snapshot(Camera(*camera), *(np.frombuffer(bytearray(image), np.uint8) for image in (grey, depth)))
        for id, *camera, grey, depth in file.rows(schema.VIEWS)
    }
    nodes = sorted(row for row in file.rows(schema.KEYFRAMES) if row[4] in views)
    places = {row[0]: place for place, row in enumerate(nodes)}
    edges = sorted(row for row in file.rows(schema.EDGES) if row[0] in places and row[1] in places)
    frames = np.frombuffer(b"".join(blob for _, blob in sorted(file.rows(schema.TRAJECTORY))), schema.STORED_FRAME)
    poses = np.tile(np.eye(4), (len(frames), 1, 1))
    poses[:, :3] = frames["pose"]
    return TrackingState(
        frames["stamp"].copy(),
        AnchoredPoses(poses, frames["part"].copy(), frames["submap"].copy()),
        AnchoredPoses(_matrices(nodes, 3, 4), _integers(nodes, 1), _integers(nodes, 2)),
        [views[row[4]] for row in nodes],
        np.array([(places[first], places[second]) for first, second, _ in edges], np.int64).reshape(-1, 2),
        _matrices(edges, 2, 6),
    )


def _appearance(file: RowReader) -> Appearance | None:
    if not (rows := sorted(file.rows(schema.APPEARANCE))):
        return None
    splats = [records(row[3], schema.STORED_SPLAT) for row in rows]
    parameters, colours = (np.concatenate([own[name] for own in splats]) for name in ("parameters", "fused_colour"))
    return Appearance(_integers(rows, 1), _matrices(rows, 2, 4), np.array(list(map(len, splats))), parameters, colours)


def _integers(rows: list[schema.Row], column: int) -> Array:
    return np.array([row[column] for row in rows], np.int64)


def _matrices(rows: list[schema.Row], column: int, size: int) -> Array:
    return to_floats(b"".join(row[column] for row in rows), -1, size, size)
