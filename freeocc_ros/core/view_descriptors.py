"""Which views overlap, going by their (N, 4, 4) poses alone."""

import numpy as np

from freeocc_ros.core.arrays import Array

_GAZE_M = 1.5  # how far ahead a view's subject is taken to be


def view_descriptors(poses: Array) -> Array:
    """(N, 6) coordinates in metres, in which poses that see the same things lie close together."""
    position = poses[..., :3, 3]
    return np.concatenate([0.5 * position, position + _GAZE_M * poses[..., :3, 2]], axis=-1)


def most_varied(poses: Array, count: int) -> Array:
    """The sorted indices of at most `count` poses, each as unlike the others as can be."""
    if len(poses) <= count:
        return np.arange(len(poses))
    points = view_descriptors(poses)
    distances = np.full(len(poses), np.inf)
    for _ in range(count):
        chosen = distances.argmax()
        distances = np.minimum(distances, ((points - points[chosen]) ** 2).sum(axis=1))
        distances[chosen] = -1.0
    return np.flatnonzero(distances < 0.0)


def most_redundant(poses: Array) -> int:
    """The earlier of the two that are most alike."""
    points = view_descriptors(poses)
    squares = np.square(points).sum(axis=1)
    distances = squares[:, None] + squares - 2.0 * points @ points.T
    distances[np.tril_indices(len(points))] = np.inf
    return int(distances.min(axis=1).argmin())
