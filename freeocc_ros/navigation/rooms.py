"""Rooms, the middle level of GEM-Occ's hierarchy: each storey's space, split where it narrows between walls."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.navigation.reach import distance_to
from freeocc_ros.navigation.storeys import CELL_M, Storey, find_storeys
from freeocc_ros.occupancy.grid import VoxelGrid

NO_ROOM = 0

# A narrowing is a doorway if it is at most so many metres wide, and at most this share of the narrower room's width.
_DOORWAYS = ((1.3, 0.85), (2.4, 0.6))
_SMALLEST_ROOM_M2 = 1.5
_WALL_REACH_M = 0.8  # what stands this near a room's floor is in it
_BELOW_FLOOR_M = 0.25
_LONGEST_STEP_M = 1.5  # a trail that jumps farther was not driven


@dataclass(frozen=True)
class Plan:
    storey: Storey
    labels: Array  # [x, y] int32, the room whose floor each cell is

    def floors(self) -> list[tuple[int, Array]]:
        """Each room's id and (N, 2) cells."""
        cells = np.argwhere(self.labels != NO_ROOM)
        ids = self.labels[tuple(cells.T)]
        order = np.argsort(ids, kind="stable")
        rooms, starts = np.unique(ids[order], return_index=True)
        return list(zip(rooms.tolist(), np.split(cells[order], starts[1:]), strict=False))

    @cached_property
    def widened(self) -> Array:
        """With walls and furniture given to the nearest room."""
        outside = (self.labels == NO_ROOM).view(np.uint8)
        gaps, nearest = cv2.distanceTransformWithLabels(outside, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
        rooms = np.concatenate([[NO_ROOM], self.labels[self.labels != NO_ROOM]])
        return np.where(gaps * CELL_M <= _WALL_REACH_M, rooms[nearest], NO_ROOM)


@dataclass(frozen=True)
class RoomMap:
    """Rooms are numbered from 1, through all storeys."""

    plans: list[Plan]  # lowest first
    trail: Array  # (T, 3)

    def storeys_at(self, points: Array) -> Array:
        floors = [plan.storey.floor - _BELOW_FLOOR_M for plan in self.plans]
        return np.asarray(np.maximum(np.searchsorted(floors, points[:, 2]) - 1, 0))

    def at(self, points: Array) -> Array:
        """The room of each of (N, 3) points."""
        rooms, storeys = np.full(len(points), NO_ROOM), self.storeys_at(points)
        for index, plan in enumerate(self.plans):
            cells = plan.storey.cells(points)
            own = (storeys == index) & ((cells >= 0) & (cells < plan.labels.shape)).all(axis=1)
            rooms[own] = plan.widened[tuple(cells[own].T)]
        return rooms

    @cached_property
    def links(self) -> set[tuple[int, int]]:
        """The rooms whose floors meet, and those between which the camera changed storey. The lower id is first."""
        links = {pair for plan in self.plans for pair in _contacts(plan.labels, plan.labels)}
        steps = np.linalg.norm(np.diff(self.trail, axis=0), axis=1)
        for run in np.split(self.trail, np.flatnonzero(steps > _LONGEST_STEP_M) + 1):
            rooms, storeys = self.at(run), self.storeys_at(run)
            rooms, storeys = rooms[rooms != NO_ROOM].tolist(), storeys[rooms != NO_ROOM]
            links |= {(min(rooms[i : i + 2]), max(rooms[i : i + 2])) for i in np.flatnonzero(np.diff(storeys))}
        return links


def find_rooms(grid: VoxelGrid) -> RoomMap:
    plans: list[Plan] = []
    count = 0
    for storey in find_storeys(grid):
        if not (labels := _split(storey)).any():
            continue
        plans.append(Plan(storey, np.where(labels == NO_ROOM, NO_ROOM, labels + count).astype(np.int32)))
        count += int(labels.max())
    return RoomMap(plans, grid.trail.copy())


def _split(storey: Storey) -> Array:
    """A watershed of the distance to the walls. Its basins merge, widest pass first, unless a doorway parts them."""
    from skimage.segmentation import watershed

    widths = 2 * CELL_M * distance_to(storey.walls) - CELL_M
    basins = watershed(-widths * storey.inside, mask=storey.inside)
    areas = np.bincount(basins.ravel()) * CELL_M**2
    peaks, homes = np.zeros(len(areas)), np.arange(len(areas))
    np.maximum.at(peaks, basins, widths)

    def home(basin: int) -> int:
        while homes[basin] != basin:
            homes[basin] = homes[homes[basin]]
            basin = int(homes[basin])
        return basin

    passes = sorted(_contacts(basins, widths).items(), key=lambda item: -item[1])
    for least in (0.0, _SMALLEST_ROOM_M2):  # a nook joins its neighbour only once all rooms are whole
        for pair, width in passes:
            one, other = map(home, pair)
            narrower = min(peaks[one], peaks[other])
            doorway = any(width <= widest and width <= share * narrower for widest, share in _DOORWAYS)
            if one != other and (not doorway or min(areas[one], areas[other]) < least):
                homes[other], peaks[one] = one, max(peaks[one], peaks[other])
                areas[one] += areas[other]
    rooms = np.array([home(basin) for basin in range(len(areas))])
    rooms[areas[rooms] < _SMALLEST_ROOM_M2] = NO_ROOM
    return np.asarray(np.unique(rooms, return_inverse=True)[1][basins])


def _contacts(labels: Array, values: Array) -> dict[tuple[int, int], float]:
    """For each two labels that touch, the highest value along their border."""
    highest: dict[tuple[int, int], float] = {}
    for here, there in ((np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:])):
        low, high = np.minimum(labels[here], labels[there]), np.maximum(labels[here], labels[there])
        border = (low != high) & (low != NO_ROOM)
        pairs = zip(low[border].tolist(), high[border].tolist(), strict=True)
        for pair, value in zip(pairs, np.minimum(values[here], values[there])[border].tolist(), strict=True):
            highest[pair] = max(value, highest.get(pair, -math.inf))
    return highest
