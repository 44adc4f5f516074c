"""Reads columns of voxels: how high the floor is in each place, and what was seen above it."""

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled
from freeocc_ros.occupancy.grid import State, Tables, read_column

TILE = 8
"""The floor has one height in each square of this many columns a side."""

# What is known of a column, as bits.
FLOOR = 1  # its floor was seen
SEEN = 2  # so was every voxel of the band above it
BLOCKED = 4  # it holds an obstacle, or the floor drops away
FACE = 8  # the obstacle is upright, and may hide more
DROP = 16  # what blocks it is a drop
WITHDRAWN = 32  # its floor was seen, but nothing just above it is free: a ray to the floor has been taken back

SKIN_M = 0.1
"""Carving stops short of a surface, so over floor that was seen, the band need be free only from this height up."""

_FACE_M = 0.2
_JUST_ABOVE_M = 0.25
_THICKNESS_M = 0.025
"""Noise thickens the floor by this much, and its level is that of its upper side."""
_TAIL_M = 0.012
_STEEPEST = 1 / 12
_ROUGHNESS_M = 0.007
"""From tile to tile the floor may rise or fall by this slope, which is a wheelchair ramp's, plus this much."""
_LARGEST_RISE_M = 0.06
_FEWEST_COLUMNS = 8
_SAME_SURFACE_M = 0.026
_FIRST_GUESS_M = 0.06
_CLEARANCE_M = 0.15
"""A surface with another this close above it is the side of something, and not the floor."""
_SHALLOW_DROP_M = 0.3
"""A surface up to this far below the floor is a drop. A deeper one may be the storey below, and rays must show it."""


@compiled
def follow_floor(tables: Tables, corner: Array, start: Array, level: float, earlier: Array, floor: Array) -> None:
    """Spread the floor's height from the tile `start` to all, so that ramps and a slightly tilted map keep their floor.

    Where no floor was seen, a tile takes its neighbour's height, but only once all floor in reach has been followed.
    The way to a room behind a wall may lie outside these tiles, so it may also keep its `earlier` height.
    """
    rise = min(_STEEPEST * TILE * tables.voxel + _ROUGHNESS_M, _LARGEST_RISE_M)
    floor[:], is_floor = np.nan, np.zeros(floor.shape, np.bool_)
    found = _measure(tables, corner[0] + start[0] * TILE, corner[1] + start[1] * TILE, level, _FIRST_GUESS_M)
    floor[start[1], start[0]], is_floor[start[1], start[0]] = level if np.isnan(found) else found, True
    on_floor, off_floor = [(start[0], start[1])], [(start[0], start[1])]
    done_on = done_off = 0
    while done_on < len(on_floor) or done_off < len(off_floor):
        if done_on < len(on_floor):
            (x, y), done_on = on_floor[done_on], done_on + 1
        else:
            (x, y), done_off = off_floor[done_off], done_off + 1
        for i, j in ((x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)):
            if not (0 <= j < floor.shape[0] and 0 <= i < floor.shape[1]) or is_floor[j, i]:
                continue
            first = np.isnan(floor[j, i])
            if not (first or (is_floor[y, x] and abs(floor[y, x] - floor[j, i]) > _ROUGHNESS_M)):
                continue
            for guess in (np.float64(floor[y, x]), np.float64(earlier[j, i])):
                if not is_floor[j, i] and abs(guess - floor[y, x]) < _CLEARANCE_M:
                    found = _measure(tables, corner[0] + i * TILE, corner[1] + j * TILE, guess, _SAME_SURFACE_M)
                    is_floor[j, i] = abs(found - guess) <= rise
            if is_floor[j, i] or first:
                floor[j, i] = found if is_floor[j, i] else floor[y, x]
                (on_floor if is_floor[j, i] else off_floor).append((i, j))


@compiled
def _measure(tables: Tables, x: int, y: int, level: float, window: float) -> float:
    """The height of a tile's bare surface near a level, or NaN. Mean shift follows a slope, and stops at a step."""
    layers = int(2 * _CLEARANCE_M / tables.voxel) + 2
    states, heights, tops = np.empty(layers, np.int8), np.empty(layers, np.float32), np.empty(TILE * TILE, np.float32)
    bottom = int(np.floor((level - _CLEARANCE_M) / tables.voxel))
    for i in range(TILE * TILE):
        read_column(tables, x + i // TILE, y + i % TILE, bottom, states, heights)
        tops[i] = np.inf
        for z in range(layers):
            if states[z] == State.OCCUPIED.value and heights[z] < level + _CLEARANCE_M:
                tops[i] = heights[z]
    for _ in range(4):
        total, count = 0.0, 0
        for top in tops:
            if abs(top - level) <= window:
                total, count = total + float(top), count + 1
        if count < _FEWEST_COLUMNS:
            return np.nan
        level, window = total / count, _SAME_SURFACE_M
    return level


@compiled
def read_evidence(
    tables: Tables, corner: Array, floor: Array, step: float, height: float, floor_known: bool, evidence: Array
) -> Array:
    """Fill in the bits of each column, indexed [y, x]. Without a known floor, there are only obstacles.

    Returns (N, 4) bumps, which the bits leave out since they may be the floor's noise: each voxel whose surface lies
    between `step` and SKIN_M above the floor, and that height.
    """
    voxel = tables.voxel
    below = step + _SHALLOW_DROP_M if floor_known else 0.0
    skin, bump = max(step, SKIN_M, 1.5 * voxel), SKIN_M * floor_known
    drop = step + min(voxel / 2, _THICKNESS_M)
    layers = int((below + height) / voxel) + 2
    states, heights = np.empty(layers, np.int8), np.empty(layers, np.float32)
    bumps = [0.0 for _ in range(0)]
    for x in range(evidence.shape[1]):
        for y in range(evidence.shape[0]):
            level = floor[y // TILE, x // TILE]
            bottom = int(np.floor((level - below) / voxel))
            read_column(tables, corner[0] + x, corner[1] + y, bottom, states, heights)
            has_floor = level_floor = unseen = drops = hollow = open_above = False
            blockers = 0
            for z in range(layers):
                above, centre = heights[z] - level, (bottom + z + 0.5) * voxel - level
                if states[z] == State.FREE.value:
                    hollow, open_above = hollow | (centre < -skin), open_above | (0 < centre < skin + _JUST_ABOVE_M)
                elif step < above <= min(bump, height):
                    # Where the floor's noise crosses into the next voxel, that part's mean is too high by its nature.
                    if level_floor and max(above - step, heights[z] - (bottom + z) * voxel) < _TAIL_M:
                        continue
                    bumps += [float(corner[0] + x), float(corner[1] + y), float(bottom + z), float(above)]
                elif states[z] == State.UNKNOWN.value:
                    unseen |= (not above > height) & (skin < centre < height + voxel / 2)
                elif above <= step:
                    has_floor, drops = has_floor | (above >= -drop), drops | (above < -drop)
                    level_floor |= abs(above) < _TAIL_M
                else:
                    blockers += above <= height
            bits = BLOCKED * (blockers > 0) | FACE * (blockers * voxel >= _FACE_M)
            if floor_known:
                bits |= FLOOR * has_floor | SEEN * (not unseen) | WITHDRAWN * (has_floor and not open_above)
                bits |= (BLOCKED | DROP) * (hollow or (drops and not has_floor))
            evidence[y, x] = bits
    return np.array(bumps).reshape(-1, 4)
