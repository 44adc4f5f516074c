"""The things for which the furniture library has no CC0 model. Each stands on the origin and faces -y."""

import numpy as np
from numpy.random import Generator

from freeocc_ros.core.arrays import Array
from scenes.demo import pictures
from scenes.demo.parts import Part, board, panel, plain
from scenes.shapes import Paint, Vector, lathe, sheet

_BOOK_COLOURS = [
    (130, 40, 40),
    (35, 60, 110),
    (40, 90, 65),
    (225, 218, 200),
    (45, 42, 45),
    (170, 115, 60),
    (90, 130, 160),
]
_WHITE = (238, 236, 230)
_STEEL = (150, 150, 155)


def mug(colour: Vector) -> list[Part]:
    """8.4 cm across and 10 cm tall, with its handle towards +x."""
    outside = [(0, 0), (0.034, 0), (0.039, 0.003), (0.041, 0.01), (0.042, 0.097), (0.041, 0.1), (0.039, 0.1)]
    inside = [(0.039, 0.1), (0.038, 0.097), (0.037, 0.01), (0, 0.008)]
    along, around = np.meshgrid(np.linspace(-1.75, 1.75, 17), np.linspace(0, 2 * np.pi, 13))
    reach = 0.028 + 0.005 * np.cos(around)
    handle = np.stack([0.044 + reach * np.cos(along), 0.007 * np.sin(around), 0.052 + reach * np.sin(along)], axis=-1)
    return [_turned(outside, colour, 0.7), _turned(inside, _WHITE, 0.3), plain(sheet(handle), colour, 0.7)]


def floor_lamp() -> list[Part]:
    stand = [(0.15, 0), (0.15, 0.02), (0.03, 0.04), (0.014, 0.08), (0.014, 0.95)]
    return [_turned(stand, (60, 52, 45), 0.5), _turned([(0.22, 0.86), (0.12, 1.16), (0, 1.16)], (255, 244, 205), 0)]


def bookcase(rng: Generator) -> list[Part]:
    wood = pictures.wood(rng, (120, 82, 52))
    parts = [board((-0.5, 0.14, 0), (0.5, 0.15, 1.4), wood)]
    parts += [board((x, -0.15, 0), (x + 0.025, 0.14, 1.4), wood) for x in (-0.5, 0.475)]
    shelves = np.linspace(0.06, 1.4, 5)
    parts += [board((-0.475, -0.145, z - 0.025), (0.475, 0.14, z), wood) for z in shelves]
    for z in shelves[:-1]:
        x, end = -0.47, rng.uniform(0.25, 0.42)
        while x < end:
            width, height, front = rng.uniform((0.025, 0.19, -0.13), (0.05, 0.28, -0.1))
            colour = _BOOK_COLOURS[rng.integers(len(_BOOK_COLOURS))]
            parts.append(board((x, front + 0.001, z), (x + width, 0.1, z + height), colour))
            parts.append(panel((x, front, z), (width, 0, 0), (0, 0, height), pictures.spine(rng, colour)))
            x += width + 0.002
    return parts


def sideboard(rng: Generator) -> list[Part]:
    """Three pairs of drawers, 0.45 m tall."""
    wood = pictures.wood(rng, (128, 90, 60))
    parts = [board((-0.7, -0.18, 0.06), (0.7, 0.2, 0.45), wood), board((-0.65, -0.14, 0), (0.65, 0.18, 0.06), wood)]
    for x in (-0.455, 0.0, 0.455):
        for z in (0.16, 0.34):
            parts.append(board((x - 0.22, -0.195, z - 0.083), (x + 0.22, -0.18, z + 0.083), _WHITE))
            parts.append(board((x - 0.06, -0.215, z - 0.007), (x + 0.06, -0.195, z + 0.007), (60, 60, 62)))
    return parts


def framed(image: Array, width: float, height: float) -> list[Part]:
    """A picture that hangs on the plane y = 0."""
    frame = board((-width / 2, -0.025, 0), (width / 2, 0, height), (62, 44, 32))
    mount = board((0.03 - width / 2, -0.027, 0.03), (width / 2 - 0.03, 0, height - 0.03), _WHITE)
    return [frame, mount, panel((0.07 - width / 2, -0.028, 0.07), (width - 0.14, 0, 0), (0, 0, height - 0.14), image)]


def door(rng: Generator) -> list[Part]:
    """A shut, panelled door on the plane y = 0."""
    wood, darker = (np.rot90(pictures.wood(rng, colour)) for colour in ((158, 112, 70), (132, 90, 55)))
    parts = [board((-0.43, -0.02, 0), (0.43, 0, 2.0), wood), board((-0.43, -0.04, 2.0), (0.43, 0, 2.08), _WHITE)]
    parts += [board((x, -0.04, 0), (x + 0.08, 0, 2.08), _WHITE) for x in (-0.51, 0.43)]
    for x in (-0.32, 0.05):
        for foot, top in ((0.18, 0.8), (1.0, 1.85)):
            parts.append(board((x, -0.026, foot), (x + 0.27, 0, top), darker))
            parts.append(board((x + 0.03, -0.034, foot + 0.03), (x + 0.24, 0, top - 0.03), wood))
    plate = board((0.34, -0.03, 0.82), (0.39, 0, 0.99), _STEEL)
    return [*parts, plate, board((0.24, -0.07, 0.92), (0.38, -0.03, 0.94), _STEEL)]


def _turned(outline: Vector | list[tuple[float, float]], colour: Vector, gloss: float) -> Part:
    return plain(lathe((0, 0, 0), np.array(outline), Paint()).triangles, colour, gloss)
