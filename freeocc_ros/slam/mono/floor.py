"""Finds the floor among sparse points. It tells which way is up, and with the camera's height, how long a metre is."""

import math
from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.arrays import Array

_TRIALS = 400
_FEWEST_POINTS = 25
_THICKNESS = 0.03  # this and the breadth are shares of the camera's height above the plane
_NARROWEST = 0.1
_MOST_BELOW = 0.05  # of the points on it


@dataclass(frozen=True)
class Plane:
    normal: Array  # towards the camera
    distance: float
    lowest: bool  # next to nothing lies beneath it, as there would be beside a table


def floor_below(points: Array, up: Array, cone: float) -> Plane | None:
    """The lowest broad plane under a camera that faces up within the cone. All is in the camera's axes."""
    candidates = points[points @ up < 0.0]
    if len(candidates) < _FEWEST_POINTS:
        return None
    a, b, c = candidates[np.random.default_rng(0).integers(len(candidates), size=(3, _TRIALS))]
    normals = np.cross(b - a, c - a)
    normals *= (np.sign(normals @ up) / np.maximum(np.linalg.norm(normals, axis=1), 1e-12))[:, None]
    distances = -(normals * a).sum(axis=1)
    level = (normals @ up > math.cos(cone)) & (distances > 0.05 * np.linalg.norm(a, axis=1))
    if not level.any():
        return None
    heights = normals[level] @ points.T / distances[level, None] + 1.0
    on, below = (np.abs(heights) < _THICKNESS).sum(axis=1), (heights < -3 * _THICKNESS).sum(axis=1)
    height = heights[np.argmax(np.where(on >= _FEWEST_POINTS, on - 2 * below, -np.inf))]
    for _ in range(3):
        flat = points[np.abs(height) < _THICKNESS]
        if len(flat) < _FEWEST_POINTS:
            return None
        spreads, axes = np.linalg.eigh(np.cov(flat.T))
        normal = axes[:, 0] * np.sign(axes[:, 0] @ up)
        distance = -float(flat.mean(axis=0) @ normal)
        height = points @ normal / max(distance, 1e-9) + 1.0
    # A slice through walls is as full as the next one up. A floor is not.
    sliced = np.count_nonzero(np.abs(height - 3 * _THICKNESS) < _THICKNESS) > 0.3 * len(flat)
    if sliced or spreads[1] < (_NARROWEST * distance) ** 2 or normal @ up < math.cos(cone):
        return None
    return Plane(normal, distance, int((height < -3 * _THICKNESS).sum()) <= _MOST_BELOW * len(flat))
