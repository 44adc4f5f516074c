"""Each storey as a coarse plan of its walls, and of the space between them. Furniture that was seen over is space."""

from dataclasses import dataclass

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.map.index import SIDE
from freeocc_ros.navigation.building import storey_heights
from freeocc_ros.occupancy.grid import State, VoxelGrid

CELL_M = 0.1

_MOST_CELLS = 2**24
_CAMERA_HEIGHTS_M = (0.08, 2.2)
_FLOOR_SHARE = 0.25  # of the broadest level's area
_BAND_M = (0.15, 1.8)  # above the floor, and under any lintel
_LOWEST_WALL_M, _CAMERA_SHARE = 0.9, 0.8  # a low camera sees no higher up a near wall than about itself
_SHORTEST_WALL_M = 0.9  # or it is a plant or a cabinet that stands free
_LARGEST_HOLE_M2 = 6.0
_SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Storey:
    floor: float  # its height
    corner: Array  # (2,) the lowest cell
    walls: Array  # [x, y] bool
    inside: Array  # [x, y] bool

    def cells(self, points: Array) -> Array:
        return np.asarray(np.floor(points[:, :2] / CELL_M).astype(int) - self.corner)

    def centres(self, cells: Array) -> Array:
        return np.asarray((cells + self.corner + 0.5) * CELL_M)


def find_storeys(grid: VoxelGrid) -> list[Storey]:
    """Lowest first. An unscaled map has none."""
    if not (len(grid.trail) and grid.scaled):
        return []
    points, free = grid.centres(grid.occupied()["cell"]), grid.free().content()
    storeys = []
    for camera in storey_heights(grid.trail[:, 2]):
        if (floor := _floor_under(grid, points, camera)) is not None:
            solid = points[(points[:, 2] > floor - _BAND_M[0]) & (points[:, 2] < floor + _BAND_M[1])]
            if np.prod(np.ptp(solid[:, :2], axis=0) / CELL_M) < _MOST_CELLS:
                open_tops = _column_tops(free.blocks, free.bits, grid.voxel, floor + np.array(_BAND_M))
                storeys.append(_draw(floor, camera, solid, open_tops, grid.voxel))
    return storeys


def _floor_under(grid: VoxelGrid, points: Array, camera: float) -> float | None:
    """The lowest broad level that faces up."""
    points = points[(points[:, 2] > camera - _CAMERA_HEIGHTS_M[1]) & (points[:, 2] < camera - _CAMERA_HEIGHTS_M[0])]
    above = [grid.states(points + np.array([0, 0, gap * grid.voxel])) for gap in (1, 3)]
    levels, counts = np.unique(points[(above[0] != State.OCCUPIED) & (above[1] == State.FREE), 2], return_counts=True)
    if counts.max(initial=0) * grid.voxel**2 < 0.5:
        return None
    return float(levels[np.argmax(counts >= _FLOOR_SHARE * counts.max())])


def _column_tops(blocks: Array, bits: Array, voxel: float, band: Array) -> Array:
    """(N, 3): in each column of each block, the centre of the highest voxel that is set and lies in a band."""
    heights = (SIDE * blocks[:, 2:] + np.arange(SIDE) + 0.5) * voxel
    allowed = np.packbits((heights > band[0]) & (heights < band[1]), axis=1, bitorder="little")
    columns = bits.view(np.uint8).reshape(-1, SIDE, SIDE) & allowed[..., None]
    block, x, y = np.nonzero(columns)
    z = np.frexp(columns[block, x, y].astype(np.float32))[1] - 1
    return np.asarray((SIDE * blocks[block] + np.column_stack([x, y, z]) + 0.5) * voxel)


def _draw(floor: float, camera: float, solid: Array, open_tops: Array, voxel: float) -> Storey:
    corner = np.floor(solid[:, :2].min(axis=0) / CELL_M).astype(int) - 2
    shape = np.floor(solid[:, :2].max(axis=0) / CELL_M).astype(int) + 3 - corner

    def highest(points: Array) -> Array:
        cells = np.clip(np.floor(points[:, :2] / CELL_M).astype(int) - corner, 0, shape - 1)
        tops = np.full(shape, -1.0, np.float32)
        np.maximum.at(tops.ravel(), cells @ (shape[1], 1), (points[:, 2] - floor).astype(np.float32))
        side = int(np.ceil(voxel / CELL_M - 1e-6))  # or large voxels would leave gaps
        return np.asarray(cv2.dilate(tops, np.ones((side, side), np.uint8)))

    tops, open_up_to = highest(solid), highest(open_tops)
    tall = tops > min(_LOWEST_WALL_M, _CAMERA_SHARE * (camera - floor))
    # A wall shares its cell with the space before it, so only space that is higher shows that it was seen over.
    walls = cv2.morphologyEx((tall & (open_up_to < tops + 2 * voxel)).view(np.uint8), cv2.MORPH_CLOSE, _SQUARE)
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(walls)
    long = stats[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1) * CELL_M >= _SHORTEST_WALL_M
    walls = (walls > 0) & long[pieces.astype(int)]
    seen = (tops > -1) | (open_up_to > -1)
    _, holes, stats, _ = cv2.connectedComponentsWithStats((~seen).view(np.uint8), connectivity=4)
    enclosed = stats[:, cv2.CC_STAT_AREA] * CELL_M**2 < _LARGEST_HOLE_M2
    enclosed[int(holes[0, 0])] = False
    inside = ((seen | enclosed[holes.astype(int)]) & ~walls).view(np.uint8)
    return Storey(floor, corner, walls, cv2.morphologyEx(inside, cv2.MORPH_OPEN, _SQUARE) > 0)
