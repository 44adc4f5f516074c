"""DROID's keyframes as nodes of the graph, kept in step with it across dropped keyframes and full buffers."""

import math
from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import Pose
from freeocc_ros.slam.droid.session import WARMUP, Session
from freeocc_ros.slam.graph.pose_graph import PoseGraph, RelativePose, stretched
from freeocc_ros.slam.gravity import first_pose, measure_up
from freeocc_ros.slam.mono.views import FIRST_GUESS_M
from freeocc_ros.slam.rigid import information, inverse, tidied

OVERLAP = WARMUP + 4
"""So many keyframes end one session and begin the next, which ties the two together."""

_STEP_INFORMATION = information((0.005, 0.003))


@dataclass(eq=False)
class DroidKeyframe:
    stamp: float
    odometry_pose: Pose | None
    frame: Frame | None  # only the newest keep theirs
    node: int | None = None  # once it has a pose
    coarse: Array | None = None  # inverse depths, in the graph's unit before any rescaling
    fused: Array | None = None  # the same, when it was last handed over


class Track:
    def __init__(self, graph: PoseGraph, start: Callable[[], Session], with_depth: bool) -> None:
        self.session = start()
        self.keys: list[DroidKeyframe] = []  # one for each of the session's slots
        self._graph = graph
        self._start = start
        self._with_depth = with_depth
        self._ticks: list[int] = []
        self._unit = 1.0  # the session's unit, in the graph's before any rescaling
        self._followers: dict[int, list[int]] = {}  # the nodes of dropped keyframes, by the node that they move with

    @property
    def scale(self) -> float:
        """The session's unit, in the graph's."""
        return self._unit * self._graph.growth

    @property
    def nodes(self) -> list[int]:
        return [key.node for key in self.keys if key.node is not None]

    def add(self, frame: Frame, key: DroidKeyframe | None = None) -> bool:
        """Returns whether the frame became a keyframe. `key` is the one that it was in the last session."""
        tick = self.session.track(frame)
        if tick is None:
            return False
        by_tick = dict(zip(self._ticks, self.keys, strict=True))
        by_tick[tick] = key or DroidKeyframe(frame.stamp, frame.odometry_pose, frame)
        self._ticks = self.session.ticks()
        self.keys = [by_tick.pop(tick) for tick in self._ticks]
        for tick, dropped in by_tick.items():
            slot = bisect(self._ticks, tick) - 1
            self._let_follow(dropped, self.keys[slot])
            # It had not settled when it was last seen, so it is posed afresh between its neighbours.
            if (
                key is None
                and dropped.node is not None
                and dropped.frame
                and (relative := self.locate(dropped.frame, slot))
            ):
                self._graph.poses[dropped.node] = self._graph.pose_of(relative)
        for old in self.keys[:-OVERLAP]:
            old.frame = None
        return True

    def locate(self, frame: Frame, after: int) -> RelativePose | None:
        """Of a frame that is no keyframe, on the keyframe in the slot before it."""
        offset = stretched(inverse(self.session.poses()[after]) @ self.session.locate(frame, after), self.scale)
        return RelativePose(self.nodes[after], offset) if np.isfinite(offset).all() else None

    def follow(self, new_unit: bool = False) -> bool:
        """Move the nodes to where DROID has them now. Returns False, and moves nothing, if it has diverged."""
        poses, coarse = self.session.poses(), self.session.coarse_inverse_depths()
        if not (np.isfinite(poses).all() and np.isfinite(coarse).all()):
            return False
        if not self._with_depth and (new_unit or not self.nodes):
            # Depths that were known before tell the unit.
            ratios = [
                np.median(now / k.coarse) for k, now in zip(self.keys, coarse, strict=True) if k.coarse is not None
            ]
            self._unit = float(np.median(ratios) if ratios else FIRST_GUESS_M * np.median(coarse))
        graph, first = self._graph, self.keys[0]
        if first.node is None:
            first.node = graph.add_root(_starting_pose(cast(Frame, first.frame)))
        poses = tidied(graph.poses[first.node]) @ stretched(inverse(poses[0]) @ poses, self.scale)
        previous = first.node
        for key, pose, now in zip(self.keys, poses, coarse / self._unit, strict=True):
            if key.node is None:
                key.node = graph.add(RelativePose(previous, inverse(graph.poses[previous]) @ pose), _STEP_INFORMATION)
            if followers := self._followers.get(key.node):
                graph.move(np.array(followers), pose @ inverse(graph.poses[key.node]))
            graph.poses[key.node], key.coarse, previous = pose, now.copy(), key.node
        graph.revision += 1
        return True

    def start_over(self) -> None:
        """Begin a session with the newest keyframes. The earlier ones stay where they are."""
        posed = [key for key in self.keys if key.node is not None and key.frame]
        del self.session  # or the GPU would have to hold both
        self.session, self.keys, self._ticks = self._start(), [], []
        for key in posed:
            if key.frame and not self.add(key.frame, key):
                self._let_follow(key, self.keys[-1])

    def _let_follow(self, dropped: DroidKeyframe, leader: DroidKeyframe) -> None:
        if dropped.node is not None and leader.node is not None:
            self._followers.setdefault(leader.node, []).extend([dropped.node, *self._followers.pop(dropped.node, [])])


def _starting_pose(frame: Frame) -> Pose:
    if frame.odometry_pose is not None:
        return frame.odometry_pose
    return first_pose(measure_up(frame, np.zeros((0, 6)), None, math.inf).direction)
