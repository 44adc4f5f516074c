"""What `freeocc info` says of a map."""

import json
import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import MAIN
from freeocc_ros.core.updates import UNSCALED, UNTAGGED
from freeocc_ros.occupancy.grid import State
from freeocc_ros.occupancy.ground import ground_map
from freeocc_ros.storage.saved_map import SavedMap

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Thing:
    name: str
    count: int
    voxels: int


@dataclass(frozen=True)
class Place:
    """A submap, as a node of the building graph."""

    id: int
    position: list[float]
    storey: int


@dataclass(frozen=True)
class Summary:
    frame_id: str
    scaled: bool  # whether lengths are metres
    voxel: float
    keyframes: int
    poses: int
    gaussians: int
    submaps: list[Place]
    links: list[list[int]]  # pairs of submaps between which one can pass
    occupied: int
    free: int
    bounds: list[list[float]] | None  # the lowest and highest corner of the occupied voxels
    floor: float | None
    free_floor_area: float
    detached_fragments: int
    detached_gaussians: int
    encoder: str | None
    tagged_share: float  # of the occupied voxels
    things: list[Thing]
    settings: dict[str, Any]


def summarise(saved: SavedMap) -> Summary:
    state, grid = saved.state, saved.grid
    voxels, ground = grid.occupied(), ground_map(grid, saved.config.robot)
    cells, graph = voxels["cell"], saved.building
    places = graph.submaps, graph.positions.astype(float).round(3), graph.storeys
    detached = [len(part.gaussians) for part in state.fragments if part.id != MAIN and len(part.gaussians)]
    return Summary(
        frame_id=state.frame_id,
        scaled=grid.scaled,
        voxel=state.voxel,
        keyframes=state.fused,
        poses=len(state.tracking.trajectory.stamps),
        gaussians=len(saved.gaussians) + sum(detached),
        submaps=[Place(*place) for place in zip(*(column.tolist() for column in places), strict=True)],
        links=graph.links.tolist(),
        occupied=len(voxels),
        free=int(np.count_nonzero(np.unpackbits(grid.free().bits.view(np.uint8)))),
        bounds=np.round(np.array([cells.min(0), cells.max(0) + 1]) * grid.voxel, 4).tolist() if len(cells) else None,
        floor=None if ground.floor is None else round(ground.floor, 3),
        free_floor_area=round(int(np.count_nonzero(ground.cells == State.FREE)) * grid.voxel**2, 2),
        detached_fragments=len(detached),
        detached_gaussians=sum(detached),
        encoder=state.patches.encoder or None,
        tagged_share=round(int(np.count_nonzero(voxels["patch"] != UNTAGGED)) / max(len(voxels), 1), 3),
        things=_things(saved) if state.patches.encoder else [],
        settings=json.loads(state.settings),
    )


def describe(s: Summary) -> str:
    spans = zip("xyz", *s.bounds, strict=True) if s.bounds else []
    floor = "not seen" if s.floor is None else f"at z = {s.floor:.2f} m, with {s.free_floor_area:.1f} m2 free"
    storeys = len({place.storey for place in s.submaps})
    rows = {
        "Frame": s.frame_id,
        "Extent": ", ".join(f"{axis} {low:.2f} to {high:.2f} m" for axis, low, high in spans) or "empty",
        "Voxels": f"{s.occupied:,} occupied and {s.free:,} free, of {s.voxel:g} m",
        "Floor": floor,
        "Gaussians": f"{s.gaussians:,}, from {s.keyframes} keyframes and {s.poses} poses",
        "Building": f"{len(s.submaps)} submap(s) on {storeys} storey(s), with {len(s.links)} link(s)",
        "Semantics": f"{s.tagged_share:.0%} of the voxels tagged by {s.encoder}" if s.encoder else "none",
    }
    lines = [f"{name:<11}{value}" for name, value in rows.items()]
    if not s.scaled:
        lines += [f"Scale      {UNSCALED}"]
    if s.detached_fragments:
        lines += [
            f"Detached   {s.detached_gaussians:,} Gaussians in {s.detached_fragments} fragment(s) that no loop"
            " joined to the map. Queries, exports and views leave them out."
        ]
    if s.things:
        lines += ["Things", *(f"{thing.count:>9}  {thing.name} ({thing.voxels:,} voxels)" for thing in s.things)]
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)


def _things(saved: SavedMap) -> list[Thing]:
    try:
        return [Thing(entry.name, int(entry.count), int(entry.voxels)) for entry in saved.query.inventory()]
    except UserError as error:
        log.warning("The things are not listed. %s", error)
        return []
