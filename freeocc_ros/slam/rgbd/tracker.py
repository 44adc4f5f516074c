"""The RGB-D back end: each frame is aligned to a place, and becomes one when no place overlaps it enough."""

import math
from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import MAIN, Frame
from freeocc_ros.core.poses import Pose, separation
from freeocc_ros.slam.alignment.dense import Alignment, align
from freeocc_ros.slam.alignment.features import match
from freeocc_ros.slam.alignment.template import Template, build_template
from freeocc_ros.slam.graph.back_end import BackEnd
from freeocc_ros.slam.graph.loops import LOCAL_DRIFT_M, Reach, recognise, unambiguous
from freeocc_ros.slam.graph.pose_graph import Edge, PoseGraph, RelativePose
from freeocc_ros.slam.graph.references import References
from freeocc_ros.slam.motion import NO_PRIOR, MotionModel, Prediction
from freeocc_ros.slam.rgbd.insertion import KeyframeInserter, View
from freeocc_ros.slam.rigid import exceeds, inverse, tidied

SEARCH_S = 1.0  # how long a lost camera looks for a known view before it starts a fragment
_OVERLAP = 0.72  # a place serves while this much of it is in view,
_FURTHEST = 0.18  # it is no further away than this share of the scene's distance,
_GAIN = 1.8  # and the exposure has changed by no more than this
_NEIGHBOURS = 4
_TOP_SPEED = 2.0  # m/s


@dataclass(frozen=True)
class _Fix:
    """A frame that has a pose."""

    view: View
    relative: RelativePose
    information: Array | None  # None if the frame is its node's own


class Tracker:
    drifts = True

    def __init__(
        self, graph: PoseGraph, references: References, first_fragment: int, odometry: bool, background: bool
    ) -> None:
        """A `first_fragment` other than the main one says that there is a map already, which must be found."""
        self._graph = graph
        self._references = references
        self._motion = MotionModel()
        self._inserter = KeyframeInserter(graph, references, first_fragment)
        self._back_end = BackEnd(graph, references, background, owns_frame=first_fragment == MAIN and not odometry)
        self._last: _Fix | None = None
        self._lost = False
        self._searching_since: float | None = None

    @property
    def loops(self) -> int:
        return self._back_end.loops

    def locate(self, frame: Frame) -> RelativePose | None:
        view = None if frame.depth is None else View(frame, frame.depth)
        prediction = self._motion.predict(frame)
        fix = None
        if view and not view.blank:
            fix = self._follow(view, self._last, prediction) if self._last else self._begin(view)
        if fix:
            self._last, self._searching_since = fix, None
        self._lost = fix is None
        self._back_end.advance()
        return fix.relative if fix else None

    def finish(self) -> None:
        self._back_end.finish()

    def _follow(self, view: View, last: _Fix, prediction: Prediction) -> _Fix | None:
        fit = _search(self._references.template(last.relative.node), last.relative.offset, last.view, view, prediction)
        if not fit.sound and last.information is not None:
            # The last frame overlaps this one more than its place does.
            retry = _search(build_template(last.view.pyramid), np.eye(4), last.view, view, prediction)
            if retry.usable and (not fit.usable or retry.score > fit.score + 0.05):
                last = self._last = self._settle(last.view, last.relative, last.information)
                fit = retry
        interrupted = self._lost or view.frame.stamp < last.view.frame.stamp
        if fit.convincing if interrupted else fit.usable:
            self._motion.accept(view.frame, inverse(last.relative.offset) @ fit.offset)
            return self._keep_overlap(view, last.relative.node, fit)
        fix = self._recognise(view, last) or self._dead_reckon(view, last, prediction) or self._give_up(view, last)
        if fix:
            self._motion.accept(view.frame, None)
        return fix

    def _keep_overlap(self, view: View, node: int, fit: Alignment) -> _Fix:
        """Stay with a place, go over to a known one, or make a new one."""
        graph, relative = self._graph, RelativePose(node, fit.offset)
        if _serves(view, fit, _OVERLAP):
            return _Fix(view, relative, fit.information)
        pose, ties = graph.pose_of(relative), []
        for other in self._neighbours(node, pose):
            guess = tidied(inverse(graph.poses[other]) @ pose)
            tie = align(self._references.template(other), view.pyramid, guess, NO_PRIOR)
            if not tie.convincing or exceeds(separation(tie.offset, guess), (0.15, 0.1)):
                continue
            if _serves(view, tie, _OVERLAP + 0.05):
                if not graph.linked(node, other):
                    graph.connect(Edge(other, node, tie.offset @ inverse(fit.offset), 0.5 * tie.information))
                return _Fix(view, RelativePose(other, tie.offset), tie.information)
            ties.append((other, tie))
        fix = self._settle(view, relative, fit.information)
        for other, tie in ties:
            graph.connect(Edge(other, fix.relative.node, tie.offset, tie.information))
        return fix

    def _neighbours(self, node: int, pose: Pose) -> list[int]:
        near = set(self._graph.drift_bounds(node, LOCAL_DRIFT_M))
        if min(near) < self._graph.fixed:  # a saved map agrees with itself throughout
            near.update(range(self._graph.fixed))
        return self._references.nearest(pose, sorted(near - {node}), _NEIGHBOURS, within=1.5)

    def _recognise(self, view: View, last: _Fix) -> _Fix | None:
        graph = self._graph
        distances = np.linalg.norm(graph.poses[:, :3, 3] - graph.pose_of(last.relative)[:3, 3], axis=1)
        possible = (distances < _reach(last, view) + 1.0) & (graph.fragments == graph.fragments[last.relative.node])
        edges = recognise(self._references, view.pyramid, view.features, np.flatnonzero(possible).tolist())
        if not edges or not unambiguous(graph, edges):
            return None
        return _Fix(view, RelativePose(edges[0].first, edges[0].offset), edges[0].information)

    def _dead_reckon(self, view: View, last: _Fix, prediction: Prediction) -> _Fix | None:
        """Go by odometry where the images have nothing in common, unless it has leapt."""
        if not prediction.measured or separation(np.eye(4), prediction.motion)[0] > _reach(last, view):
            return None
        relative = RelativePose(last.relative.node, last.relative.offset @ prediction.motion)
        return self._settle(view, relative, prediction.information)

    def _give_up(self, view: View, last: _Fix) -> _Fix | None:
        if self._searching_since is None:
            self._searching_since = view.frame.stamp
        if 0.0 <= view.frame.stamp - self._searching_since < SEARCH_S:
            return None
        fix = self._begin(view)
        self._back_end.finder.reaches[fix.relative.node] = Reach(last.relative, _reach(last, view))
        return fix

    def _begin(self, view: View) -> _Fix:
        self._motion.accept(view.frame, None)
        return self._arrive(view, self._inserter.begin_fragment(view))

    def _settle(self, view: View, relative: RelativePose, information: Array) -> _Fix:
        return self._arrive(view, self._inserter.extend(view, relative, information))

    def _arrive(self, view: View, node: int) -> _Fix:
        self._back_end.offer(node)
        return _Fix(view, RelativePose(node, np.eye(4)), None)


def _search(template: Template, start: Pose, last: View, view: View, prediction: Prediction) -> Alignment:
    """Align from the predicted motion since `last`, which lies at `start`; if that fits badly, from features."""
    best = align(template, view.pyramid, tidied(start @ prediction.motion), prediction.information)
    if best.sound:
        return best
    rough = match(last.features, view.features)
    other = align(template, view.pyramid, start @ rough.offset if rough else start, NO_PRIOR)
    # On a bare wall any guess fits, so a measured one yields only to a clearly better.
    return other if other.score > best.score + (0.15 if prediction.measured else 0.03) else best


def _serves(view: View, fit: Alignment, overlap: float) -> bool:
    near = separation(np.eye(4), fit.offset)[0] < _FURTHEST * view.distance
    return near and fit.overlap >= overlap and 1.0 / _GAIN < fit.gain < _GAIN


def _reach(last: _Fix, view: View) -> float:
    """How far the camera can have gone. If the clock has stepped back, anywhere."""
    elapsed = view.frame.stamp - last.view.frame.stamp
    return 1.0 + _TOP_SPEED * elapsed if elapsed >= 0.0 else math.inf
