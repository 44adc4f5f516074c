"""Pieces of objects that wear a picture in place of a pattern."""

from dataclasses import dataclass, replace

import numpy as np

from freeocc_ros.core.arrays import Array
from scenes.shapes import Paint, Vector, block, sheet


@dataclass(frozen=True)
class Part:
    triangles: Array  # (T, 3, 3)
    uv: Array  # (T, 3, 2); 0..1 spans the image from its lower left, and it repeats
    image: Array  # (H, W, 3) uint8, RGB
    gloss: float = 0.05  # the brightness of highlights


def plain(triangles: Array, colour: Vector, gloss: float = 0.05) -> Part:
    return Part(triangles, np.zeros((len(triangles), 3, 2)), np.array([[colour]], np.uint8), gloss)


def board(low: Vector, high: Vector, finish: Array | tuple[int, int, int]) -> Part:
    """A box in a plain colour, or in an image that repeats every metre."""
    mesh = block(low, high, Paint())
    return plain(mesh.triangles, finish) if isinstance(finish, tuple) else Part(mesh.triangles, mesh.uv, finish)


def panel(corner: Vector, right: Vector, up: Vector, image: Array, gloss: float = 0.05) -> Part:
    """A rectangle that shows the image once, from its lower left `corner` along the edges `right` and `up`."""
    uv = sheet(np.array([[(0.0, 0.0), (0.0, 1.0)], [(1.0, 0.0), (1.0, 1.0)]]))
    return Part(uv @ np.array([right, up]) + corner, uv, image, gloss)


def placed(parts: list[Part], at: Vector, facing: float = -90.0) -> list[Part]:
    """Objects are built on the origin, facing -y. `facing` is in degrees left of +x."""
    cos, sin = np.cos(np.radians(facing + 90)), np.sin(np.radians(facing + 90))
    turn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    return [replace(part, triangles=part.triangles @ turn + at) for part in parts]
