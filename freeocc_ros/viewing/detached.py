"""The detached parts in the picture: under the map, each in a frame and at a scale of its own."""

import math
from collections.abc import Mapping

from PIL import Image

from freeocc_ros.core.config.robot import RobotConfig
from freeocc_ros.navigation.ground import ground_map
from freeocc_ros.occupancy.grid import VoxelGrid
from freeocc_ros.viewing.canvas import BACKGROUND, FAINT_TEXT, MARGIN, Canvas, blank
from freeocc_ros.viewing.marks import DETACHED_COLOUR
from freeocc_ros.viewing.oblique import draw_oblique

_TILE = 1600, 1100
_BANNER = 110
_HEADING = 130


def add_parts(canvas: Canvas, parts: Mapping[int, VoxelGrid], robot: RobotConfig) -> None:
    """Makes the canvas taller. The more parts there are, the smaller each is."""
    width, top = canvas.image.size
    columns = max(2, math.ceil(math.sqrt(len(parts))))
    across = (width - MARGIN) // columns
    down = across * _TILE[1] // _TILE[0]
    canvas.extend(_HEADING + down * math.ceil(len(parts) / columns) + MARGIN)
    canvas.pen.rectangle((0, top, width, top + 6), DETACHED_COLOUR)
    detail = "No loop has joined these to the map, so where they lie and which way they face is unknown."
    canvas.heading(MARGIN, "Detached parts", detail, top)
    gap = 2 * MARGIN // columns
    for index, (id, grid) in enumerate(parts.items()):
        row, column = divmod(index, columns)
        tile = _tile(id, grid, robot).resize((across - gap, down - gap * down // across), Image.Resampling.LANCZOS)
        canvas.image.paste(tile, (MARGIN + column * across, top + _HEADING + row * down))


def _tile(id: int, grid: VoxelGrid, robot: RobotConfig) -> Image.Image:
    width, height = _TILE
    if occupied := len(grid.occupied()):
        box = (MARGIN, _BANNER + 2 * MARGIN, width - MARGIN, height - MARGIN)
        canvas = draw_oblique(blank(*_TILE), box, grid, ground_map(grid, robot).floor, [], robot.radius)
    else:
        canvas = Canvas(blank(*_TILE))
    canvas.pen.rectangle((0, 0, width - 1, height - 1), outline=DETACHED_COLOUR, width=6)
    canvas.pen.rectangle((0, 0, width, _BANNER), DETACHED_COLOUR)
    canvas.text(40, _BANNER / 2, f"Detached part {id}: not in the map", 60, BACKGROUND)
    canvas.text(40, _BANNER + 50, f"{occupied:,} occupied voxels, in its own frame", 36, FAINT_TEXT)
    return canvas.image
