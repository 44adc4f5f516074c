"""The monocular front end: each frame is fitted to corners of nearby keyframes, and becomes one when none is near."""

import math
from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.frames import MAIN, Frame
from freeocc_ros.core.poses import Pose, separation
from freeocc_ros.slam.front_end import Estimate, Failure
from freeocc_ros.slam.graph.loops import LOCAL_DRIFT_M
from freeocc_ros.slam.graph.pose_graph import PoseGraph, RelativePose
from freeocc_ros.slam.graph.references import References
from freeocc_ros.slam.gravity import first_pose, measure_up
from freeocc_ros.slam.mono import relocalisation
from freeocc_ros.slam.mono.fitting import FEWEST_MATCHES, Fit, Prior, fit_afresh, fit_pose, flow
from freeocc_ros.slam.mono.insertion import STEP_INFORMATION, MonoInserter
from freeocc_ros.slam.mono.landmarks import NO_MATCHES, Landmarks, Matches
from freeocc_ros.slam.mono.scale import ScaleAligner
from freeocc_ros.slam.mono.views import SMALLEST_SIDE_PX, MonoView
from freeocc_ros.slam.motion import TOP_SPEED, MotionModel, Prediction
from freeocc_ros.slam.rigid import NO_PRIOR, inverse

SEARCH_S = 1.0  # how long a lost camera looks for a known view before it starts a fragment
_JOIN_S = 5.0  # how long a detached camera waits for a join before it goes over to the map alone
_NEIGHBOURS = 6
_THINNED = 0.5  # a keyframe is due when this share of the matches since the last one is left
_SECOND_VIEW = 0.4  # of the usual gap between keyframes, while a loop waits to be confirmed


@dataclass(frozen=True)
class _PosedFrame:
    """A frame that has a pose."""

    view: MonoView
    stamp: float
    relative: RelativePose
    matches: Matches


class MonoTracker:
    drifts = True

    def __init__(
        self, graph: PoseGraph, references: References, first_fragment: int, first: Frame, camera_height: float
    ) -> None:
        """A `first_fragment` other than the main one says that there is a map already, whose scale then holds."""
        from freeocc_ros.slam.mono.closure import LoopCloser  # it loads GTSAM

        self._graph = graph
        self._references = references
        self._next_fragment = first_fragment
        self._motion = MotionModel()
        self._marks = Landmarks(graph, MonoView(first).camera)
        graph.scaled = first_fragment != MAIN or first.odometry_pose is not None
        aligner = None if graph.scaled else ScaleAligner(graph, camera_height, gravity=first.imu is not None)
        self._inserter = MonoInserter(graph, references, self._marks, aligner)
        self._closer = LoopCloser(graph, references, self._marks, self._inserter.scale_sigmas)
        self._last: _PosedFrame | None = None
        self._lost = False
        self._search_due = False  # for the map, from a fragment
        self._depths_stamp = -math.inf  # of the last keyframe that knew its depths, since tracking last broke off
        self._plenty = 0  # the most matches since the last keyframe

    @property
    def loops(self) -> int:
        return self._closer.loops

    def locate(self, frame: Frame) -> Estimate | Failure:
        view, prediction = MonoView(frame, self._marks.camera), self._motion.predict(frame)
        if min(view.grey.shape) < SMALLEST_SIDE_PX:
            return "lost"
        graph, last, fix = self._graph, self._last, None
        nodes, growth = len(graph), graph.growth
        if last:
            prediction = self._usable(prediction, frame.stamp - last.stamp)
            fix = self._follow(frame, view, last, prediction)
            if fix is None and prediction.measured:
                fix = self._dead_reckon(frame, view, last, prediction)
        if fix is None or self._may_leave_fragment(frame.stamp, extended=len(graph) > nodes):
            fix = self._recognise(frame, view) or fix
        if fix is None and not (last and 0.0 <= frame.stamp - last.stamp < SEARCH_S):
            fix = self._begin(frame, view)
        if graph.growth != growth:
            self._motion.accept(frame, None)
        self._last, self._lost = fix or last, fix is None
        return Estimate(fix.relative) if fix else "lost"

    def finish(self) -> None:
        if self._last:
            self._inserter.finish(self._last.relative.node)

    def _may_leave_fragment(self, stamp: float, extended: bool) -> bool:
        """Once for each detached keyframe, but a join goes first, and that may need more depths or a second view."""
        closer, weak, fragment = self._closer, self._inserter.weak, int(self._graph.fragments[-1])
        if extended:
            self._search_due = fragment != MAIN and fragment not in closer.in_a_twin
            self._depths_stamp = self._depths_stamp if weak else stamp
        if (weak or closer.waiting) and 0.0 <= stamp - self._depths_stamp < _JOIN_S:
            return False
        due, self._search_due = self._search_due, False
        return due

    def _usable(self, prediction: Prediction, elapsed: float) -> Prediction:
        """Odometry may start afresh, and a recording too. Nor do its metres mean anything in an unscaled map."""
        if prediction.measured and separation(np.eye(4), prediction.motion)[0] >= 0.5 + TOP_SPEED * elapsed:
            self._inserter.distrust_odometry()
            return Prediction(np.eye(4), NO_PRIOR)
        return Prediction(prediction.motion, NO_PRIOR) if prediction.measured and not self._graph.scaled else prediction

    def _follow(self, frame: Frame, view: MonoView, last: _PosedFrame, prediction: Prediction) -> _PosedFrame | None:
        marks, before = self._marks, self._graph.pose_of(last.relative)
        prior = Prior(before @ prediction.motion, prediction.information)
        rough = fit_pose(marks, flow(marks, last.view, last.matches, view, prior.pose), prior.pose, prior, steps=6)
        if not rough.sure:
            # The camera may have stopped short or turned back.
            other = fit_pose(marks, flow(marks, last.view, last.matches, view, before), before, prior, steps=8)
            rough = max(rough, other, key=lambda fit: len(fit.matches))
        marks.guess_depths(rough.matches.points, rough.inverse_depths)
        fit = self._search(view, rough.pose, last.relative.node, prior)
        if not (fit.sure if self._lost or prediction.measured else fit.usable):
            return None
        self._motion.accept(frame, inverse(before) @ fit.pose)
        return self._attach(frame, view, fit, last.relative.node, prior)

    def _search(self, view: MonoView, guess: Pose, node: int, prior: Prior) -> Fit:
        marks = self._marks
        slots = marks.nearest(guess, node)[0]
        rows = marks.seen_from(*slots[:_NEIGHBOURS], slots[marks.nodes[slots].argmax()])
        return fit_pose(marks, marks.search(view, guess, rows), guess, prior)

    def _attach(self, frame: Frame, view: MonoView, fit: Fit, node: int, prior: Prior) -> _PosedFrame:
        """Hang a frame on the nearest keyframe, or make it one."""
        marks, solid = self._marks, self._marks.solid(fit.matches.points)
        slots, gaps = marks.nearest(fit.pose, node)
        # Until a loop is closed, drift may have brought the camera beside keyframes that are really elsewhere.
        tied = np.isin(marks.nodes[slots], list(self._graph.drift_bounds(node, LOCAL_DRIFT_M)))
        slots, gaps = slots[tied], gaps[tied]
        marks.touch(np.union1d(slots[:_NEIGHBOURS], marks.points["host"][fit.matches.points]))
        self._plenty = max(self._plenty, len(fit.matches))
        due = gaps[0] > (_SECOND_VIEW if self._closer.waiting else 1.0) or len(fit.matches) < _THINNED * self._plenty
        if solid.sum() >= FEWEST_MATCHES:
            marks.typical = float(np.median(marks.points["inverse_depth"][fit.matches.points[solid]]))
        elif due and frame.odometry_pose is None:
            fit = fit_afresh(marks, fit, prior)
        marks.guess_depths(fit.matches.points, fit.inverse_depths)
        relative = RelativePose(int(marks.nodes[slots[0]]), inverse(marks.poses[slots[0]]) @ fit.pose)
        if due:
            return self._extend(frame, view, self._graph.add(relative, STEP_INFORMATION), fit.matches)
        return _PosedFrame(view, frame.stamp, relative, fit.matches)

    def _recognise(self, frame: Frame, view: MonoView) -> _PosedFrame | None:
        """Look for the map's reference keyframes; while lost, also for those of the camera's own fragment."""
        graph = self._graph
        wanted = {MAIN, graph.fragments[self._last.relative.node]} if self._last and self._lost else {MAIN}
        among = [node for node in self._references.by_node if graph.fragments[node] in wanted]
        for node, offset in relocalisation.recognise(self._references, view, among):
            relocalisation.revive(self._marks, self._references, node)
            prior = Prior(graph.poses[node] @ offset, NO_PRIOR)
            fit = self._search(view, prior.pose, node, prior)
            if fit.sure:
                self._break_off(frame)
                return self._attach(frame, view, fit, node, prior)
        return None

    def _dead_reckon(self, frame: Frame, view: MonoView, last: _PosedFrame, prediction: Prediction) -> _PosedFrame:
        """Go by odometry where the images say too little."""
        self._motion.accept(frame, None)
        relative = RelativePose(last.relative.node, last.relative.offset @ prediction.motion)
        if self._marks.nearest(self._graph.pose_of(relative), relative.node)[1][0] < 0.5:
            return _PosedFrame(view, frame.stamp, relative, NO_MATCHES)
        return self._extend(frame, view, self._graph.add(relative, prediction.information), NO_MATCHES)

    def _begin(self, frame: Frame, view: MonoView) -> _PosedFrame | None:
        pose = frame.odometry_pose
        if pose is None or not self._graph.scaled:
            if not view.textured:
                return None
            pose = first_pose(measure_up(frame, np.zeros((0, 6)), None, math.inf).direction)
        self._next_fragment += 1
        self._break_off(frame)
        return self._extend(frame, view, self._graph.add_root(pose, self._next_fragment - 1), NO_MATCHES)

    def _break_off(self, frame: Frame) -> None:
        """The frame's pose does not follow from the last one's."""
        self._motion.accept(frame, None)
        self._inserter.distrust_odometry()
        self._plenty, self._depths_stamp, self._search_due = 0, -math.inf, False

    def _extend(self, frame: Frame, view: MonoView, node: int, matches: Matches) -> _PosedFrame:
        self._plenty = 0
        matches = self._inserter.add(node, view, matches, frame.odometry_pose)
        if closure := self._closer.examine(node, view):
            matches = self._inserter.follow_loop(node, view, closure.known, closure.factor)
        return _PosedFrame(view, frame.stamp, RelativePose(node, np.eye(4)), matches)
