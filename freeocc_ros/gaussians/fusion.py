"""Turns a frame's cells into ray-aligned Gaussians, and fuses them into the map by confidence, behind a gate."""

from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.blocks import find_block, place_of
from freeocc_ros.core.jit import compiled_in_place, inlined
from freeocc_ros.core.updates import MAX_PER_VOXEL, UNTAGGED
from freeocc_ros.gaussians.binning import AREA, COLOUR, FIRST, SECOND, Bins
from freeocc_ros.gaussians.depth_view import to_camera, variance_at
from freeocc_ros.gaussians.evidence import CEILING, DOUBTFUL, HIT, trust
from freeocc_ros.gaussians.table import GAUSSIAN, GaussianTable, append, mark, remove

GATE = 14.0
"""The squared Mahalanobis distance, over position and hue, within which two Gaussians are one."""
GATE_SLACK = 0.15
"""In voxels: the part of a Gaussian's position that pose error leaves uncertain."""
HUE_SPREAD = 0.05
DISCOUNT = 0.95
"""What a Gaussian's past weighs at each new hit."""

THINNEST = 0.01
LONGEST_STRETCH = 0.05
"""In voxels: bounds on the spread that the sensor's noise adds to a Gaussian, across and along its ray."""

NOISE_REACH = 2.5
"""In standard deviations: how far along its ray a reading may lie from the surface that caused it."""

_PAIRS = ((0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2))
_INSIDE = 1e-3  # keeps a rounded centre off its voxel's faces


def fuse(table: GaussianTable, bins: Bins, view: Any, keyframe: int, submap: int, stamp: float) -> None:
    rows = table.make_room(bins.cells)
    observed = np.zeros(1, GAUSSIAN)
    observed["keyframe"], observed["submap"], observed["last_seen"], observed["patch"] = (
        keyframe,
        submap,
        stamp,
        UNTAGGED,
    )
    _fuse(table.gaussians, table.tallies, table.index.table, table.blocks, table.changed, rows, *bins, view, observed)


def insert(table: GaussianTable, gaussians: Array, cells: Array, voxel: float, merge: bool) -> None:
    """Add finished Gaussians to their (N, 3) voxels. With `merge`, those that meet their like become one."""
    rows = table.make_room(cells)
    _insert(table.gaussians, table.tallies, table.blocks, table.changed, rows, cells, gaussians, voxel, merge)


@compiled_in_place
def _fuse(
    gaussians: Array,
    tallies: Array,
    index: Array,
    blocks: Array,
    changed: Array,
    rows: Array,
    cells: Array,
    moments: Array,
    view: Any,
    scratch: Array,
) -> None:
    observed, voxel = scratch[0], view["voxel"]
    for i in range(len(rows)):
        variance = _observe(observed, cells, moments, i, view)
        block, place = blocks[rows[i]], place_of(cells[i, 0], cells[i, 1], cells[i, 2])
        mark(blocks, changed, rows[i], place)
        slack = variance + (GATE_SLACK * voxel) ** 2
        match, twin, last = _match(gaussians, block["heads"][place], observed, slack)
        evidence = HIT * trust(variance, voxel)
        if match == 0:
            doubtful = last == 0 and _is_explained(gaussians, index, blocks, observed, view, variance)
            observed["log_odds"] = evidence + (DOUBTFUL if doubtful else 0.0)
            gaussians[append(gaussians, tallies, block, place, last)] = observed
            continue
        held = gaussians[match]
        if held["keyframe"] != observed["keyframe"]:
            held["weight"] *= DISCOUNT
            held["log_odds"] = min(held["log_odds"] + evidence, CEILING)
            held["keyframe"], held["last_seen"] = observed["keyframe"], observed["last_seen"]
        _blend(held, observed)
        if twin and _distance(held, gaussians[twin], slack) < GATE / 2:
            _absorb(held, gaussians[twin])
            remove(gaussians, tallies, block, place, twin)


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
    for i in range(len(rows)):
        block, place = blocks[rows[i]], place_of(cells[i, 0], cells[i, 1], cells[i, 2])
        mark(blocks, changed, rows[i], place)
        match, _, last = _match(
            gaussians, block["heads"][place], arrivals[i], (GATE_SLACK * voxel) ** 2, GATE if merge else 0.0
        )
        if match:
            _absorb(gaussians[match], arrivals[i])
        else:
            row = append(gaussians, tallies, block, place, last)
            gaussians[row] = arrivals[i]
            gaussians[row]["next"] = 0


@inlined
def _observe(observed: Any, cells: Array, moments: Array, i: int, view: Any) -> Any:
    """Fill in the Gaussian of one cell: centred on its points, and stretched along its ray. Returns σ² of its depth."""
    voxel, per_area = view["voxel"], 1.0 / moments[i, AREA]
    local = (moments[i, FIRST] * per_area, moments[i, FIRST + 1] * per_area, moments[i, FIRST + 2] * per_area)
    mean, position = observed["mean"], view["position"]
    for axis in range(3):
        mean[axis] = (cells[i, axis] + min(max(local[axis], _INSIDE), 1.0 - _INSIDE)) * voxel
        observed["colour"][axis] = int(moments[i, COLOUR + axis] * per_area + 0.5)
    ray = (mean[0] - position[0], mean[1] - position[1], mean[2] - position[2])
    variance = variance_at(view, to_camera(view, mean[0], mean[1], mean[2])[2])
    stretch = min(variance, (LONGEST_STRETCH * voxel) ** 2) / (ray[0] ** 2 + ray[1] ** 2 + ray[2] ** 2)
    for k, (a, b) in enumerate(_PAIRS):
        scatter = moments[i, SECOND + k] * per_area - local[a] * local[b] + (THINNEST**2 if a == b else 0.0)
        observed["covariance"][k] = scatter * voxel**2 + stretch * ray[a] * ray[b]
    observed["weight"] = moments[i, AREA] / variance
    return variance


@inlined
def _match(gaussians: Array, row: int, other: Any, slack: float, gate: float = GATE) -> tuple[int, int, int]:
    """In one voxel's chain: the Gaussian to fuse with, a second one within the gate, and the last. 0 is none.

    A full voxel takes no more, so there the nearest is the match even if it fails the gate.
    """
    best = second = last = count = 0
    least = np.inf
    while row:
        distance = _distance(gaussians[row], other, slack)
        if distance < least:
            best, second, least = row, best if least < gate else 0, distance
        elif distance < gate:
            second = row
        last, row, count = row, gaussians[row]["next"], count + 1
    return best if least < gate or count == MAX_PER_VOXEL else 0, second, last


@inlined
def _distance(first: Any, second: Any, slack: float) -> Any:
    p, q = first["covariance"], second["covariance"]
    xx, xy, xz, yy, yz, zz = (
        p[0] + q[0] + slack,
        p[1] + q[1],
        p[2] + q[2],
        p[3] + q[3] + slack,
        p[4] + q[4],
        p[5] + q[5] + slack,
    )
    x, y, z = (
        first["mean"][0] - second["mean"][0],
        first["mean"][1] - second["mean"][1],
        first["mean"][2] - second["mean"][2],
    )
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    form = a * x * x + (xx * zz - xz * xz) * y * y + (xx * yy - xy * xy) * z * z
    form += 2.0 * (b * x * y + c * x * z + (xy * xz - xx * yz) * y * z)
    (red, green), (other_red, other_green) = _hue(first["colour"]), _hue(second["colour"])
    return form / (xx * a + xy * b + xz * c) + ((red - other_red) ** 2 + (green - other_green) ** 2) / HUE_SPREAD**2


@inlined
def _hue(colour: Array) -> tuple[float, float]:
    """Shares of red and green, which exposure leaves alone. The offset keeps the noise of dark pixels grey."""
    red, green, blue = colour[0] + 16.0, colour[1] + 16.0, colour[2] + 16.0
    share = 1.0 / (red + green + blue)
    return red * share, green * share


@inlined
def _blend(held: Any, other: Any) -> None:
    """Match the moments of the weighted pair."""
    held["weight"] += other["weight"]
    share = other["weight"] / held["weight"]
    mean, covariance, keep = held["mean"], held["covariance"], np.float32(1.0) - share
    offset = (other["mean"][0] - mean[0], other["mean"][1] - mean[1], other["mean"][2] - mean[2])
    for k, (a, b) in enumerate(_PAIRS):
        covariance[k] = keep * (covariance[k] + share * offset[a] * offset[b]) + share * other["covariance"][k]
    for axis in range(3):
        mean[axis] += share * offset[axis]
        held["colour"][axis] = int(keep * held["colour"][axis] + share * other["colour"][axis] + 0.5)


@inlined
def _absorb(held: Any, other: Any) -> None:
    if other["patch"] != UNTAGGED and (held["patch"] == UNTAGGED or other["weight"] > held["weight"]):
        held["patch"] = other["patch"]
    held["log_odds"], held["last_seen"] = (
        max(held["log_odds"], other["log_odds"]),
        max(held["last_seen"], other["last_seen"]),
    )
    _blend(held, other)


@inlined
def _is_explained(gaussians: Array, index: Array, blocks: Array, observed: Any, view: Any, variance: float) -> bool:
    """Whether a better known surface lies along the reading's ray, within the reach of its noise."""
    voxel, mean, position = view["voxel"], observed["mean"], view["position"]
    x, y, z = mean[0] - position[0], mean[1] - position[1], mean[2] - position[2]
    length = np.sqrt(x * x + y * y + z * z)
    reach = NOISE_REACH * np.sqrt(variance) * length / to_camera(view, mean[0], mean[1], mean[2])[2]
    steps = int(2.0 * reach / voxel) + 1
    for step in range(-steps, steps + 1):
        along = reach * step / (steps * length)
        i, j = int(np.floor((mean[0] + x * along) / voxel)), int(np.floor((mean[1] + y * along) / voxel))
        k = int(np.floor((mean[2] + z * along) / voxel))
        row = blocks[find_block(index, i >> 3, j >> 3, k >> 3)]["heads"][place_of(i, j, k)]
        if row and gaussians[row]["weight"] > 2.0 * observed["weight"] and gaussians[row]["log_odds"] > 0.0:
            return True
    return False
