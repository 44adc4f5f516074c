"""The hit update: turns a block's cells into ray-aligned Gaussians, and fuses them by confidence, behind a gate."""

from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.intrinsics import AHEAD, prefetch
from freeocc_ros.core.jit import compiled_in_place, inlined
from freeocc_ros.core.updates import MAX_PER_BLOCK, MAX_PER_VOXEL, MOVING, SUBVOXEL_BITS, UNTAGGED
from freeocc_ros.gaussians.binning import AREA, COLOUR, FIRST, SECOND, VARIANCE, Bins
from freeocc_ros.gaussians.depth_view import F, corner_of, rotate_to_camera, variance_at
from freeocc_ros.gaussians.evidence import CEILING, HIT, VOTES_KEPT, miss_weight, opacity, vote_for
from freeocc_ros.gaussians.moments import absorb, blend, distance, has_colour, outer
from freeocc_ros.gaussians.table import Table, all_rows, append, grow, origin_of, write_splat
from freeocc_ros.map.index import bit_of, find_block, place_of
from freeocc_ros.map.splats import SUBVOXELS, reach_of

GATE = F(14.0)
"""The distance within which two Gaussians are one."""
COINCIDENT = F(2.0)
"""The same, for Gaussians that a pose correction brings together."""
POSE_ERROR = 0.15
"""In voxels: the part of a Gaussian's position that the pose leaves uncertain."""
ALONG_RAY, ALL_AROUND = F(0.9), F(0.1)
"""The shares of a reading's variance that the gate allows for along its ray, and in every direction."""
DISCOUNT = F(0.95)
"""What a Gaussian's past weighs at each new hit."""

REST_S = 0.5
"""A well-known voxel is fused at most this often, since the views in between say the same."""

THINNEST = 0.005
LONGEST_STRETCH = 0.15
"""In voxels: the spread that a Gaussian is given across its ray, and the most that noise may add along it."""

NOISE_REACH = 2.5
"""In standard deviations: how far along its ray a reading may lie from the surface that caused it."""
RIVALRY = 3.0
"""Votes against a new Gaussian, for each vote that the surface just behind it has."""

_INSIDE = F(1e-3)  # keeps a rounded centre off its voxel's faces


@compiled_in_place
def fuse_cells(held: Table, row: int, view: Any, bins: Bins, count: int, observed: Any, hit: Array, new: Array) -> bool:
    """Sets `hit` for each Gaussian that is hit, and a bit of `new` for each voxel that was empty.

    `observed` is scratch. Returns whether any splat changed.
    """
    header, heads, voxel, changed = held.headers[row], held.heads[row], view["voxel"], False
    gaussians, splats = all_rows(held.gaussians, header), all_rows(held.splats, header)
    origin, corner = origin_of(held.blocks, row, voxel), corner_of(view, *_coordinates(held.blocks, row))
    observed["submap"], observed["last_seen"] = view["submap"], view["stamp"]
    observed["patch"], observed["log_odds"] = UNTAGGED, HIT
    for i in range(-AHEAD, count):
        soon = max(heads[bins.cells[min(i + AHEAD, count - 1)] >> 3] - 1, 0)
        prefetch(gaussians, soon)
        prefetch(splats, soon)
        if i < 0:
            continue
        place, moments = bins.cells[i] >> 3, bins.moments[i]
        vote = moments[AREA] / moments[VARIANCE]
        if _rests(gaussians, heads[place], view["stamp"], vote, hit):
            continue
        noise, changed = _observe(observed, place, moments, origin, corner, view), True
        match, twin, last = _match(gaussians, splats, heads[place], observed, noise, GATE)
        if match:
            one = gaussians[match - 1]
            if not hit[match - 1]:
                one["weight"] *= DISCOUNT
                one["log_odds"], one["last_seen"] = min(one["log_odds"] + HIT, CEILING), view["stamp"]
                vote_for(one, vote)
            blend(one, observed)
            if twin and distance(one, gaussians[twin - 1], noise) < GATE / 2:
                absorb(one, gaussians[twin - 1])
                splats[twin - 1]["opacity"], hit[twin - 1] = 0, True
        elif header["count"] < MAX_PER_BLOCK:
            if header["count"] == header["capacity"]:
                grow(held, header, count - i)
                gaussians, splats = all_rows(held.gaussians, header), all_rows(held.splats, header)
            observed["support"] = vote
            match = append(gaussians, header, heads, place, last, observed)
            new[place >> 6] |= bit_of(place) * np.uint64(last == 0)
        else:
            continue
        hit[match - 1] = True
        write_splat(splats[match - 1], gaussians[match - 1], origin, place, voxel)
    return changed


@compiled_in_place
def doubt_if_noise(held: Table, row: int, place: int, view: Any) -> None:
    """For a new Gaussian where earlier views saw through. If they found a surface just behind, they vote against it."""
    at = held.headers[row]["start"] + held.heads[row, place] - 1
    one, per_metre, corner = (
        held.gaussians[at],
        F(1.0 / view["voxel"]),
        corner_of(view, *_coordinates(held.blocks, row)),
    )
    a, b, c = held.splats[at]["position"][0], held.splats[at]["position"][1], held.splats[at]["position"][2]
    vote, strongest, home, offset = F(1) / variance_at(view, one["closest"]), F(0), np.int64(row), (0, 0, 0)
    reach = F(NOISE_REACH) / np.sqrt(vote)
    steps = int(F(2) * reach * per_metre) + 1
    along = reach / (F(steps) * one["closest"])
    dx, dy, dz = (
        _stride(corner[0], a, per_metre, along),
        _stride(corner[1], b, per_metre, along),
        _stride(corner[2], c, per_metre, along),
    )
    for step in range(1, steps + 1):
        x, y, z = a + step * dx >> SUBVOXEL_BITS, b + step * dy >> SUBVOXEL_BITS, c + step * dz >> SUBVOXEL_BITS
        if (x >> 3, y >> 3, z >> 3) != offset:
            offset, (i, j, k) = (x >> 3, y >> 3, z >> 3), _coordinates(held.blocks, row)
            home = find_block(held.table, i + offset[0], j + offset[1], k + offset[2])
        number = held.heads[home, place_of(x, y, z)]
        if number:
            rival = held.gaussians[held.headers[home]["start"] + number - 1]
            if rival["last_seen"] != view["stamp"]:
                strongest = max(strongest, rival["support"])
            elif rival["log_odds"] > HIT:  # a new one is no rival, and another thread may be changing it
                strongest = max(strongest, rival["support"] - vote)
            if RIVALRY * strongest >= VOTES_KEPT * vote:
                break
    one["support"] -= miss_weight(view) * min(RIVALRY * strongest, VOTES_KEPT * vote)
    held.splats[at]["opacity"] = opacity(one)


@compiled_in_place
def insert(held: Table, rows: Array, cells: Array, arrivals: Array, voxel: float, merge: bool) -> None:
    """Add finished Gaussians to blocks that have room. With `merge`, those that land on another submap's become one."""
    error = F((POSE_ERROR * voxel) ** 2)
    noise = error, F(0), F(0), error, F(0), error
    for i in range(len(rows)):
        header, heads, arrival = held.headers[rows[i]], held.heads[rows[i]], arrivals[i]
        gaussians, splats = all_rows(held.gaussians, header), all_rows(held.splats, header)
        place = place_of(cells[i, 0], cells[i, 1], cells[i, 2])
        first = np.uint16(0 if arrival["patch"] == MOVING else heads[place])
        match, _, last = _match(gaussians, splats, first, arrival, noise, F(0))
        if merge and not match:
            # Neighbours on one surface must stay apart, or each move would wear holes into it.
            match = _match(gaussians, splats, first, arrival, noise, COINCIDENT)[0]
            if match and gaussians[match - 1]["submap"] == arrival["submap"]:
                match = 0
        if match:
            absorb(gaussians[match - 1], arrival)
        elif header["count"] < min(header["capacity"], MAX_PER_BLOCK):
            match = append(gaussians, header, heads, place, last, arrival)
        else:
            continue
        write_splat(splats[match - 1], gaussians[match - 1], origin_of(held.blocks, rows[i], voxel), place, voxel)
        header["reach"] |= reach_of(splats[match - 1 : match])


@inlined
def _stride(corner: Any, position: Any, per_metre: Any, share: Any) -> Any:
    """That share of the way from the camera to a splat, on one axis and in the splat's unit."""
    return np.int64((corner * per_metre * F(SUBVOXELS) + F(position)) * share)


@inlined
def _coordinates(blocks: Array, row: int) -> tuple[Any, Any, Any]:
    return blocks[row, 0], blocks[row, 1], blocks[row, 2]


@inlined
def _rests(gaussians: Array, first: Any, stamp: float, vote: Any, hit: Array) -> Any:
    """Whether a voxel is too well known and too recently fused to gain from this hit, which is then only noted."""
    number = first
    while number:
        one = gaussians[number - 1]
        recent = (stamp > one["last_seen"]) & (stamp - one["last_seen"] < REST_S) & has_colour(one)
        if not (recent & (one["log_odds"] >= CEILING) & (one["support"] >= F(0.5) * VOTES_KEPT * vote)):
            return False
        number = one["next"]
    number = first
    while number:
        hit[number - 1], number = True, gaussians[number - 1]["next"]
    return first != 0


@inlined
def _observe(observed: Any, place: int, moments: Array, origin: Any, corner: Any, view: Any) -> Any:
    """Fill in the Gaussian of one cell, centred on its points. Returns the covariance of that centre's error."""
    voxel, per_area = F(view["voxel"]), F(1) / moments[AREA]
    local = moments[FIRST] * per_area, moments[FIRST + 1] * per_area, moments[FIRST + 2] * per_area
    offset = _offset(place >> 6, local[0], voxel), _offset(place >> 3, local[1], voxel), _offset(place, local[2], voxel)
    for axis in range(3):
        observed["mean"][axis] = origin[axis] + offset[axis]
        observed["colour"][axis] = np.int32(moments[COLOUR + axis] * per_area + F(0.5))
    x, y, z = corner[0] + offset[0], corner[1] + offset[1], corner[2] + offset[2]
    depth = observed["closest"] = rotate_to_camera(view, x, y, z)[2]
    variance, ray, centre, face = moments[VARIANCE] * per_area, outer(x, y, z), outer(*local), voxel * voxel
    stretch = min(variance, F(LONGEST_STRETCH**2) * face) / (ray[0] + ray[3] + ray[5])
    for k in range(6):
        observed["covariance"][k] = (moments[SECOND + k] * per_area - centre[k]) * face + stretch * ray[k]
    for k in (0, 3, 5):
        observed["covariance"][k] += F(THINNEST**2) * face
    observed["weight"] = moments[AREA] / variance
    along, error = ALONG_RAY * variance / (depth * depth), F(POSE_ERROR**2) * face + ALL_AROUND * variance
    xx, xy, xz, yy, yz, zz = ray
    return along * xx + error, along * xy, along * xz, along * yy + error, along * yz, along * zz + error


@inlined
def _offset(index: int, inset: Any, voxel: Any) -> Any:
    return (F(index & 7) + min(max(inset, _INSIDE), F(1) - _INSIDE)) * voxel


@inlined
def _match(gaussians: Array, splats: Array, number: Any, other: Any, noise: Any, gate: Any) -> tuple[Any, Any, Any]:
    """In one voxel's chain: the Gaussian to fuse with, a second one within the gate, and the last. 0 is none.

    A full voxel takes no more, so there the nearest is the match even if it fails the gate.
    """
    best = second = last = none = np.uint16(0)
    least, count = F(np.inf), 0
    while number:
        if splats[number - 1]["opacity"]:  # not yet merged away
            apart, count = distance(gaussians[number - 1], other, noise), count + 1
            if apart < least or best == 0:
                best, second, least = number, best if least < gate else none, apart
            elif apart < gate:
                second = number
        last, number = number, gaussians[number - 1]["next"]
    return best if least < gate or count == MAX_PER_VOXEL else none, second, last
