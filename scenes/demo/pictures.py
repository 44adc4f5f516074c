"""Drawn textures, as (H, W, 3) uint8 RGB."""

import cv2
import numpy as np
from numpy.random import Generator

from freeocc_ros.core.arrays import Array
from scenes.shapes import Vector

_TITLES = ("Rivers", "The Long Way", "Algebra", "Birds", "Cooking", "Atlas", "Poems", "Robots", "A History", "Gardens")


def wood(rng: Generator, colour: Vector, height: int = 400, width: int = 400) -> Array:
    """The grain runs along the rows."""
    grain = 0.05 * _clouds(rng, height, width, 2, 50) + 0.04 * _clouds(rng, height, width, 9, 120)
    return _tinted(1 + grain, colour)


def floorboards(rng: Generator) -> Array:
    rows = []
    for _ in range(32):
        row = np.hstack([wood(rng, np.multiply((176, 134, 92), rng.uniform(0.8, 1.15)), 40, 300) for _ in range(5)])
        row[0] //= 2
        row[:, ::300] //= 2
        rows.append(np.roll(row, rng.integers(300), axis=1))
    return np.vstack(rows)


def plaster(rng: Generator, colour: Vector) -> Array:
    return _tinted(1 + 0.008 * _clouds(rng, 256, 512, 3, 3) + 0.008 * _clouds(rng, 256, 512, 30, 30), colour)


def rug(rng: Generator) -> Array:
    """Borders round rows of diamonds, no two rows alike."""
    dyes = [(52, 74, 104), (214, 204, 180), (96, 124, 130), (150, 104, 80), (60, 60, 66)]
    image = np.full((400, 560, 3), dyes[1], np.uint8)
    for y in range(72, 340, 64):
        for x in range(72, 500, 52):
            for radius in (26, int(rng.integers(13, 20)), int(rng.integers(4, 9))):
                diamond = np.array([(x - radius, y), (x, y - radius), (x + radius, y), (x, y + radius)])
                cv2.fillConvexPoly(image, diamond, dyes[rng.integers(len(dyes))], cv2.LINE_AA)
    for inset, thickness, dye in ((8, 20, 0), (30, 6, 3)):
        cv2.rectangle(image, (inset, inset), (559 - inset, 399 - inset), dyes[dye], thickness)
    return _tinted(1 + 0.04 * _clouds(rng, 400, 560, 2, 2), image)


def landscape(rng: Generator) -> Array:
    """Ranges of hills under a cloudy sky."""
    height, width = 240, 360
    y = np.linspace(0, 1, height)[:, None]
    cloud = np.clip(0.3 * _clouds(rng, height, width, 18, 60) + y, 0, 1)[..., None]
    image = cloud * (240, 238, 230) + (1 - cloud) * (90, 150, 215)
    for level, colour in (
        (0.42, (120, 135, 170)),
        (0.58, (70, 105, 110)),
        (0.72, (60, 105, 55)),
        (0.87, (140, 160, 70)),
    ):
        ridge = level + 0.06 * _clouds(rng, 1, width, 1, 70) + 0.01 * _clouds(rng, 1, width, 1, 9)
        image[y > ridge] = colour
    return _tinted(1 + 0.03 * _clouds(rng, height, width, 3, 5), image)


def spine(rng: Generator, colour: Vector) -> Array:
    image = np.full((24, 160, 3), colour, np.uint8)
    ink = (235, 225, 190) if np.mean(colour) < 140 else (30, 30, 30)
    cv2.putText(
        image, _TITLES[rng.integers(len(_TITLES))], (26, 17), cv2.FONT_HERSHEY_SIMPLEX, 0.5, ink, 1, cv2.LINE_AA
    )
    for band in rng.integers((4, 138), (20, 154)):
        image[:, band : band + 3] = ink
    return np.rot90(image, -1)


def _clouds(rng: Generator, height: int, width: int, tall: int, wide: int) -> Array:
    """Smooth noise whose blobs are `tall` by `wide` pixels."""
    coarse = rng.standard_normal((max(1, height // tall), max(1, width // wide)))
    return np.asarray(cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC))


def _tinted(brightness: Array, colour: Vector) -> Array:
    return np.asarray(np.clip(brightness[..., None] * colour, 0, 255), np.uint8)
