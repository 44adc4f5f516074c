"""What a view says against the Gaussians that it looks at and does not hit."""

from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.blocks import SIDE, VoxelSet, place_of
from freeocc_ros.core.jit import compiled_in_place, inlined
from freeocc_ros.core.updates import MAX_PER_VOXEL
from freeocc_ros.gaussians.depth_view import NEAR_M, DepthView, to_camera, to_pixel, variance_at
from freeocc_ros.gaussians.evidence import FLOOR, MISS, dissent, vote_against
from freeocc_ros.gaussians.table import GaussianTable, list_voxels, mark, remove, write_cell

HIDDEN_BEHIND = 0.1
"""In voxels: a Gaussian farther than this behind the measured surface is out of sight."""

MISS_MARGIN = 0.5
"""In voxels: how far the depth all around a Gaussian must lie behind it, on top of the margin for noise."""
MISS_SIGMAS = 1.0
_WINDOW = 2
_MOST_HOLES = 0.3
"""Edges in the background lose some pixels, and must not shelter what is gone from in front of them."""

RESOLVED_PIXELS = 5.0
MUCH_FARTHER = 1.4
"""A sensor loses things narrower than RESOLVED_PIXELS, so it may not clear those that it found from much closer."""

_UNSEEN, _OUTVOTED, _SEEN_THROUGH, _TOO_THIN = range(4)
_AROUND = np.indices((3, 3, 3), np.int32).reshape(3, -1).T - 1


def erode(table: GaussianTable, seen: DepthView, blocks: Array, keyframe: int) -> None:
    """Lower the log-odds of the Gaussians that the view sees through, and prune those that have none left."""
    block_rows = table.index.find(blocks)
    table.unsaved[block_rows] = True
    most = min(len(table), MAX_PER_VOXEL * SIDE**3 * len(block_rows))
    rows, cells, thin = np.empty(most, np.int32), np.empty((most, 3), np.int32), np.empty(most, np.bool_)
    held = table.gaussians, table.blocks, table.index.blocks, table.changed, table.places
    count = _judge_all(seen.view, seen.depth, block_rows, keyframe, *held, rows, cells, thin)
    if not count:
        return
    rows, cells, thin = rows[:count], cells[:count], thin[:count]
    spared = _stand_alone(cells, thin)
    _see_through(
        table.gaussians, table.tallies, table.blocks, table.changed, table.index.add(cells, 3), rows, cells, spared
    )


def _stand_alone(cells: Array, thin: Array) -> Array:
    """The thin Gaussians that are not merely the rim of a broad thing which is gone."""
    if thin.all() or not thin.any():
        return thin
    spared = np.zeros_like(thin)
    around = (cells[thin][:, None] + _AROUND).reshape(-1, 3)
    spared[thin] = ~VoxelSet.of(cells[~thin]).holds(around).reshape(-1, len(_AROUND)).any(axis=1)
    return spared


@compiled_in_place
def _judge_all(
    view: Any,
    depth: Array,
    block_rows: Array,
    keyframe: int,
    gaussians: Array,
    blocks: Array,
    origins: Array,
    changed: Array,
    places: Array,
    rows: Array,
    cells: Array,
    thin: Array,
) -> int:
    """Cast the view's votes, and list the Gaussians that it sees through."""
    against, count = dissent(view), 0
    for block in block_rows:
        for i in range(list_voxels(gaussians, blocks[block], blocks[block]["filled"], places)):
            row = blocks[block]["heads"][places[i]]
            while row:
                gaussian = gaussians[row]
                verdict = _UNSEEN if gaussian["keyframe"] == keyframe else _judge(view, depth, gaussian, against)
                if verdict == _OUTVOTED:
                    mark(blocks, changed, block, places[i])
                elif verdict != _UNSEEN:
                    rows[count], thin[count] = row, verdict == _TOO_THIN
                    write_cell(cells, count, origins, block, places[i])
                    count += 1
                row = gaussian["next"]
    return count


@compiled_in_place
def _see_through(
    gaussians: Array,
    tallies: Array,
    blocks: Array,
    changed: Array,
    homes: Array,
    rows: Array,
    cells: Array,
    spared: Array,
) -> None:
    for i in range(len(rows)):
        if not spared[i]:
            place = place_of(cells[i, 0], cells[i, 1], cells[i, 2])
            mark(blocks, changed, homes[i], place)
            gaussians[rows[i]]["log_odds"] -= MISS
            if gaussians[rows[i]]["log_odds"] < FLOOR:
                remove(gaussians, tallies, blocks[homes[i]], place, rows[i])


@inlined
def _judge(view: Any, depth: Array, gaussian: Any, against: float) -> int:
    x, y, z = to_camera(view, gaussian["mean"][0], gaussian["mean"][1], gaussian["mean"][2])
    u, v = to_pixel(view, x, y, z)
    if not (
        (z > NEAR_M) & (z <= view["max_range"]) & (u >= 0.0) & (u < view["width"]) & (v >= 0.0) & (v < view["height"])
    ):
        return _UNSEEN
    reading = depth[int(v), int(u)]
    if 0.0 < reading <= z - HIDDEN_BEHIND * view["voxel"]:
        return _UNSEEN
    variance, supported = variance_at(view, z), gaussian["support"] > 0.0
    behind = z + MISS_MARGIN * view["voxel"] + MISS_SIGMAS * np.sqrt(variance)
    seen_through = not 0.0 < reading <= behind and _all_behind(depth, int(v), int(u), behind)
    if reading == 0.0 and not seen_through:
        return _UNSEEN
    if seen_through and supported and z > MUCH_FARTHER * gaussian["closest"] and _is_thin(view, gaussian, z):
        return _TOO_THIN
    vote_against(gaussian, against / variance)
    if seen_through:
        return _SEEN_THROUGH
    return _OUTVOTED if supported and gaussian["support"] <= 0.0 else _UNSEEN


@inlined
def _all_behind(depth: Array, v: int, u: int, behind: float) -> bool:
    """Whether most pixels around one have a reading, and none is nearer than `behind`."""
    pixels = holes = 0
    for row in range(max(v - _WINDOW, 0), min(v + _WINDOW + 1, depth.shape[0])):
        for column in range(max(u - _WINDOW, 0), min(u + _WINDOW + 1, depth.shape[1])):
            if 0.0 < depth[row, column] <= behind:
                return False
            pixels, holes = pixels + 1, holes + (depth[row, column] == 0.0)
    return holes <= _MOST_HOLES * pixels


@inlined
def _is_thin(view: Any, gaussian: Any, z: float) -> Any:
    """Whether the Gaussian is a rod rather than a sheet, and too narrow to be resolved at this depth."""
    c = gaussian["covariance"]
    # The sum of the principal 2x2 minors over the trace is close to the middle eigenvalue.
    minors = c[0] * c[3] + c[0] * c[5] + c[3] * c[5] - c[1] * c[1] - c[2] * c[2] - c[4] * c[4]
    middle = min(2.0, 1.0 + 4.0 * minors / (c[0] + c[3] + c[5]) ** 2) * minors / (c[0] + c[3] + c[5])
    return 12.0 * middle < (RESOLVED_PIXELS * z / view["fx"]) ** 2
