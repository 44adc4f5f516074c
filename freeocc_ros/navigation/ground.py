"""The 2D grid for Nav2. A cell is free if its floor and the whole band were seen free, or the robot has been on it."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config.robot import RobotConfig
from freeocc_ros.core.config.segments import parse_segments
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.updates import BlockUpdate
from freeocc_ros.map.index import SIDE
from freeocc_ros.map.splats import CERTAIN, SUBVOXELS
from freeocc_ros.navigation.columns import BLOCKED, DROP, FLOOR, SEEN, SKIN_M, TILE, follow_floor, read_evidence
from freeocc_ros.navigation.floor import find_floor
from freeocc_ros.navigation.phantoms import judge
from freeocc_ros.navigation.trail import SHADOW_M, SQUARE, Trail, Window, body_reach
from freeocc_ros.occupancy.grid import State, VoxelGrid
from freeocc_ros.occupancy.kernel import OCCUPIED_ABOVE

MAX_CELLS = 2**28

_GROWTH = 32
"""The grid's edges lie on multiples of this many cells, since each change of size makes Nav2 rebuild its costmap."""
_UNSEEN_FLOOR_BAND_M = 0.3
"""With no floor in view, what lies within this height of the camera is an obstacle."""
_SAME_LEVEL_M = 0.08
_RAREST_SEARCH = 20
"""The floor is searched for ever more seldom, down to once in so many updates, and when the camera rises or sinks."""
_FEWEST_INTRUDERS = 4
_LARGEST_TABLE_M2 = 2.0


@dataclass(frozen=True)
class GroundMap:
    cells: Array  # (rows, columns) int8 of State; rows run along y
    origin: tuple[float, float]  # the corner of cell (0, 0)
    resolution: float
    floor: float | None  # its height near the camera

    def pixels(self, points: Array) -> Array:
        """(..., 2) column and row of (..., 2 or more) points."""
        return np.asarray((points[..., :2] - np.array(self.origin)) // self.resolution, int)

    def centres(self, pixels: Array) -> Array:
        """(..., 2) x and y of (..., 2) columns and rows."""
        return np.asarray((pixels + 0.5) * self.resolution + self.origin)

    def states(self, points: Array) -> Array:
        """The State under each of (..., 2 or more) points."""
        pixels = self.pixels(np.asarray(points))
        inside = np.clip(pixels, 0, np.array(self.cells.shape[::-1]) - 1)
        return np.where((pixels == inside).all(axis=-1), self.cells[inside[..., 1], inside[..., 0]], State.UNKNOWN)

    def around(self, point: Array, reach: float) -> "GroundMap":
        """The part within `reach` of a point along both axes, or the cell nearest to it."""
        last = np.array(self.cells.shape[::-1]) - 1
        low, high = (np.clip(self.pixels(point[:2] + side), 0, last) for side in (-reach, reach))
        x, y = self.centres(low - 0.5).tolist()
        return replace(self, cells=self.cells[low[1] : high[1] + 1, low[0] : high[0] + 1], origin=(x, y))


class GroundMapper:
    """Follows a VoxelGrid, and reads again only the part that changed. Boxes are (2, 2): lowest cell, and past it."""

    _current: GroundMap

    def __init__(self, grid: VoxelGrid, robot: RobotConfig) -> None:
        self._grid, self._robot = grid, robot
        self._revision, self._box = -1, np.zeros((2, 2), int)
        self._keep_out = np.reshape(parse_segments(robot.keep_out), (-1, 2, 2))
        self._redrawn: Array | None = None
        self._reset()

    def current(self) -> GroundMap:
        """The same object for as long as the grid does not change. The next call may overwrite its cells."""
        grid = self._grid
        if grid.revision == self._revision:
            return self._current
        changed, self._revision = grid.changed_since(self._revision), grid.revision
        if grid.position is None or not grid.scaled or (grid.extent[0] >= grid.extent[1]).any():
            self._reset()
            return self._current
        if changed is None:
            self._reset()
        moved = self._trail.follow(grid.trail)
        visited = self._box_around(np.vstack([moved, grid.position[:2]]), self._body)
        start = self._box_around(self._trail.start, self._robot.clear_radius)
        self._grow(_joined(grid.extent[:, :2], visited, start))
        if self._find_floor(grid.position) or changed is None:
            self._evidence[:], self._floor[:], box = 0, np.nan, self._box
        else:
            box = _joined(changed[:, :2], visited)
        self._read(box, grid.position)
        at_start = len(self._trail.start) and (np.maximum(box, start)[0] < np.minimum(box, start)[1]).all()
        self._draw(_joined(box, start) if at_start else box, grid.position)
        x, y = (self._box[0] * grid.voxel).tolist()
        self._current = GroundMap(self._cells, (x, y), grid.voxel, None if self._seed is None else float(self._seed[2]))
        return self._current

    def take_redrawn(self) -> Array | None:
        """The (2, 2) corners, in metres, of all that may have changed since the last call, or None."""
        redrawn, self._redrawn = self._redrawn, None
        return None if redrawn is None else redrawn * self._grid.voxel

    def is_intruded_by(self, update: BlockUpdate) -> bool:
        """Whether its newest view has put something in the band over cells that were free when last drawn."""
        if (floor := self._current.floor) is None or update.complete:
            return False
        fresh = (update.splats["last_seen"] == update.stamp) & (update.splats["opacity"] > OCCUPIED_ABOVE * CERTAIN)
        blocks = update.blocks[np.arange(len(update.blocks)).repeat(update.counts)[fresh]]
        points = (SIDE * blocks + update.splats["position"][fresh] / SUBVOXELS) * update.voxel
        points = points[(points[:, 2] > floor + SKIN_M) & (points[:, 2] < floor + self._robot.height)]
        return bool((self._current.states(points) == State.FREE).sum() >= _FEWEST_INTRUDERS)

    def evidence(self, point: Array, reach: float) -> Array:
        """The bits of `columns` for the cells of `current().around(point, reach)`."""
        return replace(self.current(), cells=self._evidence).around(point, reach).cells

    @property
    def _body(self) -> float:
        return body_reach(self._robot, self._grid.voxel)

    def _reset(self) -> None:
        self._note_redrawn(self._box)
        self._trail = Trail()
        self._updates = self._next_search = 0
        self._searched_at = np.nan  # the camera's height when the floor was last searched for
        self._seed: Array | None = None  # a point of the floor
        self._box = np.zeros((2, 2), int)
        self._cells, self._evidence = np.full((1, 1), State.UNKNOWN, np.int8), np.zeros((1, 1), np.uint8)
        self._floor = np.zeros((0, 0), np.float32)  # its height in each tile of cells
        self._current = GroundMap(self._cells, (0.0, 0.0), self._grid.voxel, None)

    def _note_redrawn(self, box: Array) -> None:
        self._redrawn = box if self._redrawn is None else _joined(self._redrawn, box)

    def _box_around(self, places: Array, reach: float) -> Array:
        if not len(places):
            return self._grid.extent[:, :2]
        corners = np.array([places.min(axis=0) - reach, places.max(axis=0) + reach + self._grid.voxel])
        return np.asarray(np.floor(corners / self._grid.voxel), int)

    def _grow(self, extent: Array) -> None:
        box = np.array([extent[0] // _GROWTH, -(-extent[1] // _GROWTH)]) * _GROWTH
        had_cells = self._floor.size > 0
        box = _joined(box, self._box) if had_cells else box
        if np.array_equal(box, self._box):
            return
        if (size := box[1] - box[0]).prod() > MAX_CELLS:
            self._revision = -1
            raise UserError(
                f"The 2D grid would be {size[0]} by {size[1]} cells, and {MAX_CELLS} is the most. Use larger voxels."
            )
        cells, evidence = np.full(size[::-1], State.UNKNOWN, np.int8), np.zeros(size[::-1], np.uint8)
        floor = np.full(size[::-1] // TILE, np.nan, np.float32)
        if had_cells:
            old = self._box - box[0]
            cells[_slices(old)], evidence[_slices(old)] = self._cells, self._evidence
            floor[_slices(old // TILE)] = self._floor
        self._box, self._cells, self._evidence, self._floor = box, cells, evidence, floor

    def _tile_of(self, point: Array) -> Array:
        tile = (np.floor(point[:2] / self._grid.voxel).astype(int) - self._box[0]) // TILE
        return np.asarray(np.clip(tile, 0, np.array(self._floor.shape[::-1]) - 1))

    def _level_at(self, point: Array) -> float:
        return float(self._floor[tuple(self._tile_of(point)[::-1])])

    def _find_floor(self, camera: Array) -> bool:
        """Whether it is another level than the one followed so far."""
        earlier, self._updates = self._seed, self._updates + 1
        level = self._level_at(camera)
        due = earlier is None or self._updates >= self._next_search
        if due or np.isnan(level) or abs(camera[2] - self._searched_at) > _SAME_LEVEL_M:
            self._searched_at, self._next_search = camera[2], self._updates + min(self._updates, _RAREST_SEARCH)
            if (seed := find_floor(self._grid, self._robot)) is not None:
                self._seed = seed
                return earlier is None or not abs(self._level_at(seed) - seed[2]) < _SAME_LEVEL_M
        if earlier is not None:
            self._seed = np.array([*camera[:2], earlier[2] if np.isnan(level) else level])
        return earlier is None

    def _read(self, box: Array, camera: Array) -> None:
        """Renew the evidence in a box."""
        tables, robot = self._grid.tables, self._robot
        tiles = np.array([(box[0] - self._box[0]) // TILE, -((self._box[0] - box[1]) // TILE)])
        if self._seed is not None:
            start = self._tile_of(self._seed)
            tiles = _joined(tiles, np.array([start, start + 1]))
        shape, corner = (tiles[1] - tiles[0])[::-1], self._box[0] + tiles[0] * TILE
        floor, found = np.full(shape, camera[2] - _UNSEEN_FLOOR_BAND_M, np.float32), np.empty(shape * TILE, np.uint8)
        window = Window(found, corner, self._grid.voxel)
        if self._seed is None:
            read_evidence(tables, corner, floor, 0.0, 2 * _UNSEEN_FLOOR_BAND_M, False, found)
        else:
            earlier = self._floor[_slices(tiles)].copy()
            follow_floor(tables, corner, start - tiles[0], float(self._seed[2]), earlier, floor)
            bumps = read_evidence(tables, corner, floor, robot.step, robot.height, True, found)
            places = self._trail.within(window, self._body, camera[2])
            judge(self._grid, robot, window, floor, bumps, places)
        for ends in self._keep_out:
            window.block(ends)
        self._floor[_slices(tiles)], self._evidence[_slices(tiles * TILE)] = floor, found

    def _draw(self, box: Array, camera: Array) -> None:
        """Renew the cells that the evidence in a box bears on."""
        margin = int((SHADOW_M + self._body) / self._grid.voxel) + TILE
        inner, outer = (np.clip(box + np.array([[-n], [n]]), *self._box) - self._box[0] for n in (margin, 2 * margin))
        window = Window(self._evidence[_slices(outer)], outer[0] + self._box[0], self._grid.voxel)
        # Rays that graze the floor skip cells of it, and noise carries it a cell past its edge.
        floor = cv2.morphologyEx(window.evidence & FLOOR, cv2.MORPH_CLOSE, SQUARE, borderValue=(0,))
        floor = cv2.erode(floor | (window.evidence & (BLOCKED | DROP) == BLOCKED), SQUARE)
        free = (floor > 0) & window.has(SEEN) & ~_enclosed(window)
        if self._seed is not None:
            free |= self._trail.vouched(window, self._robot, camera)
        cells = np.select([window.has(BLOCKED), free], [State.OCCUPIED, State.FREE], State.UNKNOWN)
        self._cells[_slices(inner)] = cells[_slices(inner - outer[0])]
        self._note_redrawn(inner + self._box[0])


def ground_map(grid: VoxelGrid, robot: RobotConfig) -> GroundMap:
    return GroundMapper(grid, robot).current()


def _enclosed(window: Window) -> Array:
    """Small areas within an obstacle's outline. A table top that is seen edge-on shows only its rim."""
    inner = cv2.erode((~window.has(BLOCKED)).view(np.uint8), SQUARE)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(inner, connectivity=4)
    small = stats[:, cv2.CC_STAT_AREA] * window.voxel**2 < _LARGEST_TABLE_M2
    small[np.concatenate([[0], labels[0], labels[-1], labels[:, 0], labels[:, -1]])] = False
    return np.asarray(cv2.dilate(small[np.asarray(labels, int)].view(np.uint8), SQUARE) > 0)


def _joined(*boxes: Array) -> Array:
    return np.array([np.min(boxes, axis=0)[0], np.max(boxes, axis=0)[1]])


def _slices(box: Array) -> tuple[slice, slice]:
    return slice(box[0, 1], box[1, 1]), slice(box[0, 0], box[1, 0])
