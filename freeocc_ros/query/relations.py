"""Near, on, in, under, above and between, in a z-up map."""

import numpy as np
from numpy.typing import ArrayLike

from freeocc_ros.core.arrays import Array
from freeocc_ros.query.instances import Instance

_NEAR_M = 1.0
_CONTACT_M = 0.1
_BESIDE_M = 0.3  # how far to the side of a thing something may be and still be above or under it
_HEADROOM_M = 2.0


def holds(relation: str, thing: Instance, landmark: Instance) -> bool:
    """Judged from the thing's box to the landmark's own points, since a floor's or a wall's box says little."""
    low, high = thing.box
    if (_gaps(low, high, *landmark.box) > _HEADROOM_M).any():
        return False
    points = landmark.voxels["point"][~np.isin(landmark.voxels["patch"], thing.patches)]
    if 2 * len(points) < len(landmark.voxels):  # they are one and the same
        return False
    gaps, heights = _gaps(low, high, points, points), points[:, 2]
    aside, distances = np.hypot(gaps[:, 0], gaps[:, 1]), np.linalg.norm(gaps, axis=1)
    middle, contact = (low[2] + high[2]) / 2, _CONTACT_M + thing.voxel
    if relation == "near":
        return bool(distances.min() <= _NEAR_M)
    if relation == "in":
        return bool((_gaps(thing.position, thing.position, *landmark.box) <= thing.voxel).all())
    if relation == "on":  # it rests on the landmark, or hangs on it, and does not stand beside it on something lower
        below = (distances <= contact) & (heights < middle)
        return bool(below.any() and landmark.box[0, 2] < low[2] + contact)
    column = heights[aside <= (_BESIDE_M if relation == "above" else thing.voxel)]
    if relation == "above":
        return len(column) > 0 and bool(np.quantile(column, 0.9) < middle)
    return len(column) > 0 and bool(np.quantile(column, 0.9) > max(middle, high[2] - contact))


def between(thing: Instance, one: Instance, other: Instance) -> bool:
    """Seen from above, it lies near the line from the one to the other."""
    start, end, place = (complex(*instance.position[:2]) for instance in (one, other, thing))
    along = (place - start) / ((end - start) or 1e-9)
    return 0.05 < along.real < 0.95 and abs(along.imag) < 0.35


def gap(thing: Instance, landmark: Instance) -> float:
    """From the thing's centre to the nearest of the landmark, in metres."""
    return float(np.linalg.norm(landmark.voxels["point"] - thing.position, axis=1).min())


def _gaps(low: ArrayLike, high: ArrayLike, other_low: Array, other_high: Array) -> Array:
    """Between boxes, along each axis."""
    return np.asarray(np.maximum(np.maximum(np.subtract(low, other_high), np.subtract(other_low, high)), 0))
