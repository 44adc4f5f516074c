"""From a text's fit with each segment of a sector to separate objects."""

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled
from freeocc_ros.core.patches import PatchUpdate, products
from freeocc_ros.query import colours
from freeocc_ros.query.instances import Instance
from freeocc_ros.query.phrases import Thing
from freeocc_ros.query.scoring import Background, score
from freeocc_ros.query.sectors import Sector

_PART = 0.72  # of the standing of an object's best segment, for a neighbour to be part of it
_OWN_PART = 0.75  # and of that of its best patches, for a patch to stay in it
_CORE_VOXELS, _CORE_SHARE = 8, 0.05  # the best patches hold at least these, so that one lucky voxel sets no bar
_BEST_SHARE = 0.2  # an object is scored by this share of its voxels
_FEWEST_VOXELS = 4
_COLOURED_SHARE = 0.3  # of a segment's voxels, for it to be of a colour
_INSIDE_SHARE = 0.2  # of an object's voxels, for a sector to report it


def search(
    sector: Sector, patches: PatchUpdate, background: Background, thing: Thing, embedding: Array, least: float
) -> list[Instance]:
    """The objects that score more than `least`. Row i of `patches` is patch i."""
    segments = sector.segments
    cosines = products(segments.codes, segments.scales, np.arange(len(segments.sizes)), embedding)
    standings = background.standings(cosines)
    # To "something to sit on", the word "chair" is an answer and not a rival.
    fits = standings if thing.is_description else standings - background.shortfalls(cosines)
    seeds = np.flatnonzero(score(fits, np.inf) > least)
    if len(seeds) and thing.colour:
        coloured = np.bincount(segments.members, colours.are(thing.colour, segments.voxels["colour"]))
        standings = standings * (coloured > _COLOURED_SHARE * segments.sizes)
        seeds = seeds[standings[seeds] > 0]
    if not len(seeds):
        return []
    seeds = seeds[np.argsort(-standings[seeds], kind="stable")]
    owners = _grow(seeds, standings.astype(np.float64), segments.links.first, segments.links.second, _PART)
    rows = np.flatnonzero((owners >= 0)[segments.members])
    owner_of_row, found = owners[segments.members[rows]], []
    for owner in np.unique(owners[owners >= 0]):
        own = _trim(rows[owner_of_row == owner], sector, patches, background, embedding)
        if len(own) >= _FEWEST_VOXELS and sector.inside[own].mean() > _INSIDE_SHARE:
            best = np.sort(fits[segments.members[own]])[-max(_FEWEST_VOXELS, int(_BEST_SHARE * len(own))) :]
            if (value := float(score(best.mean(), len(own)))) > least:
                found.append(Instance(value, segments.voxels.take(own), sector.voxel))
    return found


def _trim(rows: Array, sector: Sector, patches: PatchUpdate, background: Background, embedding: Array) -> Array:
    """Pooling carries a thing's feature over what it stands on. The patches' own features show where it ends."""
    segments = sector.segments
    ids, patch_of_row = np.unique(segments.voxels["patch"][rows].astype(np.int64), return_inverse=True)
    cosines = products(patches.codes, patches.scales, ids, embedding)
    standings = background.standings(cosines[patch_of_row], segments.members[rows])
    best = np.sort(standings)[-max(_CORE_VOXELS, int(_CORE_SHARE * len(rows))) :]
    return np.asarray(rows[standings >= _OWN_PART * best[0]])


@compiled
def _grow(seeds: Array, standings: Array, first: Array, second: Array, part: float) -> Array:
    """Each segment's seed, or -1. Seeds come best first; one that grows into a better one is only its fringe."""
    starts, targets = np.concatenate((first, second)), np.concatenate((second, first))
    lowest = part * standings[seeds[-1]]
    useful = np.flatnonzero((standings[starts] >= lowest) & (standings[targets] >= lowest))
    useful = useful[np.argsort(starts[useful])]
    targets, bounds = targets[useful], np.searchsorted(starts[useful], np.arange(len(standings) + 1))
    owners, taken = np.full(len(standings), -1), np.full(len(standings), -1)
    for seed in seeds:
        if taken[seed] >= 0:
            continue
        members, fringe, taken[seed] = [seed], False, seed
        for member in members:
            for other in targets[bounds[member] : bounds[member + 1]]:
                if standings[other] >= part * standings[seed]:
                    fringe |= taken[other] >= 0 and taken[other] != seed
                    if taken[other] < 0:
                        taken[other] = seed
                        members.append(other)
        for member in members:
            owners[member] = -1 if fringe else seed
    return owners
