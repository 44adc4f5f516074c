"""Which things in a posed frame are moving, by comparing it with one from a moment before."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Intrinsics
from freeocc_ros.core.jit import compiled_in_place
from freeocc_ros.core.poses import Pose
from freeocc_ros.core.reprojection import lifted, moved, projected
from freeocc_ros.slam.alignment.depth_frame import DepthFrame
from freeocc_ros.slam.alignment.thumbnail import Thumbnail, depth_noise, span
from freeocc_ros.slam.dynamics.segments import foreground
from freeocc_ros.slam.graph.pose_graph import PoseGraph, RelativePose
from freeocc_ros.slam.rigid import inverse

_MOMENT_S = 0.29
_LONGEST_S = 1.5
_HISTORY = 30  # frames
_STRIDE_M = 0.6  # how far a thing may recede in a moment
_STARTS, _GOES_ON = 0.2, 0.08  # the share of a thing that must have changed
_MOSTLY = 0.7
_FEWEST = 12  # pixels
_SAME_GREY, _OTHER_GREY = 8.0, 20.0

_STILL, _MOVING, _ATTACHED = range(3)
"""An attached thing has been seen to travel with the camera, and is not taken for still when the camera stops."""

# What is counted for each segment.
_SIZE, _JUDGED, _CHANGED, _RECEDED, _FIXED, _WITH_CAMERA, _WITH_WORLD, _WAS_MOVING, _WAS_ATTACHED = range(9)


@dataclass(frozen=True)
class _Earlier:
    stamp: float
    relative: RelativePose
    small: Thumbnail
    states: Array  # (H, W) uint8


class MotionDetector:
    def __init__(self, graph: PoseGraph) -> None:
        self._graph = graph
        self._history: deque[_Earlier] = deque(maxlen=_HISTORY)

    def mark(self, view: DepthFrame, relative: RelativePose) -> None:
        small, pose = view.thumbnail, self._graph.pose_of(relative)
        states = np.zeros(small.depth.shape, np.uint8)
        if earlier := self._earlier(view, relative):
            labels = foreground(small, pose[2, :3])
            if labels.any():
                states = _states(small, labels, earlier, inverse(self._graph.pose_of(earlier.relative)) @ pose)[labels]
            states[_still_attached(small, earlier)] = _ATTACHED
            view.mark_moving(states != _STILL)
        self._history.append(_Earlier(view.frame.stamp, relative, small, states))

    def _earlier(self, view: DepthFrame, relative: RelativePose) -> _Earlier | None:
        history, stamp, fragments = self._history, view.frame.stamp, self._graph.fragments
        if history:
            last = history[-1]
            comparable = last.small.camera == view.thumbnail.camera and 0.0 <= stamp - last.stamp < _LONGEST_S
            if not comparable or fragments[last.relative.node] != fragments[relative.node]:
                history.clear()
        while len(history) > 1 and stamp - history[1].stamp >= _MOMENT_S:
            history.popleft()
        return history[0] if history else None


def _still_attached(small: Thumbnail, earlier: _Earlier) -> Array:
    """Pixel by pixel, which holds where a thing passes too close to a wall to be told from it."""
    attached = earlier.states == _ATTACHED
    kept = attached & (np.abs(small.depth - earlier.small.depth) < 0.01 + 0.03 * small.depth)
    return np.asarray(kept & (kept.sum() > _MOSTLY * attached.sum()))


def _states(small: Thumbnail, labels: Array, earlier: _Earlier, earlier_from_now: Pose) -> Array:
    """Of each label."""
    counts, then, lens = np.zeros((labels.max() + 1, 9)), earlier.small, small.camera.intrinsics
    grey = then.grey * np.float32((small.grey.mean() + 1.0) / (then.grey.mean() + 1.0))
    _count_changes(small.depth, small.grey, labels, then.depth, grey, earlier.states, lens, earlier_from_now, counts)
    _count_receded(small.depth, labels, then.depth, lens, inverse(earlier_from_now), counts)
    size, judged, changed, receded, fixed, with_camera, with_world, was_moving, was_attached = counts.T
    if changed[0] + receded[0] > _STARTS * max(
        judged[0], 0.1 * labels.size
    ):  # walls don't move: the pose is what is wrong
        return np.zeros(len(counts), np.uint8)
    needed = np.where(was_moving > 0.3 * size, _GOES_ON, _STARTS) * np.maximum(judged, 0.5 * size)
    carried = with_camera > np.maximum(3.0 * with_world, np.maximum(0.1 * size, _FEWEST))
    attached = (fixed > _MOSTLY * size) & (size < 0.5 * labels.size)
    attached &= carried | ((was_attached > 0.5 * size) & (with_camera >= with_world))
    # What a removed thing uncovers also lies behind where a surface has gone, but seldom all of it.
    moving = (changed > np.maximum(needed, _FEWEST)) | (changed + receded > np.maximum(0.5 * size, _FEWEST))
    states = np.where(attached, _ATTACHED, np.where(moving, _MOVING, _STILL))
    states[0] = _STILL
    return states.astype(np.uint8)


@compiled_in_place
def _count_changes(
    depth: Array,
    grey: Array,
    labels: Array,
    depth_then: Array,
    grey_then: Array,
    states: Array,
    lens: Intrinsics,
    motion: Pose,
    counts: Array,
) -> None:
    """Each pixel is compared with where it was if it stands still, and with the same pixel, as if it rode along."""
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            z, count = depth[row, column], counts[labels[row, column]]
            if z <= 0.0:
                continue
            fixed = abs(depth_then[row, column] - z) < depth_noise(z)
            count[_SIZE] += 1
            count[_FIXED] += fixed
            count[_WAS_ATTACHED] += fixed and states[row, column] == _ATTACHED
            u, v, expected = projected(lens, moved(motion, lifted(lens, column, row, z), 1.0))
            if expected < 0.05 or not (0.0 <= u < depth.shape[1] - 1 and 0.0 <= v < depth.shape[0] - 1):
                # It would have come from outside the view, yet it was there already.
                leapt = expected < 0.05 or abs(u - column) + abs(v - row) > 3.0
                count[_WITH_CAMERA] += fixed and leapt and states[row, column] != _STILL
                continue
            i, j = int(u + 0.5), int(v + 0.5)
            near, far = span(depth_then, u, v)
            if far == 0.0 or depth_then[j, i] == 0.0:
                continue
            intrudes, hidden = expected < near - depth_noise(z), expected > far + depth_noise(z)
            dark, bright = span(grey_then, u, v)
            unlike = max(dark - grey[row, column], grey[row, column] - bright)
            was_moving = states[j, i] != _STILL
            count[_JUDGED] += not hidden
            count[_WAS_MOVING] += was_moving and not hidden
            count[_CHANGED] += intrudes or (was_moving and not hidden and unlike > _SAME_GREY)
            same_pixel = abs(grey[row, column] - grey_then[row, column])
            if fixed and same_pixel < _SAME_GREY:
                count[_WITH_CAMERA] += intrudes or hidden or unlike > _SAME_GREY
            elif not fixed or same_pixel > _OTHER_GREY:
                count[_WITH_WORLD] += not (intrudes or hidden or unlike > 0.0)


@compiled_in_place
def _count_receded(
    depth: Array, labels: Array, depth_then: Array, lens: Intrinsics, motion: Pose, counts: Array
) -> None:
    """A thing that walks away stands in no empty space, but a little behind where a surface has gone."""
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            u, v, z = projected(lens, moved(motion, lifted(lens, column, row, depth_then[row, column]), 1.0))
            if depth_then[row, column] > 0.0 and z > 0.05 and depth_noise(z) < span(depth, u, v)[0] - z < _STRIDE_M:
                counts[labels[int(v + 0.5), int(u + 0.5)], _RECEDED] += 1
