"""Patches merged into 3D segments, and features pooled over them.

A token's feature is noisy, and spills from an object onto the floor and wall around it. Shape and colour say where
surfaces end, so they decide what is pooled; features only keep apart what
was seen well and looks quite different, such as a keyboard on a desk of its own colour.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled
from freeocc_ros.core.patches import dequantise, quantise
from freeocc_ros.query.surface import Links, Surface

# Both weigh a link's strength against evidence, which is a patch's weight: voxels times views times tokens per metre.
_MERGING = 8.0
_SHARING = 25.0
_UNLIKE = 0.06  # features this far apart, squared, weaken a link by e
_SURE = 10.0  # with this much evidence a voxel, half of that distance is believed
_FIRST_BAR = 64.0  # merging starts with the strongest links and lowers its bar round by round
_BAR_STEP = 1.5


@dataclass(frozen=True)
class Segments:
    voxels: Array  # (V,) VOXEL, whose patches may be borrowed
    members: Array  # (V,) the segment of each
    sizes: Array  # (S,) in voxels
    codes: Array  # (S, D) the pooled features, quantised: every new text reads all of them
    scales: Array  # (S,)
    links: Links

    @property
    def features(self) -> Array:
        return dequantise(self.codes, self.scales)

    def continuity(self, rows: Array) -> float:
        """From 0 to 1, how seamlessly some voxels' segments go on into those around them."""
        own = np.zeros(len(self.sizes), bool)
        own[self.members[rows]] = True
        border = own[self.links.first] != own[self.links.second]
        return float(self.links.strengths[border].sum() / max(self.links.contacts[border].sum(), 1))


def segment(surface: Surface, codes: Array, scales: Array, weights: Array, voxel: float) -> Segments:
    """The arrays are the rows of the patch table for the surface's patches."""
    if not len(weights):
        return Segments(surface.voxels, surface.members, surface.sizes, codes, scales, surface.links)
    features = dequantise(codes, scales)
    links = surface.links
    unlikeness = _distances(features, links.first, links.second)
    sure = np.minimum(*(weights[side] / surface.sizes[side] for side in (links.first, links.second)))
    sure = sure / (sure + _SURE)
    links = replace(links, strengths=links.strengths * np.exp(-(sure * unlikeness / _UNLIKE)))
    groups, links = _merge(links, weights.astype(np.float64), _MERGING / voxel)
    pooling = scipy.sparse.csr_matrix((weights, (groups, np.arange(len(groups)))))
    # Each segment's feature is the weighted mean of its own evidence and its neighbours' features.
    sharing = scipy.sparse.csr_matrix(
        (_SHARING / voxel * links.strengths, (links.first, links.second)), (pooling.shape[0],) * 2
    )
    sharing += sharing.T
    system = scipy.sparse.diags(np.bincount(groups, weights) + np.asarray(sharing.sum(axis=1)).ravel()) - sharing
    pooled = scipy.sparse.linalg.splu(system.tocsc(), "MMD_AT_PLUS_A").solve((pooling @ features).astype(np.float64))
    members = groups[surface.members].astype(np.int32)
    return Segments(surface.voxels, members, np.bincount(members), *quantise(np.ascontiguousarray(pooled, "f4")), links)


def _merge(links: Links, weights: Array, scale: float) -> tuple[Array, Links]:
    """Merge neighbours for as long as a link outweighs the evidence on its weaker side."""
    groups, bar = np.arange(len(weights)), _FIRST_BAR
    while True:
        pulls = scale * links.strengths * (1 / weights[links.first] + 1 / weights[links.second])
        strong = np.flatnonzero(pulls > bar)
        if len(strong):
            strong = strong[np.argsort(-pulls[strong], kind="stable")]
            _, merged = np.unique(_pair(links.first[strong], links.second[strong], len(weights)), return_inverse=True)
            groups, links, weights = merged[groups], links.between(merged), np.bincount(merged, weights)
        elif bar == 1:
            return groups, links
        bar = max(1.0, bar / _BAR_STEP)


@compiled
def _distances(features: Array, first: Array, second: Array) -> Array:
    """Squared, between the two ends of each link."""
    distances = np.empty(len(first), np.float32)
    for link in range(len(first)):
        one, other, total = features[first[link]], features[second[link]], np.float32(0)
        for i in range(len(one)):
            total += (one[i] - other[i]) ** 2
        distances[link] = total
    return distances


@compiled
def _pair(first: Array, second: Array, count: int) -> Array:
    """Join the ends of each link in turn, unless one of them has been joined already."""
    partners, taken = np.arange(count), np.zeros(count, np.bool_)
    for link in range(len(first)):
        if not (taken[first[link]] or taken[second[link]]):
            taken[first[link]] = taken[second[link]] = True
            partners[second[link]] = first[link]
    return partners
