"""Where a round robot fits on the 2D grid, and how far it is to get there."""

import heapq

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled
from freeocc_ros.navigation.ground import GroundMap
from freeocc_ros.occupancy.grid import State


def distance_to(mask: Array) -> Array:
    """In cells, from centre to centre."""
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def clearance(ground: GroundMap) -> Array:
    """The metres from each cell to the nearest that is not free."""
    return distance_to(np.pad(ground.cells != State.FREE, 1, constant_values=True))[1:-1, 1:-1] * ground.resolution


def way_lengths(ground: GroundMap, room: Array, position: Array, radius: float) -> Array:
    """The metres that a robot must drive to each cell, or infinity. `room` is the `clearance`.

    It may leave a tight spot within its own radius, since only the camera's position is known, and not the centre's.
    """
    rows, columns = np.ogrid[: room.shape[0], : room.shape[1]]
    column, row = ground.pixels(position)
    own = np.hypot(rows - row, columns - column) * ground.resolution <= radius
    fits = (room > radius) | (own & (ground.cells != State.OCCUPIED))
    return spread(np.where(fits, ground.resolution, np.inf), row, column)


def descend(totals: Array, end: Array) -> Array:
    """The (N, 2) columns and rows of the cheapest way to a cell that `spread` has reached."""
    padded, way = np.pad(totals, 1, constant_values=np.inf), [end]
    while totals[way[-1][1], way[-1][0]]:
        column, row = way[-1]
        way.append(way[-1] + divmod(padded[row : row + 3, column : column + 3].argmin(), 3)[::-1] - 1)
    return np.array(way[::-1])


@compiled
def spread(costs: Array, row: int, column: int) -> Array:
    """Dijkstra's least total cost from one cell to all. A step costs its length in cells times the cell it enters."""
    totals = np.full(costs.shape, np.inf)
    rows, columns = costs.shape
    if not (0 <= row < rows and 0 <= column < columns):
        return totals
    totals[row, column] = 0.0
    heap = [(0.0, row * columns + column)]
    while heap:
        total, index = heapq.heappop(heap)
        y, x = divmod(index, columns)
        if total > totals[y, x]:
            continue
        for j in range(max(y - 1, 0), min(y + 2, rows)):
            for i in range(max(x - 1, 0), min(x + 2, columns)):
                onward = total + costs[j, i] * (2**0.5 if i != x and j != y else 1.0)
                if onward < totals[j, i]:
                    totals[j, i] = onward
                    heapq.heappush(heap, (onward, j * columns + i))
    return totals
