"""What `freeocc info` says of a map."""

import json
import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from freeocc_ros.core.annotations import NAMES, Annotation, Kind
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import MAIN
from freeocc_ros.core.updates import UNSCALED, UNTAGGED
from freeocc_ros.gaussians.state import FragmentState
from freeocc_ros.navigation.ground import ground_map
from freeocc_ros.occupancy.grid import State, VoxelGrid
from freeocc_ros.storage.saved_map import SavedMap

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ThingSummary:
    name: str
    count: int
    voxels: int


@dataclass(frozen=True)
class PlaceSummary:
    """A submap, as a node of the building graph."""

    id: int
    position: list[float]
    storey: int


@dataclass(frozen=True)
class RoomEntry:
    id: int
    name: str
    storey: int
    area: float
    position: list[float]
    neighbours: list[int]


@dataclass(frozen=True)
class Part:
    """A detached part. Its bounds are in its own frame."""

    id: int
    scaled: bool
    gaussians: int
    occupied: int
    bounds: list[list[float]] | None
    things: list[ThingSummary]


@dataclass(frozen=True)
class Summary:
    frame_id: str
    scaled: bool  # whether lengths are metres
    voxel: float
    keyframes: int
    poses: int
    gaussians: int
    submaps: list[PlaceSummary]
    links: list[list[int]]  # pairs of submaps between which one can pass
    occupied: int
    free: int
    bounds: list[list[float]] | None  # the lowest and highest corner of the occupied voxels
    floor: float | None
    free_floor_area: float
    detached_fragments: int
    detached_gaussians: int
    detached: list[Part]
    encoder: str | None
    tagged_share: float  # of the occupied voxels
    things: list[ThingSummary]
    rooms: list[RoomEntry]
    names: list[dict[str, Any]]
    objects: list[dict[str, Any]]  # those with a lasting id
    settings: dict[str, Any]
    loss: str | None  # what damage to the file has cost


def summarise(saved: SavedMap) -> Summary:
    state, grid = saved.state, saved.grid
    voxels, ground = grid.occupied(), ground_map(grid, saved.config.robot)
    graph, things = saved.building, _things(saved)
    places = graph.submaps, graph.positions.astype(float).round(3), graph.storeys
    parts = [_part(part, saved.detached[part.id], things.get(part.id, [])) for part in state.detached]
    detached = [part.gaussians for part in parts]
    return Summary(
        frame_id=state.frame_id,
        scaled=grid.scaled,
        voxel=state.voxel,
        keyframes=state.fused,
        poses=len(state.tracking.trajectory.stamps),
        gaussians=len(saved.gaussians) + sum(detached),
        submaps=[PlaceSummary(*place) for place in zip(*(column.tolist() for column in places), strict=True)],
        links=graph.links.tolist(),
        occupied=len(voxels),
        free=int(np.count_nonzero(np.unpackbits(grid.free().bits.view(np.uint8)))),
        bounds=_bounds(grid),
        floor=None if ground.floor is None else round(ground.floor, 3),
        free_floor_area=round(int(np.count_nonzero(ground.cells == State.FREE)) * grid.voxel**2, 2),
        detached_fragments=len(detached),
        detached_gaussians=sum(detached),
        detached=parts,
        encoder=state.patches.encoder or None,
        tagged_share=round(int(np.count_nonzero(voxels["patch"] != UNTAGGED)) / max(len(voxels), 1), 3),
        things=things.get(MAIN, []),
        rooms=_rooms(saved),
        names=[_name(one) for one in state.annotations if one.kind in NAMES and one.part == MAIN],
        objects=[_object(one) for one in state.annotations if one.kind is Kind.OBJECT and one.part == MAIN],
        settings=json.loads(state.settings),
        loss=state.loss or None,
    )


def describe(s: Summary) -> str:
    floor = "not seen" if s.floor is None else f"at z = {s.floor:.2f} m, with {s.free_floor_area:.1f} m2 free"
    storeys = len({place.storey for place in s.submaps})
    rows = {
        "Frame": s.frame_id,
        "Extent": _extent(s.bounds),
        "Voxels": f"{s.occupied:,} occupied and {s.free:,} free, of {s.voxel:g} m",
        "Floor": floor,
        "Gaussians": f"{s.gaussians:,}, from {s.keyframes} keyframes and {s.poses} poses",
        "Building": f"{len(s.submaps)} submap(s) on {storeys} storey(s), with {len(s.links)} link(s)",
        "Semantics": f"{s.tagged_share:.0%} of the voxels tagged by {s.encoder}" if s.encoder else "none",
    }
    lines = [f"{name:<11}{value}" for name, value in rows.items()]
    if s.loss:
        lines += [f"Damaged    {s.loss} are lost"]
    if not s.scaled:
        lines += [f"Scale      {UNSCALED}"]
    lines += _list_rooms(s.rooms) + _list_things(s.things)
    lines += ["Names"] * bool(s.names)
    lines += ["{kind:>9}  {name} at ({position[0]:.2f}, {position[1]:.2f})".format(**name) for name in s.names]
    if s.detached:
        lines += [
            "",
            f"Detached   {s.detached_gaussians:,} Gaussians in {s.detached_fragments} fragment(s) that no loop"
            " joined to the map. They have no position in it, and exports leave them out.",
        ]
    for part in s.detached:
        lines += [
            "",
            f"Detached part {part.id}",
            f"Size       {part.occupied:,} occupied voxels and {part.gaussians:,} Gaussians",
            f"Extent     {_extent(part.bounds)}, in its own frame{'' if part.scaled else ', which is unscaled'}",
            *_list_things(part.things),
        ]
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)


def _name(one: Annotation) -> dict[str, Any]:
    kind = one.kind.value.removesuffix("_name")
    return {"name": one.text, "kind": kind, "position": np.round(one.position, 4).tolist(), "yaw": one.yaw}


def _object(one: Annotation) -> dict[str, Any]:
    box = {"position": np.round(one.position, 4).tolist(), "size": np.round(one.size, 4).tolist()}
    return {"id": one.id, **box, "first_seen": one.first_seen, "last_seen": one.last_seen}


def _part(state: FragmentState, grid: VoxelGrid, things: list[ThingSummary]) -> Part:
    return Part(state.id, grid.scaled, len(state.gaussians), len(grid.occupied()), _bounds(grid), things)


def _bounds(grid: VoxelGrid) -> list[list[float]] | None:
    cells = grid.occupied()["cell"]
    return np.round(np.array([cells.min(0), cells.max(0) + 1]) * grid.voxel, 4).tolist() if len(cells) else None


def _extent(bounds: list[list[float]] | None) -> str:
    spans = zip("xyz", *bounds, strict=True) if bounds else []
    return ", ".join(f"{axis} {low:.2f} to {high:.2f} m" for axis, low, high in spans) or "empty"


def _list_things(things: list[ThingSummary]) -> list[str]:
    lines = [f"{thing.count:>9}  {thing.name} ({thing.voxels:,} voxels)" for thing in things]
    return ["Things", *lines] if lines else []


def _list_rooms(rooms: list[RoomEntry]) -> list[str]:
    lines = ["Rooms"] if rooms else []
    for room in rooms:
        ways = f", leads to {', '.join(rooms[id - 1].name for id in room.neighbours)}" if room.neighbours else ""
        place = f"at ({room.position[0]:.1f}, {room.position[1]:.1f}) on storey {room.storey}"
        lines += [f"{room.area:>6.0f} m2  {room.name}, {place}{ways}"]
    return lines


def _rooms(saved: SavedMap) -> list[RoomEntry]:
    try:
        rooms = saved.query.rooms()
    except UserError:  # `_things` has said why
        return []
    return [
        RoomEntry(one.id, one.name, one.storey, round(one.area, 2), np.round(one.position, 3).tolist(), one.neighbours)
        for one in rooms
    ]


def _things(saved: SavedMap) -> dict[int, list[ThingSummary]]:
    """By fragment."""
    if not saved.state.patches.encoder:
        return {}
    try:
        return {
            id: [ThingSummary(entry.name, int(entry.count), int(entry.voxels)) for entry in saved.query.inventory(id)]
            for id in (MAIN, *saved.query.detached)
        }
    except UserError as error:
        log.warning("The things are not listed. %s", error)
        return {}
