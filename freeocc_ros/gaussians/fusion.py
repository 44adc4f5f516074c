"""Turns a frame's cells into ray-aligned Gaussians, and fuses them into the map by confidence, behind a gate."""

from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.blocks import VoxelSet, find_block, is_set, place_of
from freeocc_ros.core.intrinsics import AHEAD, prefetch
from freeocc_ros.core.jit import compiled_in_place, inlined
from freeocc_ros.core.updates import MAX_PER_VOXEL, UNTAGGED
from freeocc_ros.gaussians.binning import AREA, COLOUR, FIRST, SECOND, Bins
from freeocc_ros.gaussians.depth_view import to_camera, variance_at
from freeocc_ros.gaussians.evidence import CEILING, HIT, VOTES_KEPT, dissent, vote_for
from freeocc_ros.gaussians.moments import absorb, blend, distance, outer
from freeocc_ros.gaussians.table import GAUSSIAN, GaussianTable, append, mark, remove

GATE = 14.0
"""The distance within which two Gaussians are one."""
COINCIDENT = 2.0
"""The same, for Gaussians that a pose correction brings together."""
GATE_SLACK = 0.15
"""In voxels: the part of a Gaussian's position that pose error leaves uncertain."""
DISCOUNT = 0.95
"""What a Gaussian's past weighs at each new hit."""

REST_S = 0.5
"""A well-known voxel is fused at most this often, since the views in between say the same."""

THINNEST = 0.005
LONGEST_STRETCH = 0.015
"""In voxels: the spread that a Gaussian is given across its ray, and the most that noise may add along it."""

NOISE_REACH = 2.5
"""In standard deviations: how far along its ray a reading may lie from the surface that caused it."""
RIVALRY = 3.0
"""Votes against a new Gaussian, for each vote that the surface just behind it has."""

_INSIDE = 1e-3  # keeps a rounded centre off its voxel's faces


def fuse(
    table: GaussianTable, bins: Bins, view: Any, swept: VoxelSet, keyframe: int, submap: int, stamp: float
) -> None:
    rows = table.make_room(bins.cells)
    observed = np.zeros(1, GAUSSIAN)
    observed["keyframe"], observed["submap"], observed["last_seen"] = keyframe, submap, stamp
    observed["patch"], observed["log_odds"] = UNTAGGED, HIT
    held = table.gaussians, table.tallies, table.index.table, table.blocks, table.changed
    _fuse(*held, swept.index.table, swept.bits, rows, bins.cells, bins.moments, view, observed)


def insert(table: GaussianTable, gaussians: Array, cells: Array, voxel: float, merge: bool) -> None:
    """Add finished Gaussians to their (N, 3) voxels. With `merge`, those that land on another submap's become one."""
    rows = table.make_room(cells)
    _insert(table.gaussians, table.tallies, table.blocks, table.changed, rows, cells, gaussians, voxel, merge)


@compiled_in_place
def _fuse(
    gaussians: Array,
    tallies: Array,
    index: Array,
    blocks: Array,
    changed: Array,
    swept_index: Array,
    swept: Array,
    rows: Array,
    cells: Array,
    moments: Array,
    view: Any,
    scratch: Array,
) -> None:
    observed, against, pose_slack = scratch[0], dissent(view), (GATE_SLACK * view["voxel"]) ** 2
    for i in range(len(rows)):
        soon, later = min(i + AHEAD, len(rows) - 1), min(i + 2 * AHEAD, len(rows) - 1)
        prefetch(blocks[rows[later]]["heads"], place_of(cells[later, 0], cells[later, 1], cells[later, 2]))
        prefetch(gaussians, blocks[rows[soon]]["heads"][place_of(cells[soon, 0], cells[soon, 1], cells[soon, 2])])
        x, y, z = cells[i, 0], cells[i, 1], cells[i, 2]
        block, place = blocks[rows[i]], place_of(x, y, z)
        if _rests(gaussians, block["heads"][place], observed, view):
            continue
        variance = _observe(observed, (x, y, z), moments[i], view)
        slack, vote = np.float32(variance + pose_slack), 1.0 / variance
        match, twin, last = _match(gaussians, block["heads"][place], observed, slack, GATE)
        if match:
            held = gaussians[match]
            if held["keyframe"] != observed["keyframe"]:
                held["weight"] *= DISCOUNT
                held["log_odds"] = min(held["log_odds"] + HIT, CEILING)
                held["keyframe"], held["last_seen"] = observed["keyframe"], observed["last_seen"]
                vote_for(held, vote)
            blend(held, observed)
            if twin and distance(held, gaussians[twin], slack) < GATE / 2:
                absorb(held, gaussians[twin])
                remove(gaussians, tallies, block, place, twin)
        else:
            observed["support"] = vote
            if last == 0 and is_set(swept_index, swept, x, y, z):
                # Earlier views saw through this voxel. If they found a surface just behind, they voted against it.
                rival = _rival_support(gaussians, index, blocks, observed, view, variance)
                observed["support"] -= against * min(RIVALRY * rival, VOTES_KEPT * vote)
            gaussians[append(gaussians, tallies, block, place, last)] = observed
        mark(blocks, changed, rows[i], place)


@compiled_in_place
def _insert(
    gaussians: Array,
    tallies: Array,
    blocks: Array,
    changed: Array,
    rows: Array,
    cells: Array,
    arrivals: Array,
    voxel: float,
    merge: bool,
) -> None:
    slack = np.float32((GATE_SLACK * voxel) ** 2)
    for i in range(len(rows)):
        block, place = blocks[rows[i]], place_of(cells[i, 0], cells[i, 1], cells[i, 2])
        mark(blocks, changed, rows[i], place)
        match, _, last = _match(gaussians, block["heads"][place], arrivals[i], slack, 0.0)
        if merge and not match:
            # Neighbours on one surface must stay apart, or each move would wear holes into it.
            match = _match(gaussians, block["heads"][place], arrivals[i], slack, COINCIDENT)[0]
            if gaussians[match]["submap"] == arrivals[i]["submap"]:
                match = 0
        if match:
            absorb(gaussians[match], arrivals[i])
        else:
            row = append(gaussians, tallies, block, place, last)
            gaussians[row] = arrivals[i]
            gaussians[row]["next"] = 0


@inlined
def _rests(gaussians: Array, row: int, observed: Any, view: Any) -> Any:
    """Whether a voxel is too well known and too recently fused to gain from this hit, which is then only noted."""
    head = row
    while row:
        held = gaussians[row]
        if held["log_odds"] < CEILING or not 0.0 < observed["last_seen"] - held["last_seen"] < REST_S:
            return False
        depth = to_camera(view, held["mean"][0], held["mean"][1], held["mean"][2])[2]
        if held["support"] * variance_at(view, depth) < VOTES_KEPT / 2:
            return False
        row = held["next"]
    row = head
    while row:
        gaussians[row]["keyframe"], row = observed["keyframe"], gaussians[row]["next"]
    return head != 0


@inlined
def _observe(observed: Any, cell: Any, moments: Array, view: Any) -> Any:
    """Fill in the Gaussian of one cell: centred on its points, and stretched along its ray. Returns σ² of its depth."""
    voxel, per_area, mean, position = view["voxel"], np.float32(1.0) / moments[AREA], observed["mean"], view["position"]
    local = moments[FIRST] * per_area, moments[FIRST + 1] * per_area, moments[FIRST + 2] * per_area
    for axis in range(3):
        mean[axis] = (cell[axis] + min(max(local[axis], _INSIDE), 1.0 - _INSIDE)) * voxel
        observed["colour"][axis] = np.int32(moments[COLOUR + axis] * per_area + np.float32(0.5))
    depth = observed["closest"] = to_camera(view, mean[0], mean[1], mean[2])[2]
    variance = variance_at(view, depth)
    ray = outer(np.float32(mean[0] - position[0]), np.float32(mean[1] - position[1]), np.float32(mean[2] - position[2]))
    stretch = np.float32(min(variance, (LONGEST_STRETCH * voxel) ** 2)) / (ray[0] + ray[3] + ray[5])
    centre, face, floor = outer(*local), np.float32(voxel**2), np.float32((THINNEST * voxel) ** 2)
    for k in range(6):
        observed["covariance"][k] = (moments[SECOND + k] * per_area - centre[k]) * face + stretch * ray[k]
    for k in (0, 3, 5):
        observed["covariance"][k] += floor
    observed["weight"] = moments[AREA] / np.float32(variance)
    return variance


@inlined
def _match(gaussians: Array, row: int, other: Any, slack: Any, gate: float) -> tuple[int, int, int]:
    """In one voxel's chain: the Gaussian to fuse with, a second one within the gate, and the last. 0 is none.

    A full voxel takes no more, so there the nearest is the match even if it fails the gate.
    """
    best = second = last = count = 0
    least = np.float32(np.inf)
    while row:
        apart = distance(gaussians[row], other, slack)
        if apart < least or best == 0:
            best, second, least = row, best if least < gate else 0, apart
        elif apart < gate:
            second = row
        last, row, count = row, gaussians[row]["next"], count + 1
    return best if least < gate or count == MAX_PER_VOXEL else 0, second, last


@inlined
def _rival_support(gaussians: Array, index: Array, blocks: Array, observed: Any, view: Any, variance: float) -> float:
    """The most support that earlier views gave any surface behind a reading, within the reach of its noise."""
    mean, position, per_metre = observed["mean"], view["position"], 1.0 / view["voxel"]
    vote, reach = 1.0 / variance, NOISE_REACH * np.sqrt(variance)
    steps, strongest = int(2.0 * reach * per_metre) + 1, 0.0
    for step in range(1, steps + 1):
        along = reach * step / (steps * observed["closest"])
        x = int(np.floor((mean[0] + (mean[0] - position[0]) * along) * per_metre))
        y = int(np.floor((mean[1] + (mean[1] - position[1]) * along) * per_metre))
        z = int(np.floor((mean[2] + (mean[2] - position[2]) * along) * per_metre))
        rival = gaussians[blocks[find_block(index, x >> 3, y >> 3, z >> 3)]["heads"][place_of(x, y, z)]]
        strongest = max(strongest, rival["support"] - (vote if rival["keyframe"] == observed["keyframe"] else 0.0))
    return strongest
