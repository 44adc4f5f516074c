"""Occupied voxels as a graph of patches, whose links say how likely two neighbours are to be one surface."""

from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled
from freeocc_ros.core.paging import pager
from freeocc_ros.core.patches import perceptual
from freeocc_ros.core.updates import UNTAGGED
from freeocc_ros.map.index import CellIndex, find_slot

_STEP_M = 0.01  # a step or bend that leaves a patch this far off a common plane quarters a link
_COLOUR_STEP = 3.5  # and this much perceptual colour halves it
_BORROWING_STEPS = 4
_BORROWED_COLOUR = 60  # the most, in any channel, by which a voxel differs from the one that it borrows from

_AROUND = np.array([step for step in np.ndindex(3, 3, 3) if 1 <= np.abs(np.array(step) - 1).sum() <= 2]) - 1
"""The 18 voxels that share a face or an edge. The second half mirrors the first."""


@dataclass(frozen=True)
class Links:
    """Between the members of some partition of the voxels. Each pair is there once."""

    first: Array  # (L,)
    second: Array  # (L,)
    contacts: Array  # (L,) pairs of neighbouring voxels
    strengths: Array  # (L,) the contacts, discounted for steps in shape and colour

    def between(self, groups: Array) -> "Links":
        """The links that remain when member i joins `groups[i]`."""
        first, second = groups[self.first].astype(np.int64), groups[self.second].astype(np.int64)
        apart = first != second
        keys = np.minimum(first, second) * len(groups) + np.maximum(first, second)
        keys, link = np.unique(keys[apart], return_inverse=True)
        sums = (np.bincount(link, values[apart], len(keys)) for values in (self.contacts, self.strengths))
        return Links(keys // len(groups), keys % len(groups), *sums)


@dataclass(frozen=True)
class Surface:
    voxels: Array  # (V,) VOXEL, those with a patch of their own or a borrowed one
    members: Array  # (V,) index of each voxel's patch
    patches: Array  # (P,) their ids
    sizes: Array  # (P,) in voxels
    links: Links


def describe_surface(voxels: Array, patches: Array) -> Surface:
    """`patches` are the voxels' patch ids, with UNTAGGED wherever there is no feature."""
    cells = np.ascontiguousarray(voxels["cell"])
    index = CellIndex()
    index.add(cells)  # cells are distinct, so voxel i gets row i + 1
    patches = _borrow(index.index.table, index.slots, cells, np.ascontiguousarray(voxels["colour"]), patches)
    tagged = np.flatnonzero(patches != UNTAGGED)
    members = np.full(len(voxels), UNTAGGED, np.int64)
    ids, members[tagged], sizes = np.unique(patches[tagged], return_inverse=True, return_counts=True)
    keys, contacts = np.unique(_contacts(index.index.table, index.slots, cells, members, len(ids)), return_counts=True)
    first, second = np.divmod(keys, max(len(ids), 1))

    voxels, members = pager.take(voxels, tagged), members[tagged]
    voxels["patch"] = patches[tagged]
    centres, spreads, colours = _moments(voxels["point"], voxels["colour"], members, sizes)
    colours = perceptual(colours)
    steps = _steps(centres, spreads, sizes, first, second)
    contrasts = np.linalg.norm(colours[first] - colours[second], axis=1) / _COLOUR_STEP
    strengths = contacts / (1 + steps**2) ** 2 / (1 + contrasts**2)
    return Surface(voxels, members, ids, sizes, Links(first, second, contacts, strengths))


@compiled
def _borrow(table: Array, slots: Array, cells: Array, colours: Array, patches: Array) -> Array:
    """Untagged voxels take the patch of the neighbour that is most like them in colour, a few voxels deep."""
    for _ in range(_BORROWING_STEPS):
        lent = patches.copy()
        for voxel in np.flatnonzero(patches == UNTAGGED):
            x, y, z = cells[voxel]
            least = _BORROWED_COLOUR
            for dx, dy, dz in _AROUND:
                other = find_slot(table, slots, x + dx, y + dy, z + dz) - 1
                if other >= 0 and patches[other] != UNTAGGED:
                    difference = 0
                    for channel in range(3):
                        difference = max(difference, abs(np.int64(colours[voxel, channel]) - colours[other, channel]))
                    if difference < least:
                        least, lent[voxel] = difference, patches[other]
        patches = lent
    return patches


@compiled
def _contacts(table: Array, slots: Array, cells: Array, members: Array, count: int) -> Array:
    """A key for every two neighbouring voxels of different patches."""
    keys, found = np.empty(len(cells) * len(_AROUND) // 2, np.int64), 0
    for voxel in range(len(cells)):
        x, y, z, own = cells[voxel, 0], cells[voxel, 1], cells[voxel, 2], members[voxel]
        for step in range(len(_AROUND) // 2 if own != UNTAGGED else 0):
            other = find_slot(table, slots, x + _AROUND[step, 0], y + _AROUND[step, 1], z + _AROUND[step, 2]) - 1
            if other >= 0 and members[other] != UNTAGGED and members[other] != own:
                keys[found] = min(own, members[other]) * count + max(own, members[other])
                found += 1
    return keys[:found]


@compiled
def _moments(points: Array, colours: Array, members: Array, sizes: Array) -> tuple[Array, Array, Array]:
    """Each patch's centre, covariance and colour."""
    centres, spreads, means = np.zeros((len(sizes), 3)), np.zeros((len(sizes), 3, 3)), np.zeros((len(sizes), 3))
    for voxel, patch in enumerate(members):
        for i in range(3):
            centres[patch, i] += points[voxel, i] / sizes[patch]
            means[patch, i] += colours[voxel, i] / sizes[patch]
    for voxel, patch in enumerate(members):
        for i in range(3):
            for j in range(3):
                product = (points[voxel, i] - centres[patch, i]) * (points[voxel, j] - centres[patch, j])
                spreads[patch, i, j] += product / sizes[patch]
    return centres, spreads, means


def _steps(centres: Array, spreads: Array, sizes: Array, first: Array, second: Array) -> Array:
    """How much farther the worse of two patches lies from their common plane than from its own, in tolerances."""
    share = sizes[first] / (sizes[first] + sizes[second])
    offsets, part = centres[first] - centres[second], share[:, None, None]
    joint = part * spreads[first] + (1 - part) * (spreads[second] + part * offsets[:, :, None] * offsets[:, None, :])
    normals, roughness = np.linalg.eigh(joint)[1][:, :, 0], np.linalg.eigvalsh(spreads)[:, 0]
    gaps = (offsets * normals).sum(axis=1)
    excesses = [
        np.einsum("li,lij,lj->l", normals, spreads[side], normals) + (lever * gaps) ** 2 - roughness[side]
        for side, lever in ((first, 1 - share), (second, share))
    ]
    tolerances = _STEP_M**2 + np.minimum(roughness[first], roughness[second])
    return np.asarray(np.sqrt(np.maximum(np.maximum(*excesses), 0) / tolerances))
