"""Patches merged into 3D segments, and features pooled over them.

A token's feature is noisy, and spills from an object onto the floor and wall around it. Shape and colour say where
surfaces end, so they decide what is pooled.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled
from freeocc_ros.query.surface import Links, Surface

# Both weigh a link's strength against evidence, which is a patch's weight: voxels times views times tokens per metre.
_MERGING = 3.0
_SHARING = 10.0
_FIRST_BAR = 64.0  # merging starts with the strongest links and lowers its bar round by round
_BAR_STEP = 1.5


@dataclass(frozen=True)
class Segments:
    voxels: Array  # (V,) VOXEL, whose patches may be borrowed
    members: Array  # (V,) the segment of each
    sizes: Array  # (S,) in voxels
    features: Array  # (S, D) float32
    links: Links


def segment(surface: Surface, features: Array, weights: Array, voxel: float) -> Segments:
    """`features` (P, D) and `weights` (P,) are those of the surface's patches."""
    if not len(weights):
        return Segments(surface.voxels, surface.members, surface.sizes, features, surface.links)
    groups, links = _merge(surface.links, weights.astype(np.float64), _MERGING / voxel)
    pooling = scipy.sparse.csr_matrix((weights, (groups, np.arange(len(groups)))))
    # Each segment's feature is the weighted mean of its own evidence and its neighbours' features.
    sharing = scipy.sparse.csr_matrix(
        (_SHARING / voxel * links.strengths, (links.first, links.second)), (pooling.shape[0],) * 2
    )
    sharing += sharing.T
    system = scipy.sparse.diags(np.bincount(groups, weights) + np.asarray(sharing.sum(axis=1)).ravel()) - sharing
    pooled = scipy.sparse.linalg.splu(system.tocsc(), "MMD_AT_PLUS_A").solve((pooling @ features).astype(np.float64))
    members = groups[surface.members]
    return Segments(surface.voxels, members, np.bincount(members), np.ascontiguousarray(pooled, np.float32), links)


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
def _pair(first: Array, second: Array, count: int) -> Array:
    """Join the ends of each link in turn, unless one of them has been joined already."""
    partners, taken = np.arange(count), np.zeros(count, np.bool_)
    for link in range(len(first)):
        if not (taken[first[link]] or taken[second[link]]):
            taken[first[link]] = taken[second[link]] = True
            partners[second[link]] = first[link]
    return partners
