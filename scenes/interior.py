"""Floors, walls and furniture, made of primitives."""

from collections.abc import Sequence

import numpy as np

from scenes.shapes import Mesh, Paint, Vector, block, box, cylinder, joined

FLOOR = -0.025
"""The floor's z. Like the faces of walls on a 0.1 m grid, it runs through the middle of 0.05 m voxels."""
CEILING = FLOOR + 2.5
WALL_THICKNESS = 0.15
DOOR_WIDTH = 1.05

_DOOR_TOP = FLOOR + 2.05


class Palette:
    """A seeded supply of paints, no two alike."""

    def __init__(self, seed: int, contrast: float = 1.0) -> None:
        self._rng = np.random.default_rng(seed)
        self._contrast = contrast

    def paint(self, cell: float = 0.4) -> Paint:
        red, green, blue = self._rng.uniform(125, 195, 3)
        return Paint((red, green, blue), int(self._rng.integers(1 << 30)), self._contrast, cell)


def slab(low: Vector, high: Vector, top: float, paint: Paint) -> Mesh:
    """A level plate between two (x, y) corners."""
    return block((*low, top - 0.1), (*high, top), paint)


def wall(start: Vector, end: Vector, palette: Palette, doors: Sequence[float] = (), foot: float = FLOOR) -> Mesh:
    """A wall along x or y, centred on the line between two (x, y) points. `doors` are places on that axis."""
    low, high = np.minimum(start, end) - WALL_THICKNESS / 2, np.maximum(start, end) + WALL_THICKNESS / 2
    axis = int(np.argmax(high - low))
    jambs = [door + side * DOOR_WIDTH / 2 for door in sorted(doors) for side in (-1, 1)]
    # Its ends stop just short of a crossing wall's face, since two faces in one plane would flicker.
    cuts = [low[axis] + 0.001, *jambs, high[axis] - 0.001]
    pieces = []
    for index in range(len(cuts) - 1):
        low[axis], high[axis] = cuts[index : index + 2]
        pieces.append(block((*low, _DOOR_TOP if index % 2 else foot), (*high, CEILING), palette.paint()))
    return joined(pieces)


def walls(low: Vector, high: Vector, palette: Palette, doors: Sequence[Vector] = (), foot: float = FLOOR) -> Mesh:
    """Four walls between two (x, y) corners. `doors` are (x, y) points on them."""
    sides = []
    for axis in (0, 1):
        for across in (low[1 - axis], high[1 - axis]):
            start, end = np.array(low, float), np.array(high, float)
            start[1 - axis] = end[1 - axis] = across
            places = [door[axis] for door in doors if np.isclose(door[1 - axis], across)]
            sides.append(wall(start, end, palette, places, foot))
    return joined(sides)


def crate(x: float, y: float, size: Vector, paint: Paint) -> Mesh:
    """A box that stands on the floor."""
    return box((x, y, FLOOR + size[2] / 2), size, paint)


def table(x: float, y: float, size: Vector, paint: Paint) -> Mesh:
    """A 4 cm top on four 4 cm legs."""
    width, depth, height = size
    top = box((x, y, FLOOR + height - 0.02), (width, depth, 0.04), paint)
    corners = [(x + i * (width / 2 - 0.05), y + j * (depth / 2 - 0.05)) for i in (-1, 1) for j in (-1, 1)]
    return joined([top, *(crate(*corner, (0.04, 0.04, height - 0.04), paint) for corner in corners)])


def chair(x: float, y: float, paint: Paint) -> Mesh:
    """It faces +x."""
    return joined([table(x, y, (0.44, 0.44, 0.45), paint), box((x - 0.2, y, FLOOR + 0.675), (0.04, 0.44, 0.45), paint)])


def sofa(x: float, y: float, paint: Paint) -> Mesh:
    """It faces +y."""
    return joined([crate(x, y + 0.1, (1.65, 0.6, 0.45), paint), crate(x, y - 0.3, (1.65, 0.2, 0.85), paint)])


def cup(x: float, y: float, z: float, colour: tuple[float, float, float]) -> Mesh:
    """A plain cylinder that stands at height z."""
    return cylinder((x, y, z + 0.05), 0.04, 0.1, Paint(colour, contrast=0))
