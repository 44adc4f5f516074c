"""The truth about where a robot fits."""

from collections.abc import Collection

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.navigation.ground import GroundMap
from freeocc_ros.navigation.reach import clearance, distance_to
from freeocc_ros.occupancy.grid import State
from scenes.interior import FLOOR
from scenes.scene import Scene
from scenes.shapes import Vector

_CELL_M = 0.01
_FLAT_M = 0.01


class FloorPlan:
    """A scene of upright prisms at 1 cm: all that reaches into the robot's height, and all missing floor, is solid."""

    def __init__(self, scene: Scene, height: float, without: Collection[str] = ()) -> None:
        boxes = {name: box for name, box in scene.boxes().items() if name not in without}
        triangles = np.concatenate([scene.triangles(name) for name in boxes])
        stands = np.concatenate([[box.high[2] > FLOOR + _FLAT_M] * len(scene.triangles(n)) for n, box in boxes.items()])
        corners = triangles.reshape(-1, 3)[:, :2]
        origin = corners.min(axis=0)
        solid = np.ones((np.ptp(corners, axis=0)[::-1] // _CELL_M).astype(int) + 1, np.uint8)
        lowest = triangles[..., 2].min(axis=1) - FLOOR
        for value, chosen in ((0, ~stands & (lowest > -_FLAT_M)), (1, stands & (lowest < height))):
            for triangle in ((triangles[chosen, :, :2] - origin) // _CELL_M).astype(np.int32):
                cv2.fillConvexPoly(solid, triangle, (value,))
        self.plan = GroundMap(solid.view(np.int8) * np.int8(State.OCCUPIED), tuple(origin), _CELL_M, FLOOR)
        self._room = clearance(self.plan)

    def room(self, places: Vector) -> Array:
        """The distance from (..., 2) places to the nearest solid."""
        pixels = np.clip(self.plan.pixels(np.asarray(places)), 0, np.array(self._room.shape[::-1]) - 1)
        return np.asarray(self._room[pixels[..., 1], pixels[..., 0]])

    def reachable(self, start: Vector, radius: float, spread: float = 0.0) -> Array:
        """(N, 2) places 5 cm apart, within `spread` of where the centre of a robot that begins at `start` can go."""
        regions = cv2.connectedComponents((self._room > radius).view(np.uint8))[1]
        column, row = self.plan.pixels(np.asarray(start))
        near = distance_to(regions == regions[row, column]) * _CELL_M <= spread
        return self.plan.centres(5 * np.argwhere(near[::5, ::5])[:, ::-1])

    def footprints(self) -> Array:
        """(N, 2) places 5 cm apart that are solid."""
        return self.plan.centres(5 * np.argwhere(self._room[::5, ::5] == 0)[:, ::-1])
