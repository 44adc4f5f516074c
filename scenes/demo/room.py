"""The living room, and the robot's drive through it."""

import numpy as np
from numpy.random import Generator

from freeocc_ros.core.frames import Trajectory
from scenes.demo import pictures, props
from scenes.demo.lighting import LitScene
from scenes.demo.models import model
from scenes.demo.parts import Part, board, panel, placed
from scenes.interior import CEILING, FLOOR
from scenes.paths import aimed, glide
from scenes.scene import Box

_X, _Y = 2.625, 2.225  # the walls run through the middle of 0.05 m voxels
_TABLE_TOP = FLOOR + 0.74
_HEIGHT, _PITCH = 1.0, 0.33

ROOM = Box(np.array([-_X, -_Y, FLOOR]), np.array([_X, _Y, CEILING]))
SHELL = ("floor", "walls", "ceiling")
MOUNT = aimed((0, 0, _HEIGHT), 0, _PITCH)
"""base_link_from_camera."""


def living_room() -> LitScene:
    """A number after a name tells apart things of one kind."""
    rng = np.random.default_rng(0)
    chair = model("chairWithCushion", (0.44, 0.44, 0.95), {"ChairWood": (112, 72, 46)})
    bezel = board((-0.5, -0.028, 0.07), (0.5, 0, 0.65), (18, 18, 20))
    screen = panel((-0.47, -0.03, 0.105), (0.94, 0, 0), (0, 0, 0.515), pictures.landscape(rng), gloss=0.3)
    television = [*model("led_tv", (0.99, 0.18, 0.64)), bezel, screen]
    objects = {
        **_shell(rng),
        "table": placed(model("table", (1.3, 0.8, 0.74)), (2.15, 0, FLOOR), 180),
        "red cup": placed(props.mug((205, 25, 28)), (1.95, -0.092, _TABLE_TOP), 190),
        "yellow cup": placed(props.mug((245, 205, 25)), (1.95, 0.092, _TABLE_TOP), 10),
        "chair 1": placed(chair, (2.1, 1.15, FLOOR), 235),
        "chair 2": placed(chair, (2.1, -1.15, FLOOR), 125),
        "sofa": placed(model("sofa2", (1.9, 0.8, 0.85), {"Fabric": (84, 112, 146)}), (0, 1.8, FLOOR), 270),
        "lamp": placed(props.floor_lamp(), (-1.4, 1.9, FLOOR)),
        "teddy bear": placed(model("teddyBear", (0.43, 0.28, 0.42)), (-2.1, 1.6, FLOOR), 320),
        "bookcase": placed(props.bookcase(rng), (0.17 - _X, 0.55, FLOOR), 0),
        "door": placed(props.door(rng), (-_X, -0.8, FLOOR), 0),
        "plant": placed(model("plant", (0.82, 0.69, 1.17)), (-1.85, -1.78, FLOOR)),
        "sideboard": placed(props.sideboard(rng), (-0.2, 0.22 - _Y, FLOOR), 90),
        "television": placed(television, (-0.2, 0.22 - _Y, FLOOR + 0.45), 90),
        "guitar": placed(model("electricGuitar", (0.35, 0.32, 1.1)), (1.05, -1.95, FLOOR), 105),
        "picture": placed(props.framed(pictures.landscape(rng), 0.8, 0.55), (_X, 0, FLOOR + 0.9), 180),
        "rug": [panel((-1.05, -0.65, FLOOR + 0.004), (2.1, 0, 0), (0, 1.5, 0), pictures.rug(rng), gloss=0)],
    }
    return LitScene(objects, SHELL)


def drive() -> Trajectory:
    """Back away from the cups, then circle the room facing its middle, so that all the open floor is seen."""
    stops = [(1.3, -0.22, 0.3), (1.15, 0.08, -0.05), (-0.5, 0.0, 0.0)]
    for yaw in np.radians(np.arange(30, 331, 30)):
        stops.append((-1.3 * np.cos(yaw), -0.9 * np.sin(yaw), yaw))
    return glide([aimed((x, y, _HEIGHT), yaw, _PITCH) for x, y, yaw in stops], speed=0.85, turn_rate=0.75)


def _shell(rng: Generator) -> dict[str, list[Part]]:
    walls = []
    for facing, half, at in ((0, _Y, (-_X, 0)), (90, _X, (0, -_Y)), (180, _Y, (_X, 0)), (270, _X, (0, _Y))):
        plaster = panel(
            (-half, 0, 0), (2 * half, 0, 0), (0, 0, CEILING - FLOOR), pictures.plaster(rng, (214, 208, 194))
        )
        skirting = board((-half, -0.012, 0), (half, 0, 0.09), (240, 238, 232))
        walls += placed([plaster, skirting], (*at, FLOOR), facing)
    span = (2 * _X, 0, 0), (0, 2 * _Y, 0)
    floor = panel((-_X, -_Y, FLOOR), *span, pictures.floorboards(rng))
    ceiling = panel((-_X, -_Y, CEILING), *span, pictures.plaster(rng, (240, 240, 236)))
    return dict(zip(SHELL, ([floor], walls, [ceiling]), strict=True))
