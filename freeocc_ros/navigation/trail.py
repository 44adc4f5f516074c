"""What the robot's own body proves: there was room for it wherever it has been."""

from dataclasses import dataclass

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config.robot import RobotConfig
from freeocc_ros.core.jit import compiled
from freeocc_ros.navigation.columns import BLOCKED, FACE, WITHDRAWN

SHADOW_M = 1.2
"""What now stands on the trail may cover this much more of it."""
SQUARE = np.ones((3, 3), np.uint8)

_UNBROKEN_M = 0.3
"""Places that follow each other this closely were joined by driving."""
_SAME_STOREY_M = 0.5


@dataclass(frozen=True)
class Window:
    """The evidence for a box of the 2D grid."""

    evidence: Array  # (rows, columns) bits
    corner: Array  # x and y of its first voxel
    voxel: float

    def has(self, bits: int) -> Array:
        return np.asarray(self.evidence & bits > 0)

    def block(self, ends: Array) -> None:
        """Make an obstacle of the line between (2, 2) places."""
        first, last = (np.floor(ends / self.voxel).astype(int) - self.corner).tolist()
        cv2.line(self.evidence, first, last, (BLOCKED,), thickness=2)

    def near(self, places: Array, radius: float, walls: Array | None = None) -> Array:
        """Whether each cell is within `radius` of any of (N, 2) places, with none of the walls between."""
        marks, centres = np.zeros(self.evidence.shape, bool), places / self.voxel - self.corner
        walls = np.zeros_like(marks) if walls is None else walls
        _mark_in_sight(np.ascontiguousarray(centres, float), radius / self.voxel, walls, marks)
        return marks


def body_reach(robot: RobotConfig, voxel: float) -> float:
    """From the robot's centre to that of each cell that it touches."""
    return robot.radius + 0.75 * voxel


class Trail:
    """Follows a VoxelGrid's trail."""

    def __init__(self) -> None:
        self._places = np.zeros((0, 3), np.float32)

    @property
    def start(self) -> Array:
        """(1, 2) where the map began, or (0, 2)."""
        return self._places[:1, :2]

    def follow(self, places: Array) -> Array:
        """The (N, 2) places that have come or gone, with the one that they go on from."""
        earlier, self._places = self._places, places.copy()
        if np.array_equal(earlier, places[: len(earlier)]):
            return places[max(len(earlier) - 1, 0) :, :2] if len(places) > len(earlier) else places[:0, :2]
        moved = np.setxor1d(earlier[:, :2] @ (1, 1j), places[:, :2] @ (1, 1j))
        return np.column_stack([moved.real, moved.imag])

    def vouched(self, window: Window, robot: RobotConfig, position: Array) -> Array:
        """Where the body has been or the operator says it is clear, but for what an obstacle has since covered."""
        reach, blocked = body_reach(robot, window.voxel), window.has(BLOCKED)
        places = self.within(window, reach, position[2])
        covered = window.near(places, window.voxel) & window.has(FACE)
        if covered.any():
            gaps = cv2.distanceTransform((~covered).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5) * window.voxel
            x, y = np.clip(places / window.voxel - window.corner, 0, np.array(gaps.shape[::-1]) - 1).astype(int).T
            places = places[gaps[y, x] > SHADOW_M]
        vouched = window.near(places, reach, blocked) | window.near(self.start, robot.clear_radius, blocked)
        withdrawn = cv2.morphologyEx((window.has(WITHDRAWN) & ~blocked).view(np.uint8), cv2.MORPH_OPEN, SQUARE) > 0
        return np.asarray(vouched & ~withdrawn | window.near(position[None, :2], reach, blocked))

    def within(self, window: Window, reach: float, height: float) -> Array:
        """The (N, 2) places in reach of a window, and half-way between them, on the storey of this height."""
        low = window.corner * window.voxel - reach
        high = (window.corner + window.evidence.shape[::-1]) * window.voxel + reach
        x, y, z = self._places.T
        near = (x >= low[0]) & (x <= high[0]) & (y >= low[1]) & (y <= high[1]) & (np.abs(z - height) < _SAME_STOREY_M)
        places = self._places[near, :2].astype(float)
        steps = np.diff(places, axis=0)
        return np.vstack([places, (places[:-1] + steps / 2)[np.hypot(*steps.T) < _UNBROKEN_M]])


@compiled
def _mark_in_sight(centres: Array, radius: float, walls: Array, marks: Array) -> None:
    rows, columns = marks.shape
    for i in range(len(centres)):
        x, y = centres[i, 0], centres[i, 1]
        for row in range(max(int(y - radius), 0), min(int(y + radius) + 1, rows)):
            for column in range(max(int(x - radius), 0), min(int(x + radius) + 1, columns)):
                across, up = column + 0.5 - x, row + 0.5 - y
                length = np.sqrt(across * across + up * up)
                if length > radius or marks[row, column]:
                    continue
                steps, hidden = int(2 * length) + 1, False
                for step in range(steps):
                    u, v = x + across * step / steps, y + up * step / steps
                    hidden |= 0 <= u < columns and 0 <= v < rows and walls[int(v), int(u)]
                marks[row, column] = not hidden
