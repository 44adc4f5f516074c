"""Laying a scan on a map's surfels by ICP on distance and shade, and judging how well it lies there."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled, inlined
from freeocc_ros.core.poses import Pose
from freeocc_ros.core.reprojection import Point, moved
from freeocc_ros.map.index import find_slot, is_set
from freeocc_ros.slam.alignment.thumbnail import LEVEL_COSINE
from freeocc_ros.slam.localisation.surfels import Lookup, Scan, SurfaceMap, cell_of
from freeocc_ros.slam.rigid import from_twist, tidied

LEVER_M = 2.0
"""At which a turn is compared with a shift."""
_UNITS = np.array([1.0 / LEVER_M] * 3 + [1.0] * 3)

_PARALLEL = 0.75
_FEWEST_ACROSS = 5.0  # surfels that a motion must cross for it to be fixed
_SURFEL_SIGMA_M, _MAP_SIGMA_M = 0.08, 0.02
_SLIDE_SIGMA_M = 0.05
_FEWEST_IN_A_PATCH = 10
_ON_PLANE = 0.8  # cells
_CONTRAST = 0.7  # cells: the distance that a patch's standard deviation of shade counts for
_FAINTEST = 0.04  # the standard deviation of a textured patch's shade


@dataclass(frozen=True)
class Registration:
    pose: Pose  # map_from_scan
    information: Array  # (6, 6), of a twist in the scan's axes
    open: Array  # (6, K) twists that nothing has fixed


@dataclass(frozen=True)
class Support:
    """What a map says of a scan at one pose, in surfels. A floor agrees with most wrong poses, and is left out."""

    agreed: int = 0
    conflicting: int = 0  # those of the scan that stand in free space, and those of the map that it sees through
    patches: int = 0  # that both have texture on
    correlations: float = 0.0  # of their shades, summed
    unlike: int = 0  # the patches that hardly correlate

    def __add__(self, other: "Support") -> "Support":
        return Support(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))

    @property
    def shape(self) -> float:
        return self.agreed / max(self.agreed + self.conflicting, 1)

    @property
    def outweighed(self) -> bool:
        """Whether more speaks against the pose than for it."""
        return self.conflicting > self.agreed + 15.0 * self.correlations * self.same_texture

    @property
    def texture(self) -> float:
        return self.correlations / max(self.patches, 1)

    @property
    def same_texture(self) -> bool:
        """One patch's correlation is 0 ± 0.35 by chance, so this is over five standard deviations."""
        return self.texture >= 0.35 and self.texture * math.sqrt(self.patches) >= 1.9

    @property
    def recognised(self) -> bool:
        """Real floors are shaded alike in many places, so texture with little shape needs a wider margin."""
        shaped = self.agreed >= 200 and self.shape >= 0.65
        return (
            self.same_texture and not self.outweighed and (shaped or self.correlations >= 2.6 * math.sqrt(self.patches))
        )

    @property
    def other_texture(self) -> bool:
        return self.patches >= 8 and self.texture < 0.4 - 0.8 / math.sqrt(self.patches) and self.texture < 0.25


def register(surface: SurfaceMap, scan: Scan, pose: Pose, reaches: tuple[int, ...]) -> Registration:
    """One step for each of `reaches`, which say how many cells around a surfel its partner is looked for."""
    for reach in reaches:
        hessian, gradient = _equations(surface.lookup, scan.surfels, scan.patches, pose, reach)
        crossings, motions = np.linalg.eigh((hessian + hessian.T) / 2 * np.outer(_UNITS, _UNITS))
        fixed = crossings > _FEWEST_ACROSS
        twists = motions[:, fixed] * _UNITS[:, None]
        step = -twists @ (twists.T @ gradient / crossings[fixed])
        pose = pose @ from_twist(step)
        if reach == reaches[-1] and np.abs(step / _UNITS).max() < 0.004:
            break
    felt = motions[:, fixed] / _UNITS[:, None]
    information = felt / (_SURFEL_SIGMA_M**2 / crossings[fixed] + _MAP_SIGMA_M**2) @ felt.T
    return Registration(tidied(pose), information, motions[:, ~fixed] * _UNITS[:, None])


def slide(surface: SurfaceMap, scan: Scan, found: Registration, cells: int) -> Registration:
    """Fix the one motion that a corridor's shape leaves open by its texture, if that fits at one offset alone."""
    if found.open.shape[1] != 1:
        return found
    twist, offsets = found.open[:, 0], surface.cell * np.arange(-cells, cells + 1)
    fits = [judge(surface, scan, found.pose @ from_twist(offset * twist), rays=False) for offset in offsets]
    scores = np.array([fit.texture for fit in fits])
    best = int(scores.argmax())
    elsewhere = scores[np.abs(np.arange(len(scores)) - best) >= 3].max(initial=0.0)
    if not (0 < best < 2 * cells and fits[best].same_texture and scores[best] - elsewhere > 0.2):
        return found
    before, peak, after = scores[best - 1 : best + 2]
    offset = offsets[best] + surface.cell * 0.5 * (before - after) / (before - 2.0 * peak + after - 1e-9)
    felt = twist / _UNITS**2
    information = found.information + np.outer(felt, felt) / _SLIDE_SIGMA_M**2
    return Registration(found.pose @ from_twist(offset * twist), information, np.zeros((6, 0)))


def judge(surface: SurfaceMap, scan: Scan, pose: Pose, rays: bool = True) -> Support:
    """Without `rays`, nothing is seen through."""
    partners, found, patches, intruding = _associate(surface.lookup, scan.surfels, scan.patches, pose, 1)
    upright = np.abs(scan.surfels[:, 3:6] @ pose[2, :3]) < LEVEL_COSINE
    agreed = int(np.count_nonzero((partners >= 0) & upright & (np.abs(found[:, 0]) < _ON_PLANE * surface.cell)))
    pierced = len(np.unique(_pierced(surface.lookup, scan.surfels, scan.origins, pose))) if rays else 0
    correlations = patches[patches[:, 0] > 0, 5]
    return Support(
        agreed, intruding + pierced, len(correlations), float(correlations.sum()), int((correlations < 0.2).sum())
    )


@inlined
def _dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def _placed(surfel: Array, pose: Pose) -> tuple[Point, Point]:
    return moved(pose, (surfel[0], surfel[1], surfel[2]), 1.0), moved(pose, (surfel[3], surfel[4], surfel[5]), 0.0)


@inlined
def _offset_and_normal(surfel: Array, point: Point) -> tuple[Point, Point]:
    return (point[0] - surfel[0], point[1] - surfel[1], point[2] - surfel[2]), (surfel[3], surfel[4], surfel[5])


@inlined
def _partner(held: Lookup, point: Point, normal: Point, reach: int) -> tuple[int, float, float]:
    """The nearest surfel that faces the same way, or -1; the shade there; and the distance to any surfel at all."""
    a, b, c = cell_of(point[0], point[1], point[2], held.cell)
    best, least, nearest, shade, total = -1, np.inf, np.inf, 0.0, 1e-30
    for i in range(a - reach, a + reach + 1):
        for j in range(b - reach, b + reach + 1):
            for k in range(c - reach, c + reach + 1):
                row = find_slot(held.table, held.slots, i, j, k) - 1
                if row >= 0:
                    offset, own = _offset_and_normal(held.surfels[row], point)
                    square = _dot(offset, offset)
                    nearest = min(nearest, square)
                    if _dot(own, normal) > _PARALLEL:
                        weight = 1.0 / (square + 0.2 * held.cell**2) ** 3
                        shade, total = shade + weight * held.surfels[row, 6], total + weight
                        if square < least:
                            best, least = row, square
    return best, shade / total, math.sqrt(nearest)


@inlined
def _jacobian(point: Any, normal: Any, row: Array) -> None:
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        row[i], row[3 + i] = point[j] * normal[k] - point[k] * normal[j], normal[i]


@compiled
def _associate(held: Lookup, surfels: Array, patches: Array, pose: Pose, reach: int) -> tuple[Array, Array, Array, int]:
    """For each surfel: its partner or -1, and (its distance from that plane, the map's shade there). For each patch:
    the count, both shades' means and standard deviations, and their correlation. Then how many stand in free space."""
    partners, found = np.full(len(surfels), -1), np.zeros((len(surfels), 2))
    sums, intruding = np.zeros((patches.max() + 1 if len(patches) else 0, 6)), 0
    for i in range(len(surfels)):
        point, normal = _placed(surfels[i], pose)
        if _dot(normal, normal) == 0.0:
            continue
        row, shade, nearest = _partner(held, point, normal, reach)
        if row >= 0:
            partners[i], found[i, 1] = row, shade
            found[i, 0] = _dot(*_offset_and_normal(held.surfels[row], point))
            if abs(found[i, 0]) < _ON_PLANE * held.cell:
                seen = np.float64(surfels[i, 6])
                for k, term in enumerate((1.0, seen, shade, seen * seen, shade * shade, seen * shade)):
                    sums[patches[i], k] += term
        elif nearest > 1.5 * held.cell:
            a, b, c = cell_of(point[0], point[1], point[2], held.voxel)
            intruding += is_set(held.free_table, held.free_bits, a, b, c)
    for patch in sums:
        for k in range(1, 6):
            patch[k] /= max(patch[0], 1.0)
        for k in (1, 2):
            patch[2 + k] = math.sqrt(max(patch[2 + k] - patch[k] ** 2, 1e-12))
        patch[5] = (patch[5] - patch[1] * patch[2]) / (patch[3] * patch[4])
        if patch[0] < _FEWEST_IN_A_PATCH or min(patch[3], patch[4]) < _FAINTEST:
            patch[0] = 0.0
    return partners, found, sums, intruding


@compiled
def _equations(held: Lookup, surfels: Array, patches: Array, pose: Pose, reach: int) -> tuple[Array, Array]:
    """H = Σ w·J·J'ᵀ, with J by the map's normal or gradient and J' by the scan's. Their noise is independent, so it
    does not seem to resist a slide along a wall. Shades are compared within a patch, less their mean and contrast."""
    partners, found, sums, _ = _associate(held, surfels, patches, pose, reach)
    hessian, gradient, theirs, ours = np.zeros((6, 6)), np.zeros(6), np.empty(6), np.empty(6)
    back, turned = pose[:3, :3].T.copy(), np.empty(3)
    for i in np.flatnonzero(partners >= 0):
        surfel, partner, patch = surfels[i], held.surfels[partners[i]], sums[patches[i]]
        weight = 1.0 / (1.0 + (found[i, 0] / (0.5 * held.cell * reach**2)) ** 2)
        for column in (3, 7):
            residual, their_gain, our_gain = found[i, 0], 1.0, 1.0
            if column == 7:
                if reach > 1 or patch[0] == 0.0:
                    break
                our_gain, their_gain = _CONTRAST * held.cell / patch[3], _CONTRAST * held.cell / patch[4]
                residual = 0.7 * ((found[i, 1] - patch[2]) * their_gain - (surfel[6] - patch[1]) * our_gain)
            for axis in range(3):
                turned[axis] = _dot(back[axis], partner[column:])
            _jacobian(surfel, turned, theirs)
            _jacobian(surfel, surfel[column:], ours)
            for j in range(6):
                gradient[j] += weight * residual * our_gain * ours[j]
                for k in range(6):
                    hessian[j, k] += weight * our_gain * ours[j] * their_gain * theirs[k]
    return hessian, gradient


@compiled
def _pierced(held: Lookup, surfels: Array, origins: Array, pose: Pose) -> Array:
    """The map's surfels that the rays pass squarely through, well before they end."""
    rows, count = np.empty(len(surfels), np.int64), 0
    for i in range(len(surfels)):
        end, start = _placed(surfels[i], pose)[0], moved(pose, (origins[i, 0], origins[i, 1], origins[i, 2]), 1.0)
        ray = end[0] - start[0], end[1] - start[1], end[2] - start[2]
        length = math.sqrt(_dot(ray, ray))
        for step in range(2, int(0.92 * length / held.cell) - 2):
            share = step * held.cell / length
            point = start[0] + share * ray[0], start[1] + share * ray[1], start[2] + share * ray[2]
            a, b, c = cell_of(point[0], point[1], point[2], held.cell)
            row = find_slot(held.table, held.slots, a, b, c) - 1
            if row >= 0 and abs(_dot(held.surfels[row, 3:6], ray)) > 0.5 * length:
                rows[count], count = row, count + 1
                break
    return rows[:count]
