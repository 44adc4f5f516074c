"""Draws voxels as shaded cubes, in parallel projection."""

from dataclasses import dataclass

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled_in_place
from freeocc_ros.map.index import CellIndex

ELEVATION = float(np.radians(42.0))

_SQUARE = np.array([(0, 0), (1, 0), (0, 1), (1, 1)])
_SHADE_BY_NEIGHBOURS = np.array([1.0, 0.86, 0.77, 0.7])
_SEAM_SHADE = 0.92
_SMALLEST_SEAMED_PIXELS = 10


@dataclass(frozen=True)
class Eye:
    """The direction from the map to the viewer, in radians."""

    azimuth: float | None = None  # from x towards y; with None, whichever shows most
    elevation: float = ELEVATION


DEFAULT_EYE = Eye()


@dataclass(frozen=True)
class Projection:
    """Points to pixels right, pixels down, and metres away from the viewer."""

    matrix: Array  # (3, 3)
    offset: Array  # (3,)

    @classmethod
    def fitting(
        cls, points: Array, azimuth: float, box: tuple[int, int, int, int], elevation: float = ELEVATION
    ) -> "Projection":
        """The view from a direction in which the points fill the pixels left, top, right, bottom."""
        right = np.array([-np.sin(azimuth), np.cos(azimuth), 0.0])
        away = -np.append(np.cos(elevation) * np.array([np.cos(azimuth), np.sin(azimuth)]), np.sin(elevation))
        axes = np.array([right, np.cross(away, right), away])
        turned = points @ axes.T
        low, high, corners = turned.min(axis=0), turned.max(axis=0), np.reshape(box, (2, 2))
        scale = float((np.diff(corners, axis=0) / np.maximum(high - low, 0.5)[:2]).min())
        scales = np.array([scale, scale, 1.0])
        return cls(axes * scales[:, None], np.append(corners.mean(axis=0), 0.0) - scales * (low + high) / 2)

    @property
    def scale(self) -> float:
        """Pixels in a metre."""
        return float(np.linalg.norm(self.matrix[0]))

    def __call__(self, points: Array) -> Array:
        return np.asarray(points @ self.matrix.T + self.offset)


def draw_cubes(image: Array, cells: Array, colours: Array, voxel: float, projection: Projection) -> Array:
    """Paint (N, 3) cells over an RGB image, and return each pixel's distance, which is infinite beside them."""
    distance = np.full(image.shape[:2], np.inf, np.float32)
    cells, solid = np.ascontiguousarray(cells, np.int32), CellIndex()
    solid.add(cells)
    steps = np.eye(3, dtype=np.int32)
    seam = _SEAM_SHADE if projection.scale * voxel >= _SMALLEST_SEAMED_PIXELS else 1.0
    for axis in range(3):
        normal = steps[axis] * (1 if projection.matrix[2, axis] < 0 else -1)
        along = np.delete(steps, axis, axis=0)
        bare = np.flatnonzero(solid.find(cells + normal) == 0)
        light = 1.0 if axis == 2 else 0.9 if projection.matrix[0] @ normal < 0 else 0.74
        shades = light * _corner_shades(solid, cells[bare] + normal, along)
        origins = projection((cells[bare] + np.maximum(normal, 0)) * voxel)
        edges = voxel * along @ projection.matrix.T
        _fill_faces(image, distance, origins, edges, colours[bare], shades.astype(np.float32), seam)
    _deepen(image, distance, projection.scale)
    return distance


def _corner_shades(solid: CellIndex, before: Array, along: Array) -> Array:
    """(N, 4): a face's corner is darker for each cube that stands around it."""
    around = {
        (u, v): solid.find((before + (u, v) @ along).astype(np.int32)) > 0 for u in (-1, 0, 1) for v in (-1, 0, 1)
    }
    counts = [around[u, 0].astype(int) + around[0, v] + around[u, v] for u, v in 2 * _SQUARE - 1]
    return _SHADE_BY_NEIGHBOURS.take(np.column_stack(counts))


def _deepen(image: Array, distance: Array, scale: float) -> None:
    """Darken what lies behind its surroundings, which stands in for soft shadows."""
    drawn = np.isfinite(distance)
    known, window = np.where(drawn, distance, np.float32(0)), (int(0.3 * scale) | 1,) * 2

    def blurred(values: Array) -> Array:
        return cv2.blur(cv2.blur(values, window), window)

    behind = known - blurred(known) / np.maximum(blurred(drawn.astype(np.float32)), 1e-3)
    shade = 1.0 - 0.35 * np.clip(behind / 0.3, 0.0, 1.0) * drawn
    image[...] = image * shade[..., None].astype(np.float32)


@compiled_in_place
def _fill_faces(
    image: Array, distance: Array, origins: Array, edges: Array, colours: Array, shades: Array, seam: float
) -> None:
    """Faces of one direction are one parallelogram, whose two `edges` start at each of the `origins`."""
    ux, uy, uz, vx, vy, vz = edges[0, 0], edges[0, 1], edges[0, 2], edges[1, 0], edges[1, 1], edges[1, 2]
    area = ux * vy - uy * vx
    for face in range(len(origins) if abs(area) > 1e-9 else 0):  # seen edge on, they cover nothing
        x, y, z = origins[face, 0], origins[face, 1], origins[face, 2]
        top, bottom = y + min(uy, 0) + min(vy, 0), y + max(uy, 0) + max(vy, 0)
        left, right = x + min(ux, 0) + min(vx, 0), x + max(ux, 0) + max(vx, 0)
        for row in range(max(int(top), 0), min(int(bottom) + 1, image.shape[0])):
            for column in range(max(int(left), 0), min(int(right) + 1, image.shape[1])):
                u, v = ((column - x) * vy - (row - y) * vx) / area, ((row - y) * ux - (column - x) * uy) / area
                inset, away = min(u, v, 1 - u, 1 - v), z + u * uz + v * vz
                if inset < -1e-6 or away >= distance[row, column]:
                    continue
                distance[row, column] = away
                near = shades[face, 0] + u * (shades[face, 1] - shades[face, 0])
                far = shades[face, 2] + u * (shades[face, 3] - shades[face, 2])
                shade = (near + v * (far - near)) * (seam if inset < 0.06 else 1.0)
                for channel in range(3):
                    image[row, column, channel] = colours[face, channel] * shade
