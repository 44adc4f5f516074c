"""Seeded buildings with all that a camera's map may get wrong."""

from collections.abc import Callable

import numpy as np

from freeocc_ros.core.arrays import Array
from scenes.interior import CEILING, FLOOR, Palette, chair, crate, slab, table, wall, walls
from scenes.scene import Box, Scene
from scenes.shapes import Mesh, Paint, Vector, block, box, cylinder

ROOM = 5.0
CLEAR_START_M = 2.0
"""Nothing stands this near the origin, which is the middle of the first room."""
BLACK_BOX, PERSON = "black box", "person"
PERSON_RADIUS = 0.2

_AISLE_M = 0.9  # between two pieces of furniture
_DOORWAY_M = 1.3  # kept clear around a door
_WELL = np.array([1.8, 1.2])
_BOTTOM = FLOOR - 1.0


class Building:
    """Rows and columns of 5 m rooms. Each has a table, a cabinet or a shelf, and clutter, as far as they fit."""

    def __init__(self, seed: int, columns: int = 4, rows: int = 2) -> None:
        self.scene = Scene()
        self._rng, self._palette = np.random.default_rng(seed), Palette(seed)
        self.rooms = ROOM * np.indices((columns, rows)).reshape(2, -1).T  # their middles
        self.doors: list[Array] = []
        self._taken: dict[str, Box] = {}
        self._build_shell()
        self._place(BLACK_BOX, self.rooms[-1], lambda x, y: crate(x, y, (0.4, 0.4, 0.3), Paint((8, 8, 8), contrast=0)))
        for index, room in list(enumerate(self.rooms))[1:]:
            self._furnish(index, room)
        self.scene.add("corner chair", chair(-2.1, -2.1, self._palette.paint(0.2)))

    def move_furniture(self, away_from: Vector) -> None:
        """Put the table of every other room somewhere else in it, though not on this (x, y) place."""
        self._taken["robot"] = Box(*np.array([(*away_from, FLOOR)] * 2))
        for index in range(1, len(self.rooms), 2):
            if (name := f"table {index}") in self._taken:
                size, paint = self._taken.pop(name).size, self._palette.paint(0.25)
                self._place(name, self.rooms[index], lambda x, y, size=size, paint=paint: table(x, y, size, paint))
                self._taken[name] = self.scene.box(name)
        del self._taken["robot"]

    def put_person(self, place: Vector) -> None:
        self.scene.add(
            PERSON, cylinder((*place, FLOOR + 0.85), PERSON_RADIUS, 1.7, Paint((150, 120, 110), 7, cell=0.2))
        )

    def _build_shell(self) -> None:
        scene, palette, rng = self.scene, self._palette, self._rng
        low, high = self.rooms[0] - ROOM / 2, self.rooms[-1] + ROOM / 2
        scene.add("ceiling", slab(low, high, CEILING + 0.1, palette.paint()))
        scene.add("walls", walls(low, high, palette, foot=_BOTTOM))
        # A stair goes down into the far corner, along +x.
        edge = high - _WELL
        scene.add(
            "floor",
            block((*low, _BOTTOM), (edge[0], high[1], FLOOR), palette.paint()),
            block((edge[0], low[1], _BOTTOM), (high[0], edge[1], FLOOR), palette.paint()),
        )
        treads = enumerate(np.linspace(edge[0], high[0], 7)[:-1], 1)
        scene.add(
            "stair", *(slab((x, edge[1]), (x + 0.3, high[1]), FLOOR - 0.16 * n, palette.paint()) for n, x in treads)
        )
        self._taken["stair"] = scene.box("stair")
        for room in self.rooms:
            for axis in np.flatnonzero(room < self.rooms[-1]):
                middle, along = room + ROOM / 2 * np.eye(2)[axis], np.eye(2)[1 - axis]
                door = middle + along * rng.uniform(-1.2, 1.2)
                # All rooms of a row are joined. The rows are joined at one end, and here and there.
                has_door = axis == 0 or room[0] == 0 or rng.random() < 0.5
                self.doors += [door] * int(has_door)
                ends = middle - along * ROOM / 2, middle + along * ROOM / 2
                scene.add(f"wall {len(scene.names)}", wall(*ends, palette, [door[1 - axis]] * int(has_door)))

    def _furnish(self, index: int, room: Array) -> None:
        rng, paint = self._rng, self._palette.paint
        size = rng.uniform((0.7, 0.7, 0.45), (1.3, 1.0, 0.8))
        self._place(f"table {index}", room, lambda x, y: table(x, y, size, paint(0.25)))
        tall, up = rng.uniform((0.4, 0.4, 0.8), (0.9, 0.9, 1.8)), FLOOR + rng.uniform(0.25, 1.0)
        if index % 2:
            side = room[1] + rng.choice((-1, 1)) * (ROOM / 2 - 0.3)
            self._place(f"shelf {index}", room, lambda x, _: box((x, side, up), (1.0, 0.45, 0.04), paint(0.25)))
        else:
            self._place(f"cabinet {index}", room, lambda x, y: crate(x, y, tall, paint(0.3)))
        low = *rng.uniform(0.15, 0.3, 2), (0.05, 0.1, 0.2)[index % 3]
        self._place(f"clutter {index}", room, lambda x, y: crate(x, y, low, paint(0.15)))

    def _place(self, name: str, room: Array, make: Callable[[float, float], Mesh]) -> None:
        """Anywhere in the room that leaves the ways open, if there is such a place."""
        for x, y in room + self._rng.uniform(-2.2, 2.2, (100, 2)):
            mesh = make(x, y)
            corners = mesh.triangles.reshape(-1, 3)
            own = Box(corners.min(axis=0), corners.max(axis=0))
            if (
                (np.abs(corners[:, :2] - room) < ROOM / 2 - 0.07).all()
                and all(_gap(own, door, door) > _DOORWAY_M for door in self.doors)
                and all(_gap(own, other.low, other.high) > _AISLE_M for other in self._taken.values())
                and _gap(own, np.zeros(2), np.zeros(2)) > CLEAR_START_M
            ):
                self.scene.add(name, mesh)
                self._taken[name] = own
                return


def _gap(own: Box, low: Array, high: Array) -> float:
    return float(np.hypot(*np.maximum(np.maximum(low[:2] - own.high[:2], own.low[:2] - high[:2]), 0.0)))
