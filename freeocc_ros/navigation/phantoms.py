"""Obstacles that are not there: the floor's noise, and false readings in mid-air."""

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config.robot import RobotConfig
from freeocc_ros.core.updates import MOVING
from freeocc_ros.navigation.columns import BLOCKED, DROP, FLOOR, SEEN, SKIN_M, TILE
from freeocc_ros.navigation.trail import Window, body_reach
from freeocc_ros.occupancy.grid import State, VoxelGrid

_CONFIRMED = 0.85
"""A surface that one view made has a probability of 0.73, and 0.88 once a second agrees."""

_ROUGH_CELLS = 6
_ROUGH_WINDOW = (13, 13)
_ROUGH_M = 0.065
"""Among this many unconfirmed bumps, and twice as many as confirmed ones, the floor's noise reaches this high."""

_REACH_M = 1.2
"""A cluster is followed this far from the cells in question."""
_FREE_AROUND = 0.7
_AROUND = np.ones((3, 3, 3), bool)


def judge(grid: VoxelGrid, robot: RobotConfig, window: Window, floor: Array, bumps: Array, places: Array) -> None:
    """Add the real bumps to a window's evidence, and take out the phantoms that lie on the trail's (N, 2) places."""
    evidence, corner, reach = window.evidence, window.corner, body_reach(robot, grid.voxel)
    low = _real_bumps(grid, bumps, corner, evidence)
    doubted = window.has(BLOCKED) & window.near(places, reach)
    count, groups = cv2.connectedComponents(cv2.dilate(doubted.view(np.uint8), np.ones((5, 5), np.uint8)))
    pixels, groups = np.argwhere(doubted)[:, ::-1], groups[doubted]
    for group in range(1, count):
        own = pixels[groups == group]
        level = float(np.median(floor[own[:, 1] // TILE, own[:, 0] // TILE]))
        false = _afloat(grid, robot, own + corner, level) - corner
        x, y = false[((false >= 0) & (false < evidence.shape[::-1])).all(axis=1)].T
        evidence[y, x] = evidence[y, x] & (FLOOR | SEEN | DROP) | (low[y, x] | (evidence[y, x] & DROP > 0)) * BLOCKED


def _real_bumps(grid: VoxelGrid, bumps: Array, corner: Array, evidence: Array) -> Array:
    """Add the bumps of `read_evidence` to it, and return the mask of the columns that they block."""
    voxels = bumps[:, :3].astype(int)
    x, y = (voxels[:, :2] - corner).T
    states, probability = grid.read(grid.centres(voxels))
    confirmed, bare = probability >= _CONFIRMED, evidence[y, x] & FLOOR == 0
    counts = np.zeros((*evidence.shape, 2), np.float32)
    counts[y, x, confirmed.astype(int)] = states == State.OCCUPIED
    weak, strong = cv2.boxFilter(counts, -1, _ROUGH_WINDOW, normalize=False)[y, x].T
    real = confirmed & (bare | (bumps[:, 3] > _ROUGH_M) | (weak < np.maximum(2 * strong, _ROUGH_CELLS)))
    marks, square = np.zeros(evidence.shape, np.uint8), np.ones((3, 3), np.uint8)
    marks[y[real], x[real]] = 1
    for _ in range(2):  # on a clean floor, a real thing's fringe is real too
        marks[y, x] |= cv2.dilate(marks, square)[y, x] & (weak < strong)
    blocked = cv2.morphologyEx(marks, cv2.MORPH_CLOSE, square, borderValue=(0,)) > 0
    evidence[y[bare], x[bare]] &= ~np.uint8(SEEN)
    evidence[blocked] |= BLOCKED
    return blocked


def _afloat(grid: VoxelGrid, robot: RobotConfig, cells: Array, floor: float) -> Array:
    """The (M, 2) columns that hold only clusters which are mostly unconfirmed, and held up by nothing.

    Only the clusters that reach into (N, 2) neighbouring columns are doubted.
    """
    from scipy import ndimage

    reach = np.ceil(_REACH_M / grid.voxel)
    low = np.array([*(cells.min(axis=0) - reach), (floor - SKIN_M) // grid.voxel], int)
    high = np.array([*(cells.max(axis=0) + reach + 1), (floor + robot.height + _REACH_M / 2) // grid.voxel], int)
    states, heights = grid.read_box(low, high)
    voxels = grid.occupied_between(low, high)
    voxels = voxels[((voxels["cell"] >= low) & (voxels["cell"] < high)).all(axis=1)]
    probability = np.zeros(states.shape, np.float32)
    probability[tuple((voxels["cell"] - low).T)] = np.where(voxels["patch"] == MOVING, 1.0, voxels["probability"])

    # A false reading may touch furniture, so only confirmed surface holds anything up.
    rooted = np.pad(np.zeros(np.array(states.shape) - 2, bool), 1, constant_values=True) | (
        heights < floor + 2 * SKIN_M
    )
    firm = ndimage.label(probability >= _CONFIRMED, _AROUND)[0]
    firm = ndimage.maximum_filter(np.isin(firm, np.setdiff1d(firm[rooted], 0), kind="table"), 3) & (probability > 0)
    clusters, count = ndimage.label((probability > 0) & ~firm, _AROUND)
    blockers = np.where(firm, count + 1, clusters) * ((heights > floor + SKIN_M) & (heights <= floor + robot.height))
    false, boxes = np.arange(count + 2) == 0, ndimage.find_objects(clusters)
    for label in np.setdiff1d(blockers[tuple((cells - low[:2]).T)], (0, count + 1)):
        box = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in boxes[label - 1])
        own = clusters[box] == label
        false[label] = (
            probability[box][own].mean() < _CONFIRMED
            and not rooted[box][own].any()
            and (states[box][ndimage.binary_dilation(own, _AROUND) & ~own] == State.FREE).mean() > _FREE_AROUND
        )
    return np.asarray(np.argwhere(false[blockers].all(axis=2) & blockers.any(axis=2)) + low[:2])
