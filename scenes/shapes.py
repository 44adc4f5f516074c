"""Triangle meshes, and the primitives that layouts are built from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.arrays import Array

Vector = Sequence[float] | Array

PAINT = np.dtype([("colour", np.float32, 3), ("contrast", np.float32), ("cell", np.float32), ("seed", np.uint32)])


@dataclass(frozen=True)
class Paint:
    """A colour under a random pattern that never repeats. Equal shapes with equal paints look the same."""

    colour: tuple[float, float, float] = (170, 170, 170)  # RGB, 0..255
    seed: int = 0
    contrast: float = 1.0  # 0 is plain
    cell: float = 0.4  # the coarsest of the pattern's three scales; the finest is a ninth of it


@dataclass(frozen=True)
class Mesh:
    triangles: Array  # (T, 3, 3) float64 corners
    uv: Array  # (T, 3, 2) float64, the corners' places on the pattern
    paints: Array  # (T,) PAINT


def joined(meshes: Iterable[Mesh]) -> Mesh:
    parts = [painted(np.empty((0, 3, 3)), np.empty((0, 3, 2)), Paint()), *meshes]
    return Mesh(*(np.concatenate([getattr(part, name) for part in parts]) for name in ("triangles", "uv", "paints")))


def painted(triangles: Array, uv: Array, paint: Paint) -> Mesh:
    record = np.array((paint.colour, paint.contrast, paint.cell, paint.seed), PAINT)
    return Mesh(triangles, uv, np.full(len(triangles), record))


def box(centre: Vector, size: Vector, paint: Paint) -> Mesh:
    square = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
    faces: list[Array] = []
    uv = []
    for axis in range(3):
        for side in (-0.5, 0.5):
            face = np.insert(square, axis, side, axis=1) * size
            # Each face shows a far-off part of the pattern.
            uv.append(np.delete(face, axis, axis=1) + 211.0 * len(faces))
            faces.append(face + centre)
    return painted(_split(np.array(faces)), _split(np.array(uv)), paint)


def block(low: Vector, high: Vector, paint: Paint) -> Mesh:
    """A box by its opposite corners."""
    return box(np.add(low, high) / 2, np.abs(np.subtract(high, low)), paint)


def cylinder(centre: Vector, radius: float, height: float, paint: Paint) -> Mesh:
    """An upright, closed cylinder of 32 sides."""
    top = height / 2
    outline = np.array([[0.0, -top], [radius, -top], [radius, top], [0.0, top]])
    return lathe(centre, outline, paint)


def lathe(centre: Vector, outline: Array, paint: Paint) -> Mesh:
    """The surface swept by an (N, 2) outline of (radius, z) as it turns about the vertical through `centre`."""
    angle = np.linspace(0, 2 * np.pi, 33)[:, None]
    radius, z = outline.T
    points = np.stack(np.broadcast_arrays(radius * np.cos(angle), radius * np.sin(angle), z), axis=-1)
    along = np.cumsum(np.linalg.norm(np.diff(outline, axis=0, prepend=outline[:1]), axis=1))
    uv = np.stack(np.broadcast_arrays(angle * radius.max(), along), axis=-1)
    return painted(sheet(points + centre), sheet(uv), paint)


def sheet(grid: Array) -> Array:
    """The (T, 3, D) triangles that cover an (A, B, D) grid of corners."""
    quads = np.stack([grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]], axis=2)
    return _split(quads.reshape(-1, 4, grid.shape[-1]))


def _split(quads: Array) -> Array:
    return quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3, quads.shape[-1])
