"""The monocular back end: each frame is fitted to corners of nearby key views, which are adjusted as they come."""

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import Pose, separation
from freeocc_ros.slam.graph import MAIN, Edge, Graph, Placement
from freeocc_ros.slam.levelling import first_pose, measure_up
from freeocc_ros.slam.mono import recall
from freeocc_ros.slam.mono.fitting import FEWEST_MATCHES, Fit, fit_pose, flow, refine, two_view_guesses
from freeocc_ros.slam.mono.gauge import Gauge
from freeocc_ros.slam.mono.landmarks import EMPTY, NO_MATCHES, SLOTS, Landmarks, Matches
from freeocc_ros.slam.mono.triangulator import FIRST_GUESS_M
from freeocc_ros.slam.mono.views import SMALLEST_SIDE_PX, View
from freeocc_ros.slam.motion import NO_PRIOR, MotionModel, Prediction
from freeocc_ros.slam.places import Places
from freeocc_ros.slam.rigid import information, inverse

SEARCH_S = 1.0  # how long a lost camera looks for a known view before it starts a fragment
_SPACING = (0.07, math.radians(10.0))  # between key views; the distance is a share of the typical depth
_NEIGHBOURS = 6
_WINDOW = 8
_THINNED = 0.5  # a key view is due when this share of the last one's matches is left
_SURE_MATCHES = 40


@dataclass(frozen=True)
class _Fix:
    view: View
    stamp: float
    placement: Placement
    matches: Matches


class MonoTracker:
    drifts = True
    loops = 0

    def __init__(self, graph: Graph, places: Places, first_fragment: int, first: Frame, camera_height: float) -> None:
        """A `first_fragment` other than the main one says that there is a map already, whose scale then holds."""
        self._graph = graph
        self._places = places
        self._next_fragment = first_fragment
        self._motion = MotionModel()
        self._marks = Landmarks(graph, View(first).camera)
        self._typical = 1.0 / FIRST_GUESS_M  # the median inverse depth, of late
        self._last: _Fix | None = None
        self._lost = False
        self._plenty = 0  # the most matches since the last key view
        self._odometry: deque[Edge] = deque(maxlen=SLOTS)
        self._odometry_start: tuple[int, Pose] | None = None  # the last key view's node and odometry
        self._gauge: Gauge | None = None
        if first_fragment == MAIN and first.odometry_pose is None:
            graph.scaled = False
            self._gauge = Gauge(graph, camera_height, gravity=first.imu is not None)

    def locate(self, frame: Frame) -> Placement | None:
        view, prediction = View(frame), self._motion.predict(frame)
        if min(view.grey.shape) < SMALLEST_SIDE_PX:
            return None
        if view.camera != self._marks.camera:
            self._marks, self._lost = Landmarks(self._graph, view.camera), True
            self._last = self._last and replace(self._last, view=view, matches=NO_MATCHES)
        last = self._last
        fix = last and self._follow(frame, view, last, prediction)
        adrift = fix is None or (fix.placement.node == len(self._graph) - 1 and self._graph.fragments[-1] != MAIN)
        if adrift and not (last and fix is None and prediction.measured):
            fix = self._recognise(frame, view) or fix
        if fix is None and last and prediction.measured:
            fix = self._reckon(frame, view, last, prediction)
        if fix is None and not (last and 0.0 <= frame.stamp - last.stamp < SEARCH_S):
            fix = self._begin(frame, view)
        self._last, self._lost = fix or last, fix is None
        return fix.placement if fix else None

    def finish(self) -> None:
        if self._last:
            slots = self._nearest(self._graph.pose_of(self._last.placement), self._last.placement.node)[0]
            refine(self._marks, self._graph, slots, list(self._odometry), self._typical, steps=8)

    def _follow(self, frame: Frame, view: View, last: _Fix, prediction: Prediction) -> _Fix | None:
        marks, before = self._marks, self._graph.pose_of(last.placement)
        guess = before @ prediction.motion
        prior = guess, prediction.information
        rough = fit_pose(marks, flow(marks, last.view, last.matches, view, guess), guess, prior, steps=6)
        if len(rough.matches) < FEWEST_MATCHES or rough.share < 0.6:
            # The camera may have stopped short or turned back.
            other = fit_pose(marks, flow(marks, last.view, last.matches, view, before), before, prior, steps=8)
            rough = max(rough, other, key=lambda fit: len(fit.matches))
        self._learn_depths(rough)
        fit = self._search(view, rough.pose, last.placement.node, prior)
        if len(fit.matches) < (_SURE_MATCHES if self._lost else FEWEST_MATCHES) or fit.share < 0.4:
            return None
        self._motion.accept(frame, inverse(before) @ fit.pose)
        return self._place(frame, view, fit, last.placement.node, prior)

    def _search(self, view: View, guess: Pose, node: int, prior: tuple[Pose, Array]) -> Fit:
        marks = self._marks
        slots = self._nearest(guess, node)[0][:_NEIGHBOURS].tolist()
        newest = np.flatnonzero((marks.nodes == node) | (marks.nodes == len(self._graph) - 1)).tolist()
        own = [slot for slot in newest if self._graph.fragments[marks.nodes[slot]] == self._graph.fragments[node]]
        return fit_pose(marks, marks.search(view, guess, marks.seen_from(*slots, *own)), guess, prior)

    def _place(self, frame: Frame, view: View, fit: Fit, node: int, prior: tuple[Pose, Array]) -> _Fix:
        """Hang a frame on the nearest key view, or make it one."""
        marks, solid = self._marks, self._marks.solid(fit.matches.points)
        if solid.sum() >= FEWEST_MATCHES:
            self._typical = float(np.median(fit.inverse_depths[solid]))
        slots, gaps = self._nearest(fit.pose, node)
        marks.touch(np.union1d(slots[:_NEIGHBOURS], marks.points["host"][fit.matches.points]))
        self._plenty = max(self._plenty, len(fit.matches))
        due = gaps[0] > 1.0 or len(fit.matches) < _THINNED * self._plenty
        if due and solid.sum() < FEWEST_MATCHES and frame.odometry_pose is None:
            others = [
                fit_pose(marks, fit.matches, guess, prior, steps=8)
                for guess in [fit.pose, *two_view_guesses(marks, fit)]
            ]
            fit = min(others, key=lambda other: other.cost)
        self._learn_depths(fit)
        placement = Placement(int(marks.nodes[slots[0]]), inverse(marks.poses[slots[0]]) @ fit.pose)
        if due:
            return self._extend(frame, view, self._graph.add(placement, _STEP_INFORMATION), fit.matches)
        return _Fix(view, frame.stamp, placement, fit.matches)

    def _learn_depths(self, fit: Fit) -> None:
        """Young points are looked for at the depth last seen. Only key views make them surer."""
        young = ~self._marks.solid(fit.matches.points)
        self._marks.points["inverse_depth"][fit.matches.points[young]] = fit.inverse_depths[young]

    def _extend(self, frame: Frame, view: View, node: int, matches: Matches) -> _Fix:
        graph, marks = self._graph, self._marks
        slot = marks.add(node, view.grey, matches, self._typical)
        self._tie_by_odometry(frame, node)
        window = self._nearest(graph.poses[node], node)[0][:_WINDOW]
        refine(marks, graph, window, list(self._odometry), self._typical)
        stale = window[:3]
        if self._gauge and not graph.scaled:
            graph.promote_largest()
        if self._gauge and not self._gauge.settled and graph.fragments[node] == MAIN:
            rows = marks.seen_from(*window[:3].tolist())
            if (factor := self._gauge.observe(graph.poses[node], marks.positions(rows, graph.poses[node]))) != 1.0:
                marks.points["inverse_depth"] /= factor
                marks.points["weight"] *= factor**2
                self._typical /= factor
                self._motion.accept(frame, None)
                self._places.by_node.clear()
                stale = np.flatnonzero(marks.nodes != EMPTY)
        for other in stale[marks.nodes[stale] >= graph.fixed].tolist():
            recall.remember(marks, self._places, other)
        self._plenty = 0
        return _Fix(view, frame.stamp, Placement(node, np.eye(4)), marks.matches_of(slot))

    def _tie_by_odometry(self, frame: Frame, node: int) -> None:
        if self._odometry_start and frame.odometry_pose is not None:
            earlier, start = self._odometry_start
            motion = inverse(start) @ frame.odometry_pose
            metres, radians = separation(np.eye(4), motion)
            doubt = 0.002 + 0.03 * metres, 0.003 + 0.05 * radians + 0.02 * metres
            self._odometry.append(Edge(earlier, node, motion, information(doubt)))
        self._odometry_start = None if frame.odometry_pose is None else (node, frame.odometry_pose)

    def _nearest(self, pose: Pose, node: int) -> tuple[Array, Array]:
        """The slots of a node's fragment, nearest to a pose first, and their distances in spacings."""
        marks, fragments = self._marks, self._graph.fragments
        slots = np.flatnonzero((marks.nodes != EMPTY) & (fragments[marks.nodes] == fragments[node]))
        poses = marks.poses[slots]
        steps = np.linalg.norm(poses[:, :3, 3] - pose[:3, 3], axis=1) * self._typical
        turns = np.arccos(np.clip(poses[:, :3, 2] @ pose[:3, 2], -1.0, 1.0))
        gaps = np.hypot(steps / _SPACING[0], turns / _SPACING[1])
        order = np.argsort(gaps, kind="stable")
        return slots[order], gaps[order]

    def _recognise(self, frame: Frame, view: View) -> _Fix | None:
        """A lost camera looks for any place of the map or of its own fragment, and a detached one for the map's."""
        graph = self._graph
        wanted = {MAIN, graph.fragments[self._last.placement.node]} if self._last and self._lost else {MAIN}
        among = [node for node in self._places.by_node if graph.fragments[node] in wanted]
        for node, offset in recall.recognise(self._places, view, among):
            recall.revive(self._marks, self._places, node)
            prior = graph.poses[node] @ offset, NO_PRIOR
            fit = self._search(view, prior[0], node, prior)
            if len(fit.matches) >= _SURE_MATCHES and fit.share > 0.6:
                self._motion.accept(frame, None)
                self._odometry_start = None
                return self._place(frame, view, fit, node, prior)
        return None

    def _reckon(self, frame: Frame, view: View, last: _Fix, prediction: Prediction) -> _Fix:
        """Go by odometry where the images say too little."""
        self._motion.accept(frame, None)
        placement = Placement(last.placement.node, last.placement.offset @ prediction.motion)
        metres, radians = separation(np.eye(4), placement.offset)
        if metres * self._typical < 0.5 * _SPACING[0] and radians < 0.5 * _SPACING[1]:
            return _Fix(view, frame.stamp, placement, NO_MATCHES)
        return self._extend(frame, view, self._graph.add(placement, prediction.information), NO_MATCHES)

    def _begin(self, frame: Frame, view: View) -> _Fix | None:
        pose = frame.odometry_pose
        if pose is None and not view.textured:
            return None
        if pose is None:
            pose = first_pose(measure_up(frame, np.zeros((0, 6)), None, math.inf).direction)
        node = self._graph.add_root(pose, self._next_fragment)
        self._next_fragment += 1
        self._motion.accept(frame, None)
        self._odometry_start = None
        return self._extend(frame, view, node, NO_MATCHES)


_STEP_INFORMATION = information((0.01, 0.005))
