"""Drawing that the pictures share. They are drawn at twice their size and then halved, which smooths every edge."""

import functools
import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from freeocc_ros.core.arrays import Array
from freeocc_ros.storage.files import replacing
from freeocc_ros.viewing.marks import Colour

Box = tuple[int, int, int, int]  # left, top, right, bottom

MARGIN = 56

BACKGROUND = (19, 22, 28)
PANEL = (29, 33, 42)
TEXT = (234, 238, 244)
FAINT_TEXT = (146, 156, 172)


def blank(width: int, height: int) -> Array:
    return np.full((height, width, 3), BACKGROUND, np.uint8)


@functools.cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


class Canvas:
    def __init__(self, pixels: Array) -> None:
        self.image = Image.fromarray(pixels)
        self.pen = ImageDraw.Draw(self.image, "RGBA")

    def extend(self, rows: int) -> None:
        """Add blank rows at the bottom."""
        self.image = Image.fromarray(np.vstack([np.asarray(self.image), blank(self.image.width, rows)]))
        self.pen = ImageDraw.Draw(self.image, "RGBA")

    def text(self, x: float, y: float, text: str, size: int, colour: Colour = TEXT, anchor: str = "lm") -> float:
        """Returns its width."""
        self.pen.text((x, y), text, colour, font(size), anchor)
        return float(font(size).getlength(text))

    def line(self, points: Array, colour: Colour, width: int, opacity: int = 255) -> None:
        self.pen.line(points[:, :2].ravel().tolist(), (*colour, opacity), width, "curve")

    def outlined_line(self, points: Array, colour: Colour, width: int) -> None:
        self.line(points, BACKGROUND, width + 4, 150)
        self.line(points, colour, width)

    def polygon(self, points: Array, colour: Colour, opacity: int = 255) -> None:
        self.pen.polygon(points[:, :2].ravel().tolist(), (*colour, opacity))

    def dot(self, x: float, y: float, radius: float, colour: Colour) -> None:
        self.pen.ellipse((x - radius, y - radius, x + radius, y + radius), colour)

    def heading(self, x: float, title: str, detail: str, top: float = 0) -> None:
        self.text(x + self.text(x, top + 92, title, 48, anchor="ls") + 26, top + 92, detail, 32, FAINT_TEXT, "ls")

    def key(self, left: float, right: float, y: float, entries: Iterable[tuple[str, Colour]]) -> None:
        """Named swatches, in as many rows as they need."""
        x = left
        for name, colour in entries:
            width = font(30).getlength(name) + 40
            if x + width > right:
                x, y = left, y + 48
            self.pen.rounded_rectangle((x, y - 13, x + 26, y + 13), 6, colour, FAINT_TEXT, 2)
            self.text(x + 40, y, name, 30, FAINT_TEXT)
            x += width + 44

    def scale_bar(self, x: float, y: float, pixels_per_metre: float, longest: float) -> None:
        most = longest / pixels_per_metre
        decade = 10 ** math.floor(math.log10(most))
        metres = max(step * decade for step in (1, 2, 5) if step * decade <= most)
        end = x + metres * pixels_per_metre
        self.line(np.array([(x, y - 10), (x, y), (end, y), (end, y - 10)]), TEXT, 3)
        self.text(end + 14, y - 6, f"{metres:g} m", 28)

    def save(self, path: Path) -> None:
        with replacing(path) as stream:
            self.image.reduce(2).save(stream, "PNG")


def robot_outline(goal: tuple[float, float, float], radius: float, height: float) -> tuple[Array, Array]:
    """A robot's circle and the arrowhead within it, as points at one height."""
    x, y, yaw = goal
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 49))
    arrow = np.array([0.75, -0.45 + 0.5j, -0.15, -0.45 - 0.5j])
    shapes = [x + 1j * y + radius * np.exp(1j * yaw) * shape for shape in (circle, arrow)]
    ring, head = (np.column_stack([shape.real, shape.imag, np.full(len(shape), height)]) for shape in shapes)
    return ring, head
