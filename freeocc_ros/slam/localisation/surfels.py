"""Surfaces as surfels, one in each cell of a coarse lattice. They look the same from any side, height and light."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled, inlined
from freeocc_ros.core.poses import Pose, transform
from freeocc_ros.core.updates import BlockMask
from freeocc_ros.map.index import SIDE, CellIndex, VoxelSet, find_slot, is_set
from freeocc_ros.slam.alignment.thumbnail import Thumbnail

CELL_M = 0.1
COLUMNS = 10
"""Of a surfel: its point, its unit normal or zeros, its shade, which is log(brightness), and the shade's gradient."""

_FARTHEST_M = 4.5
_PATCH_CELLS = 6
_FLAT = 0.3  # the most that the least variance may be, of the middle one
_BLACK = 12.0  # grey levels, added so that noise in the dark is no texture


class Lookup(NamedTuple):
    """A SurfaceMap, for compiled code. Slot i is row i − 1 of the surfels."""

    table: Array
    slots: Array
    surfels: Array
    cell: float
    free_table: Array
    free_bits: Array
    voxel: float


def _no_space() -> BlockMask:
    return BlockMask(np.zeros((0, 3), np.int32), np.zeros((0, SIDE), np.uint64))


@dataclass(frozen=True)
class SurfaceMap:
    """All of a map that a camera is held against."""

    cell: float = CELL_M
    surfels: Array = field(default_factory=lambda: np.zeros((0, COLUMNS), np.float32))
    voxel: float = CELL_M
    free: BlockMask = field(default_factory=_no_space)

    @classmethod
    def of(cls, points: Array, weights: Array, greys: Array, free: VoxelSet, voxel: float) -> "SurfaceMap":
        cell = max(CELL_M, voxel)
        index, means, _ = _cell_means(points, weights, greys, cell)
        surfels = _surfels(index, means, _free_sides(means, cell, free.index.table, free.bits, voxel), cell)
        return cls(cell, surfels, voxel, free.content())

    def __len__(self) -> int:
        return len(self.surfels)

    @cached_property
    def lookup(self) -> Lookup:
        index, free = CellIndex(), VoxelSet(self.free)
        slots = index.add(np.floor(self.surfels[:, :3] / self.cell).astype(np.int32))
        surfels = np.empty((index.size - 1, COLUMNS), np.float32)
        surfels[slots - 1] = self.surfels
        tables = index.index.table, index.slots, surfels, float(self.cell), free.index.table, free.bits
        return Lookup(*tables, float(self.voxel))

    def covers(self, x: float, y: float, margin: float) -> bool:
        """Whether anything was mapped within a margin of a place, at any height."""
        centres = (self.free.blocks[:, :2] + 0.5) * SIDE * self.voxel
        return bool((np.hypot(*(np.vstack([centres, self.surfels[:, :2]]) - (x, y)).T) <= margin).any())


@dataclass(frozen=True)
class Scan:
    """Surfels that are to be placed on a map, in the axes of a camera."""

    surfels: Array  # (N, COLUMNS) float32
    origins: Array  # (N, 3) float32, from where each was seen; its own point if that is not known
    patches: Array  # (N,) int64 from 0; a patch is a piece of one surface under one exposure

    @classmethod
    def of_view(cls, view: Thumbnail, cell: float) -> "Scan":
        seen = (view.depth > 0) & (view.depth < _FARTHEST_M)
        points = view.camera.unproject(view.depth)[seen]
        index, means, counts = _cell_means(points, np.ones(len(points)), view.grey[seen], cell)
        surfels = _surfels(index, means, -means[:, :3], cell)[counts > 1]  # a lone pixel may be a flying one
        return cls(surfels, np.zeros((len(surfels), 3), np.float32), _patches_of(surfels, cell))

    @classmethod
    def of_surfels(cls, surfels: Array, cell: float) -> "Scan":
        return cls(surfels, surfels[:, :3].copy(), _patches_of(surfels, cell))

    @classmethod
    def joined(cls, scans: list["Scan"], cell: float) -> "Scan":
        """Each cell keeps the first scan's surfel."""
        firsts = np.cumsum([0, *(scan.patches.max(initial=-1) + 1 for scan in scans)])
        surfels, origins = np.vstack([one.surfels for one in scans]), np.vstack([one.origins for one in scans])
        patches = np.concatenate([scan.patches + first for scan, first in zip(scans, firsts, strict=False)])
        owners = np.repeat(np.arange(len(scans)), list(map(len, scans)))
        _, earliest, cells = np.unique(cell_keys(surfels[:, :3], 2 * cell), return_index=True, return_inverse=True)
        return cls(surfels, origins, patches)[owners == owners[earliest][cells]]

    def __len__(self) -> int:
        return len(self.surfels)

    def __getitem__(self, rows: Array | slice) -> "Scan":
        return Scan(*(np.ascontiguousarray(column[rows]) for column in (self.surfels, self.origins, self.patches)))

    def moved(self, motion: Pose) -> "Scan":
        origins = transform(motion, self.origins).astype(np.float32)
        return replace(self, surfels=moved_surfels(self.surfels, motion), origins=origins)


def moved_surfels(surfels: Array, motion: Pose) -> Array:
    moved = surfels.copy()
    moved[:, :3], moved[:, 3:6] = transform(motion, surfels[:, :3]), surfels[:, 3:6] @ motion[:3, :3].T
    moved[:, 7:] = surfels[:, 7:] @ motion[:3, :3].T
    return moved


def cell_keys(points: Array, cell: float | Array) -> Array:
    return np.asarray(np.floor(points / cell).astype(np.int64) @ (1 << 40, 1 << 20, 1))


def _patches_of(surfels: Array, cell: float) -> Array:
    """Surfaces that face different ways are lit differently, which is no texture."""
    normals = surfels[:, 3:6]
    keys = 3 * cell_keys(surfels[:, :3], _PATCH_CELLS * cell) + np.abs(normals).argmax(axis=1)
    return np.asarray(np.unique(keys, return_inverse=True)[1], np.int64)


def _cell_means(points: Array, weights: Array, greys: Array, cell: float) -> tuple[CellIndex, Array, Array]:
    """The cells, each one's (x, y, z, shade), and its weight."""
    index = CellIndex()
    rows = index.add(np.floor(points / cell).astype(np.int32)) - 1
    totals = np.bincount(rows, weights)
    means = np.column_stack([np.bincount(rows, weights * column) / totals for column in (*points.T, greys)])
    means[:, 3] = np.log(means[:, 3] + _BLACK)
    return index, means, totals


def _surfels(index: CellIndex, means: Array, sides: Array, cell: float) -> Array:
    return _fit_planes(index.index.table, index.slots, means, np.ascontiguousarray(sides), cell)


@inlined
def cell_of(x: float, y: float, z: float, cell: float) -> tuple[int, int, int]:
    return math.floor(x / cell), math.floor(y / cell), math.floor(z / cell)


@compiled
def _free_sides(means: Array, cell: float, table: Array, bits: Array, voxel: float) -> Array:
    """For each point, the way to the nearest free space: the side from which it was seen."""
    sides = np.zeros((len(means), 3))
    for i in range(len(means)):
        for reach in range(1, 4):
            for axis in range(3):
                for sign in (-1.0, 1.0):
                    step = sign * reach * cell
                    x, y, z = means[i, 0] + step * (axis == 0), means[i, 1] + step * (axis == 1), means[i, 2]
                    a, b, c = cell_of(x, y, z + step * (axis == 2), voxel)
                    sides[i, axis] += sign * is_set(table, bits, a, b, c) / reach**2
    return sides


@compiled
def _fit_planes(table: Array, slots: Array, means: Array, sides: Array, cell: float) -> Array:
    """By the covariance of the adjacent cells that were seen from the same side, as a wall's two faces were not."""
    surfels, sums = np.zeros((len(means), COLUMNS), np.float32), np.zeros((5, 5))
    for i in range(len(means)):
        a, b, c = cell_of(means[i, 0], means[i, 1], means[i, 2], cell)
        sums[:] = 0.0
        for n in range(27):
            j = find_slot(table, slots, a + n // 9 - 1, b + n // 3 % 3 - 1, c + n % 3 - 1) - 1
            if j >= 0 and sides[i, 0] * sides[j, 0] + sides[i, 1] * sides[j, 1] + sides[i, 2] * sides[j, 2] >= 0.0:
                x, y, z = means[j, 0] - means[i, 0], means[j, 1] - means[i, 1], means[j, 2] - means[i, 2]
                terms = x / cell, y / cell, z / cell, means[j, 3] - means[i, 3], 1.0
                for row in range(5):
                    for column in range(5):
                        sums[row, column] += terms[row] * terms[column]
        count = max(sums[4, 4], 1.0)
        for row in range(4):
            for column in range(4):
                sums[row, column] = (sums[row, column] - sums[row, 4] * sums[4, column] / count) / count
        normal = _least_axis(sums, sides[i]) if count >= 4.0 else (0.0, 0.0, 0.0)
        across = sums[0, 3] * normal[0] + sums[1, 3] * normal[1] + sums[2, 3] * normal[2]
        spread = 0.5 * cell * max(sums[0, 0] + sums[1, 1] + sums[2, 2], 1.0)
        for axis in range(3):
            surfels[i, axis], surfels[i, 3 + axis] = means[i, axis], normal[axis]
            surfels[i, 7 + axis] = (sums[axis, 3] - across * normal[axis]) / spread
        surfels[i, 6] = means[i, 3]
    return surfels


@inlined
def _least_axis(sums: Array, side: Array) -> tuple[Any, Any, Any]:
    """Of a covariance, by power iteration on its adjugate, which keeps the sign of `side`. Zeros if it is not flat."""
    xx, xy, xz, yy, yz, zz = sums[0, 0], sums[0, 1], sums[0, 2], sums[1, 1], sums[1, 2], sums[2, 2]
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
    x, y, z, product = side[0], side[1], side[2], 0.0
    for _ in range(6):
        x, y, z = a * x + b * y + c * z, b * x + d * y + e * z, c * x + e * y + f * z
        product = math.sqrt(x * x + y * y + z * z) + 1e-30  # of the two larger variances, in the end
        x, y, z = x / product, y / product, z / product
    least = xx * x * x + yy * y * y + zz * z * z + 2.0 * (xy * x * y + xz * x * z + yz * y * z)
    half = 0.5 * (xx + yy + zz - least)
    middle = half - math.sqrt(max(half * half - product, 0.0))
    flat = 1.0 if middle > 0.1 and least < _FLAT * middle else 0.0
    return x * flat, y * flat, z * flat
