"""Where on a map a level scan could lie, by a Hough transform: each pair of walls that face alike votes for a pose."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled_in_place
from freeocc_ros.slam.alignment.thumbnail import LEVEL_COSINE
from freeocc_ros.slam.localisation.surfels import SurfaceMap, cell_keys

_YAWS = 72
_SECTORS = 36  # of the way that a wall faces
_MOST_VOTERS = 300
_MOST_HEIGHTS = 4
_AROUND = np.ones((5, 5), np.uint8)
_MARGIN_CELLS = 20


@dataclass(frozen=True)
class Peaks:
    places: Array  # (N, 4): the x, y and z of the scan's origin, and its yaw; most votes first
    votes: Array  # (N,)


class Voter:
    def __init__(self, surface: SurfaceMap) -> None:
        self.cell = 2 * surface.cell
        walls, self._levels = _walls(surface.surfels, self.cell), _level_heights(surface.surfels)
        keys = self._slices(walls[:, 2]) * _SECTORS + _sectors(walls[:, 3])
        order = np.argsort(keys)
        self._keys, self._low = keys[order], surface.surfels[:, :2].min(axis=0) - _MARGIN_CELLS * self.cell
        self._points = ((walls[order, :2] - self._low) / self.cell).astype(np.float32)
        self._shape = tuple(np.ptp(surface.surfels[:, :2], axis=0) // self.cell + 2 * _MARGIN_CELLS)
        self.area = len(np.unique(cell_keys(surface.surfels[:, :3], np.array([1.0, 1.0, 1e6]))))
        """Roughly, in m²."""

    def heights(self, level: Array) -> list[float]:
        """Those of a level scan's origin that bring floors and table tops together: one for each storey, or so."""
        ours, step = _level_heights(level), self.cell / 4
        if min(len(ours), len(self._levels)) < 10:
            return []
        first, second = (np.bincount(((one - one.min()) / step).astype(int)) for one in (self._levels, ours))
        # The root keeps a broad floor from outweighing the very table that is in view.
        scores = np.convolve(np.correlate(np.sqrt(first), second, "full"), [1.0, 2.0, 1.0], "same")
        tops = cv2.dilate(scores[None], np.ones((1, 11), np.uint8))[0]
        lags = np.flatnonzero((scores == tops) & (scores > 0.35 * scores.max()))
        lags = lags[np.argsort(-scores[lags])[:_MOST_HEIGHTS]]
        return [float(self._levels.min() - ours.min() + (lag - len(second) + 1) * step) for lag in lags]

    def peaks(self, level: Array, heights: list[float]) -> Peaks:
        """`level` are surfels in axes with z up."""
        walls = _walls(level, self.cell)
        walls = walls[:: 1 + len(walls) // _MOST_VOTERS]
        found = [np.zeros((0, 5))]
        for height in heights:
            slices = self._slices(walls[:, 2] + height)
            votes = first = [self._votes(walls, slices, yaw) for yaw in (-2, -1, 0, 1)]
            for yaw in range(_YAWS):
                votes = [
                    *votes[-4:],
                    first[yaw + 4 - _YAWS] if yaw + 4 >= _YAWS else self._votes(walls, slices, yaw + 2),
                ]
                own, top = votes[2], cv2.dilate(np.maximum.reduce(votes), _AROUND)
                x, y = np.nonzero((own >= top) & (own > max(0.15 * len(walls), 2.0)))
                places = self._low + (np.column_stack([x, y]) + 0.5) * self.cell
                found.append(np.column_stack([places, np.tile((height, _angle(yaw)), (len(x), 1)), own[x, y]]))
        table = np.vstack(found)
        table = table[np.argsort(-table[:, 4], kind="stable")]
        return Peaks(table[:, :4], table[:, 4])

    def _no_votes(self) -> Array:
        return np.zeros(tuple(map(int, self._shape)), np.float32)

    def _votes(self, walls: Array, slices: Array, yaw: int) -> Array:
        angle, votes = _angle(yaw), self._no_votes()
        cos, sin = math.cos(angle), math.sin(angle)
        offsets = (walls[:, :2] @ np.array([[cos, sin], [-sin, cos]]) / self.cell).astype(np.float32)
        for turn in (-1, 0, 1):
            keys = slices * _SECTORS + (_sectors(walls[:, 3] + angle) + turn) % _SECTORS
            _cast(
                self._points, offsets, np.searchsorted(self._keys, keys), np.searchsorted(self._keys, keys + 1), votes
            )
        return np.asarray(2.0 * cv2.GaussianBlur(votes, (3, 3), 0))

    def _slices(self, heights: Array) -> Array:
        return np.asarray(heights // (2 * self.cell), np.int64)


def _angle(yaw: int) -> float:
    return 2.0 * math.pi * yaw / _YAWS


def _sectors(angles: Array) -> Array:
    return np.asarray(np.rint(angles * _SECTORS / (2.0 * math.pi)).astype(np.int64) % _SECTORS)


def _walls(surfels: Array, cell: float) -> Array:
    """(N, 4) points and headings of upright surfaces, averaged over cells that are twice as high as wide."""
    upright = surfels[np.hypot(surfels[:, 3], surfels[:, 4]) > LEVEL_COSINE]
    side = np.where(np.abs(upright[:, 3]) > np.abs(upright[:, 4]), upright[:, 3], upright[:, 4]) > 0
    keys = 2 * cell_keys(upright[:, :3], cell * np.array([1.0, 1.0, 2.0])) + side
    _, rows, counts = np.unique(keys, return_inverse=True, return_counts=True)
    x, y, z, across, along = (np.bincount(rows, column) / counts for column in upright.T[:5])
    return np.column_stack([x, y, z, np.arctan2(along, across)])


def _level_heights(surfels: Array) -> Array:
    return np.asarray(surfels[surfels[:, 5] > 0.95, 2])


@compiled_in_place
def _cast(points: Array, offsets: Array, starts: Array, stops: Array, votes: Array) -> None:
    for i in range(len(offsets)):
        for j in range(starts[i], stops[i]):
            x, y = points[j, 0] - offsets[i, 0], points[j, 1] - offsets[i, 1]
            if 0.0 <= x < votes.shape[0] and 0.0 <= y < votes.shape[1]:
                votes[np.uint32(x), np.uint32(y)] += np.float32(1.0)
