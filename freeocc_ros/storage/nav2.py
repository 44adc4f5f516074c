"""The 2D grid as the image and the YAML that Nav2's map server loads."""

import numpy as np
import yaml

from freeocc_ros.navigation.ground import GroundMap
from freeocc_ros.occupancy.grid import State

_OCCUPIED_GREY, _UNKNOWN_GREY, _FREE_GREY = np.uint8(0), np.uint8(205), np.uint8(254)


def image(ground: GroundMap) -> bytes:
    """A PGM, whose top row is the largest y."""
    cells = ground.cells[::-1]
    greys = np.select([cells == State.OCCUPIED, cells == State.FREE], [_OCCUPIED_GREY, _FREE_GREY], _UNKNOWN_GREY)
    return f"P5\n{cells.shape[1]} {cells.shape[0]}\n255\n".encode() + greys.tobytes()


def description(ground: GroundMap, image_name: str) -> bytes:
    fields = {
        "image": image_name,
        "mode": "trinary",
        "resolution": ground.resolution,
        "origin": [round(ground.origin[0], 6), round(ground.origin[1], 6), 0.0],
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": 0.196,  # the unknown grey reads as 0.19608, so any more would load it as free
    }
    return yaml.safe_dump(fields, sort_keys=False, default_flow_style=None, allow_unicode=True, encoding="utf-8")
