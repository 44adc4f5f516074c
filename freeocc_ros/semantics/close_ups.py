"""Small things that stand out from their wall or desk by colour or depth, each with the view that shows it best."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.frames import Keyframe
from freeocc_ros.core.poses import transform

_SAMPLES = 3000
_SIDES = (5, 7, 11, 17)  # of a thing, in samples
_DEPTH_WEIGHT = 150.0  # a step of a tenth of the depth counts as 15 of CIELAB
_PLAIN = 4.0  # the deviation that even a plain surround is taken to have
_LEAST_CONTRAST = 1.2
_MOST_IN_A_VIEW = 6
_CONTEXT = 1.9  # a close-up's side, over its thing's
_SMALLEST_M = 0.07
_GAP = 1.08  # what lies this much deeper than its surroundings is a gap between things
_MUCH_BETTER = 1.6  # for a thing to be encoded again
_REMEMBERED = 4096


@dataclass(frozen=True, eq=False)
class CloseUp:
    view: Keyframe  # cut down to the thing and its surroundings
    centre: Array  # (3,) in the view's fragment
    size: float  # m
    merit: float


class CloseUps:
    """A thing waits until the encoder has time, and meanwhile trades its view for any better one."""

    def __init__(self) -> None:
        self._things = np.zeros((0, 6))  # x, y, z, size, fragment and merit, of those encoded or waiting
        self._waiting: list[CloseUp | None] = []  # for each of them

    def __len__(self) -> int:
        return sum(waiting is not None for waiting in self._waiting)

    def offer(self, found: list[CloseUp]) -> None:
        for new in found:
            row = (*new.centre, new.size, new.view.viewpoint.fragment, new.merit)
            sizes, gaps = self._things[:, 3], np.linalg.norm(self._things[:, :3] - new.centre, axis=1)
            alike = (np.abs(np.log(sizes / new.size)) < 1.0) & (self._things[:, 4] == row[4])
            same = np.flatnonzero(alike & (gaps < 0.05 + 0.6 * np.maximum(sizes, new.size)))
            if not len(same):
                self._things = np.vstack([self._things, row])[-_REMEMBERED:]
                self._waiting = [*self._waiting, new][-_REMEMBERED:]
            elif all(new.merit > self._things[i, 5] * (1 if self._waiting[i] else _MUCH_BETTER) for i in same):
                self._things[same[0]], self._waiting[same[0]] = row, new

    def take(self) -> Keyframe | None:
        """The one that has waited longest, whose thing is least likely to be seen better yet."""
        for index, waiting in enumerate(self._waiting):
            if waiting:
                self._waiting[index] = None
                return waiting.view
        return None


def find_close_ups(keyframe: Keyframe, depth: Array) -> list[CloseUp]:
    """`depth` is 0 wherever nothing can be tagged."""
    step = max(1, round(math.sqrt(depth.size / _SAMPLES)))
    height, width = depth.shape[0] // step, depth.shape[1] // step
    samples = np.ascontiguousarray(depth[step // 2 :: step, step // 2 :: step][:height, :width])
    small = cv2.resize(keyframe.colour[: height * step, : width * step], (width, height), interpolation=cv2.INTER_AREA)
    found: list[CloseUp] = []
    for contrast, row, column, side in _blobs(small, samples):
        own = samples[
            max(row - side // 4, 0) : row + side // 4 + 1, max(column - side // 4, 0) : column + side // 4 + 1
        ]
        if np.count_nonzero(own) < own.size / 3:
            continue
        camera, z, u, v = keyframe.camera, float(np.median(own[own > 0])), (column + 0.5) * step, (row + 0.5) * step
        around = samples[max(row - side, 0) : row + side + 1, max(column - side, 0) : column + side + 1]
        is_gap = z > _GAP * np.median(around[around > 0])
        if (size := side * step * z / camera.fx) >= _SMALLEST_M and not is_gap:
            point = np.array([(u - camera.cx) / camera.fx * z, (v - camera.cy) / camera.fy * z, z])
            view = _cut(keyframe, depth, u, v, round(_CONTEXT * side * step))
            found.append(CloseUp(view, transform(keyframe.viewpoint.pose, point), size, math.sqrt(contrast) / z))
    return found


def _blobs(colour: Array, depth: Array) -> list[tuple[float, int, int, int]]:
    """Contrast, row, column and side of squares that differ from the ring around them more than it does from itself.

    contrast = √(variance inside + |mean inside − mean of the ring|²) / (deviation of the ring + _PLAIN)
    """
    lab = cv2.cvtColor(colour.astype(np.float32) / 255, cv2.COLOR_RGB2Lab) * np.array([0.7, 1, 1], np.float32)
    # Inverse depth is linear across a plane, so a wide median leaves only what juts out.
    inverse = np.divide(1, depth, out=np.zeros_like(depth), where=depth > 0)
    known = (depth > 0).astype(np.float32)
    around = cv2.blur(inverse, (11, 11)) / np.maximum(cv2.blur(known, (11, 11)), 1e-3)
    traits = np.dstack([lab, np.clip(_DEPTH_WEIGHT * (inverse - around) * depth, -15, 15)])
    squares, peaks = np.einsum("ijk,ijk->ij", traits, traits), []
    for side in _SIDES:
        outer = int(1.6 * side) | 1
        inside = [cv2.blur(one, (side, side)) for one in (traits, squares)]
        share = (side / outer) ** 2
        ring = [
            (cv2.blur(one, (outer, outer)) - share * own) / (1 - share)
            for one, own in zip((traits, squares), inside, strict=True)
        ]
        norms, products = (np.einsum("ijk,ijk->ij", ring[0], other[0]) for other in (ring, inside))
        contrast = np.sqrt(np.maximum(inside[1] - 2 * products + norms, 0))
        contrast /= np.sqrt(np.maximum(ring[1] - norms, 0)) + _PLAIN
        best = (contrast == cv2.dilate(contrast, np.ones((side, side), np.uint8))) & (contrast > _LEAST_CONTRAST)
        margin = side // 2
        places = np.argwhere(best[margin:-margin, margin:-margin]) + margin
        peaks += [(float(contrast[row, column]), row, column, side) for row, column in places.tolist()]
    kept: list[tuple[float, int, int, int]] = []
    for peak in sorted(peaks, reverse=True):
        if all(
            max(abs(peak[1] - row), abs(peak[2] - column)) > max(peak[3], side) / 2 for _, row, column, side in kept
        ):
            kept.append(peak)
            if len(kept) == _MOST_IN_A_VIEW:
                break
    return kept


def _cut(keyframe: Keyframe, depth: Array, u: float, v: float, side: int) -> Keyframe:
    whole, side = keyframe.camera, min(side, *depth.shape)
    left, top = np.clip(np.array([u, v]) - side / 2, 0, (whole.width - side, whole.height - side)).astype(int).tolist()
    part = np.s_[top : top + side, left : left + side]
    camera = Camera(side, side, whole.fx, whole.fy, whole.cx - left, whole.cy - top)
    return replace(
        keyframe, camera=camera, colour=keyframe.colour[part].copy(), depth=depth[part].copy(), depth_variance=None
    )
