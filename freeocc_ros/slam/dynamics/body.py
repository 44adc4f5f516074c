"""Finds the robot's own body: what stays fixed in the view while the robot moves.

The floor and a corridor's walls keep their depth too. But if a deck stood still in the world, it would stand in space
that the camera sees through from a step further on, or saw through from a step before.
"""

import math
from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera, Intrinsics
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.jit import compiled_in_place
from freeocc_ros.core.poses import Pose, separation, transform
from freeocc_ros.core.reprojection import lifted, moved, projected
from freeocc_ros.slam.alignment.thumbnail import depth_noise, span
from freeocc_ros.slam.dynamics.segments import surfaces
from freeocc_ros.slam.graph.pose_graph import PoseGraph, RelativePose
from freeocc_ros.slam.rigid import exceeds, inverse

_PIXELS = 4800
_STEP = (0.05, math.radians(4.0))
_BASELINE_STEPS = 3
_FIXED_STEPS = 5
_PATH_SPACING = (0.02, math.radians(1.5))
_PATH_POSES = 512
_NEAREST_M, _REACH_M = (
    0.75,
    1.5,
)  # a body begins and ends within these distances of the camera, along the floor
_FLOOR_M = 0.04
_CONTRADICTIONS, _FEWEST = 3, 12  # so many times, in so many pixels
_CHANGED_SHARE, _OTHER_GREY = 0.1, 10  # with less of the view changed, the wheels may be slipping
_GONE_FRAMES = 3
_THICKNESS_M = 0.015
_CORNERS = _THICKNESS_M * (2.0 * np.indices((2, 2, 2)).reshape(3, -1).T - 1.0)
_AROUND = np.ones((3, 3), np.uint8)


def tolerance(depth: Array) -> Array:
    """By how much two readings of a thing that is fixed to the camera may differ."""
    return 0.012 + 0.012 * depth * depth


@dataclass(frozen=True)
class _Step:
    relative: RelativePose
    depth: Array
    grey: Array
    passed: int  # poses of the path up to it


class BodyFinder:
    """For one sensor. Its images are those of `frame.depth[::stride, ::stride]`."""

    def __init__(self, graph: PoseGraph, camera: Camera) -> None:
        self.camera = camera
        self.stride = max(1, round(math.sqrt(camera.width * camera.height / _PIXELS)))
        self._graph, self._small = graph, camera.strided(self.stride)
        shape = self._small.height, self._small.width
        self.depth = np.zeros(shape, np.float32)  # of the body; 0 elsewhere
        self._level = np.zeros(shape, np.float32)  # the depth that each pixel has kept,
        self._since, self._fixed, self._contradicted = np.zeros((3, *shape), np.int32)  # from which pose, and so on
        self._seen_through = np.zeros(shape, np.uint8)
        self._steps: deque[_Step] = deque(maxlen=_BASELINE_STEPS)
        self._path: deque[RelativePose] = deque(maxlen=_PATH_POSES)
        self._passed = 0
        self._fused: list[tuple[Array, list[RelativePose]]] = []

    def observe(self, frame: Frame, relative: RelativePose) -> None:
        """Take a posed frame in which nothing is masked."""
        assert frame.depth is not None
        graph, sample = self._graph, np.s_[:: self.stride, :: self.stride]
        depth, pose = np.ascontiguousarray(frame.depth[sample]), graph.pose_of(relative)
        if self.depth.any():
            self._forget_what_left(depth)
        if self._path and graph.fragments[self._path[-1].node] != graph.fragments[relative.node]:
            self._path.clear()
            self._steps.clear()
        if self._path and not exceeds(separation(graph.pose_of(self._path[-1]), pose), _PATH_SPACING):
            return
        self._path.append(relative)
        self._passed += 1
        if not self._steps or exceeds(separation(graph.pose_of(self._steps[-1].relative), pose), _STEP):
            grey = frame.colour[sample][..., 1].astype(np.int16) if frame.colour.size else np.zeros(1, np.int16)
            self._step(_Step(relative, depth, grey, self._passed), pose)

    def take_fused(self, pose: Pose) -> Array | None:
        """(N, 3), seen from `pose`: where the parts that were found since the last call had been until then."""
        fused, self._fused = self._fused, []
        clouds = [transform(inverse(pose) @ self._graph.pose_of(at), points) for points, path in fused for at in path]
        return (_thinned(np.concatenate(clouds))[:, None] + _CORNERS).reshape(-1, 3) if clouds else None

    def _forget_what_left(self, depth: Array) -> None:
        beyond = depth > self.depth + tolerance(self.depth)
        self._seen_through = np.where(depth > 0, (self._seen_through + 1) * beyond, self._seen_through)
        self.depth[self._seen_through >= _GONE_FRAMES] = 0.0

    def _step(self, now: _Step, pose: Pose) -> None:
        read, then = now.depth > 0, self._steps[0] if self._steps else now
        self._steps.append(now)
        kept = read & (np.abs(now.depth - self._level) < tolerance(self._level))
        new = read & ~kept
        self._level[new], self._since[new] = now.depth[new], self._steps[-2].passed if then is not now else 0
        self._fixed[new] = self._contradicted[new] = 0
        changed = (np.abs(now.depth - then.depth) > 3.0 * tolerance(now.depth)) & read & (then.depth > 0)
        if now.grey.shape == then.grey.shape:
            changed |= np.abs(now.grey - then.grey) > _OTHER_GREY
        if changed.mean() < _CHANGED_SHARE:
            return
        self._fixed += kept
        motion, lens = inverse(self._graph.pose_of(then.relative)) @ pose, self._small.intrinsics
        suspects = self._level * (kept & (self._fixed >= len(self._steps) - 1))
        count_contradictions(suspects, then.depth, lens, motion, self._contradicted)
        count_contradictions(suspects, now.depth, lens, inverse(motion), self._contradicted)
        if np.count_nonzero(self._contradicted >= _CONTRADICTIONS) >= _FEWEST:
            self._adopt(now.depth, pose[2, :3])

    def _adopt(self, depth: Array, up: Array) -> None:
        points = self._small.unproject(self._level)
        heights = points @ up.astype(np.float32)
        distances = np.sqrt(np.maximum(np.square(points).sum(axis=2) - heights**2, 0.0))
        floor = np.quantile(heights[depth > 0], 0.05) + _FLOOR_M
        labels = surfaces(self._level * ((self._fixed >= _FIXED_STEPS) & (heights > floor)))
        votes = np.bincount(labels[self._contradicted >= _CONTRADICTIONS], minlength=1)
        for label in np.flatnonzero(votes[1:] >= _FEWEST) + 1:
            part = labels == label
            new = part & (np.abs(self.depth - self._level) > tolerance(self._level))
            if new.any() and distances[part].min() < _NEAREST_M and distances[part].max() < _REACH_M:
                if (unmasked := new & (cv2.dilate(self.depth, _AROUND) == 0)).any():
                    count = self._passed - int(np.median(self._since[unmasked])) + 1
                    self._fused.append((_thinned(points[new]), list(self._path)[-count:]))
                self.depth[new], self._seen_through[new] = self._level[new], 0


def _thinned(points: Array) -> Array:
    return np.asarray(np.unique(np.rint(points / _THICKNESS_M).astype(np.int32), axis=0) * _THICKNESS_M, np.float32)


@compiled_in_place
def count_contradictions(depth: Array, other: Array, lens: Intrinsics, other_from_own: Pose, counts: Array) -> None:
    """Where the other view sees through a point."""
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            if 0.0 < depth[row, column] < 2.0 * _REACH_M:
                u, v, z = projected(lens, moved(other_from_own, lifted(lens, column, row, depth[row, column]), 1.0))
                counts[row, column] += z > 0.05 and span(other, u, v)[0] > z + depth_noise(z)
