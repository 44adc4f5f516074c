"""The RGB-D front end: each frame is aligned to a reference keyframe, and becomes one when none overlaps it enough."""

import math
from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import MAIN, Frame, OdometryFix
from freeocc_ros.core.poses import Pose, separation
from freeocc_ros.slam.alignment.dense import Alignment, Quality, align
from freeocc_ros.slam.alignment.depth_frame import DepthFrame
from freeocc_ros.slam.dynamics.detector import MotionDetector
from freeocc_ros.slam.front_end import Estimate, Failure
from freeocc_ros.slam.graph.back_end import BackEnd
from freeocc_ros.slam.graph.joining import Reach
from freeocc_ros.slam.graph.loops import LARGEST_TIE, LOCAL_DRIFT_M, recognise, unambiguous
from freeocc_ros.slam.graph.pose_graph import Edge, PoseGraph, RelativePose
from freeocc_ros.slam.graph.references import References
from freeocc_ros.slam.motion import TOP_SPEED, MotionModel, Prediction, odometry_drift
from freeocc_ros.slam.rgbd.insertion import KeyframeInserter
from freeocc_ros.slam.rgbd.search import by_background, contradicts_odometry, search
from freeocc_ros.slam.rigid import NO_PRIOR, carried, exceeds, information, inverse, position_sigma, tidied
from freeocc_ros.slam.verification import MapCheck

SEARCH_S = 0.5  # how long a lost camera looks for a known view before it starts a fragment
TRUSTED_SIGMA_M = 0.1
"""How uncertain a pose may grow against its reference keyframe, without odometry."""

_OVERLAP = 0.8  # a reference serves while this much of it is in view,
_FURTHEST = 0.18  # it is no further away than this share of the scene's distance,
_GAIN = 1.8  # and the exposure has changed by no more than this
_NEIGHBOURS = 2
_UNSEEN_TURNS = np.linalg.inv(information((0.02, 0.02)))  # the way between two fixes may be longer than it looks
_OVERRULING = 0.3  # the least overlap on whose word vision overrules odometry


@dataclass(frozen=True)
class _Fix:
    """A frame that has a pose."""

    view: DepthFrame
    relative: RelativePose
    covariance: Array  # of a twist on the left of its offset; zero if the frame is its node's own

    @property
    def could_be_reference(self) -> bool:
        return bool(self.covariance.any()) and not self.view.blank


class Tracker:
    drifts = True

    def __init__(
        self,
        graph: PoseGraph,
        references: References,
        check: MapCheck,
        first_fragment: int,
        odometry: bool,
        background: bool,
        earlier: OdometryFix | None,
    ) -> None:
        """A `first_fragment` other than the main one says that there is a map already, which must be found.

        `earlier` is where a tracker before this one last was in that map, and the graph's last fixed node.
        """
        self._earlier = earlier
        self._graph = graph
        self._check = check
        self._references = references
        self._motion = MotionModel()
        self._detector = MotionDetector(graph)
        self._inserter = KeyframeInserter(graph, references, first_fragment)
        self.back_end = BackEnd(graph, references, background, owns_frame=first_fragment == MAIN and not odometry)
        self._last: _Fix | None = None
        self._lost_since: float | None = None

    @property
    def loops(self) -> int:
        return self.back_end.loops

    def locate(self, frame: Frame) -> Estimate | Failure:
        view, prediction = DepthFrame(frame), self._motion.predict(frame)
        fix: _Fix | Failure = "lost"
        if not view.tiny:
            fix = self._follow(view, self._last, prediction) if self._last else self._begin(view)
        self.back_end.advance()
        if not isinstance(fix, _Fix):
            self._lost_since = frame.stamp if self._lost_since is None else self._lost_since
            return fix
        self._last, self._lost_since = fix, None
        covariance = self._graph.nodes["covariance"][fix.relative.node] + fix.covariance
        return Estimate(fix.relative, carried(covariance, inverse(fix.relative.offset)), view)

    def finish(self) -> None:
        self.back_end.finish()

    def _follow(self, view: DepthFrame, last: _Fix, prediction: Prediction) -> _Fix | Failure:
        if view.blank and prediction.measured:
            return "lost"  # odometry will tell where the camera has got to
        fit = self._measure(view, last, prediction)
        if fit.quality < Quality.EXCELLENT and last.could_be_reference:
            # The last frame overlaps this one more than its reference does.
            retry = search(last.view.template, np.eye(4), last.view, view, prediction)
            if retry.quality >= Quality.FAIR and (fit.quality == Quality.POOR or retry.score > fit.score + 0.05):
                last = self._last = self._insert(last)
                fit = self._vetted(retry, view, last, prediction)
        interrupted = self._lost_since is not None or view.frame.stamp < last.view.frame.stamp
        overruled = fit.overlap < _OVERRULING and contradicts_odometry(fit, last.relative.offset, prediction)
        if fit.quality < (Quality.GOOD if interrupted else Quality.FAIR) or overruled:
            return self._recognise(view, last) or self._dead_reckon(view, last, prediction) or self._give_up(view, last)
        prior = np.linalg.inv(last.covariance + prediction.drift) if fit.degenerate else prediction.information
        fix = _Fix(view, RelativePose(last.relative.node, fit.offset), np.linalg.inv(fit.information + prior))
        sigma = prediction.blind_sigma if fit.degenerate else position_sigma(fix.covariance)
        if sigma > TRUSTED_SIGMA_M and not prediction.measured:
            return self._recognise(view, last) or self._give_up(view, last, "unconstrained")
        self._accept(fix, last, constrained=not fit.degenerate)
        return fix if view.blank or _serves(view, fit, _OVERLAP) else self._change_reference(fix)

    def _measure(self, view: DepthFrame, last: _Fix, prediction: Prediction) -> Alignment:
        template = self._references.template(last.relative.node)
        return self._vetted(search(template, last.relative.offset, last.view, view, prediction), view, last, prediction)

    def _vetted(self, fit: Alignment, view: DepthFrame, last: _Fix, prediction: Prediction) -> Alignment:
        """Or the background's pose, where things in the foreground have dragged `fit` along."""
        node, start = last.relative.node, last.relative.offset
        split = self._references.split(node)
        if split is None:
            return fit
        guess = tidied(start @ prediction.motion)
        if other := by_background(split, fit, guess, view, prediction.information):
            self._references.by_node[node].ready = split.background
            return other
        if contradicts_odometry(fit, start, prediction):
            return align(split.background, view.pyramid, guess, prediction.information)
        return fit

    def _accept(self, fix: _Fix, last: _Fix, constrained: bool) -> None:
        self._motion.accept(fix.view.frame, inverse(last.relative.offset) @ fix.relative.offset, constrained)
        self._detector.mark(fix.view, fix.relative)

    def _change_reference(self, fix: _Fix) -> _Fix:
        """Go over to a known reference keyframe, or make a new one."""
        graph, view, node = self._graph, fix.view, fix.relative.node
        pose, ties = graph.pose_of(fix.relative), []
        for other in self._neighbours(node, pose):
            guess = tidied(inverse(graph.poses[other]) @ pose)
            tie = align(self._references.template(other), view.still, guess, NO_PRIOR)
            if tie.quality < Quality.GOOD or exceeds(separation(tie.offset, guess), LARGEST_TIE):
                continue
            if _serves(view, tie, _OVERLAP + 0.05):
                prior = np.linalg.inv(carried(fix.covariance, graph.offset(other, node))) * tie.degenerate + NO_PRIOR
                covariance = np.linalg.inv(tie.information + prior)
                if not graph.linked(node, other):
                    both = covariance + carried(fix.covariance, graph.offset(other, node))
                    graph.connect(Edge(other, node, tie.offset @ inverse(fix.relative.offset), np.linalg.inv(both)))
                return _Fix(view, RelativePose(other, tie.offset), covariance)
            ties.append((other, tie))
        fix = self._insert(fix)
        for other, tie in ties:
            graph.connect(Edge(other, fix.relative.node, tie.offset, tie.information + NO_PRIOR))
        return fix

    def _neighbours(self, node: int, pose: Pose) -> list[int]:
        near = set(self._graph.drift_bounds(node, LOCAL_DRIFT_M))
        if min(near) < self._graph.fixed:  # a saved map agrees with itself throughout
            near.update(range(self._graph.fixed))
        return self._references.nearest(pose, sorted(near - {node}), _NEIGHBOURS, within=1.5)

    def _recognise(self, view: DepthFrame, last: _Fix) -> _Fix | None:
        graph = self._graph
        distances = np.linalg.norm(graph.poses[:, :3, 3] - graph.pose_of(last.relative)[:3, 3], axis=1)
        possible = (distances < _reach(last, view) + 1.0) & (graph.fragments == graph.fragments[last.relative.node])
        edges = recognise(self._references, view.pyramid, view.features, np.flatnonzero(possible).tolist())
        if not edges or not unambiguous(graph, edges):
            return None
        self._motion.accept(view.frame, None)
        return _Fix(view, RelativePose(edges[0].first, edges[0].offset), np.linalg.inv(edges[0].information))

    def _dead_reckon(self, view: DepthFrame, last: _Fix, prediction: Prediction) -> _Fix | None:
        """Go by odometry where the images have nothing in common, unless it has leapt; or for a moment by the IMU."""
        stands = prediction.measured or (prediction.inertial and prediction.blind_sigma <= TRUSTED_SIGMA_M)
        if not stands or separation(np.eye(4), prediction.motion)[0] > _reach(last, view):
            return None
        relative = RelativePose(last.relative.node, last.relative.offset @ prediction.motion)
        verdict = self._check.verdict(view, self._graph.pose_of(relative), relative.node, steady=False)
        if verdict.contradicted and not verdict.only_added:
            return None  # the robot was carried
        fix = _Fix(view, relative, last.covariance + carried(prediction.drift, last.relative.offset))
        self._accept(fix, last, constrained=False)
        return fix if view.blank else self._insert(fix)

    def _give_up(self, view: DepthFrame, last: _Fix, failure: Failure = "lost") -> _Fix | Failure:
        if self._lost_since is None or 0.0 <= view.frame.stamp - self._lost_since < SEARCH_S:
            return failure
        fix = self._begin(view)
        if isinstance(fix, _Fix):
            self.back_end.joiner.reaches[fix.relative.node] = Reach(last.relative, _reach(last, view))
        return fix

    def _begin(self, view: DepthFrame) -> _Fix | Failure:
        if view.blank:
            return "lost"
        if view.frame.odometry_pose is None and not view.constrains():
            return "unconstrained"
        self._motion.accept(view.frame, None)
        fix = self._arrive(view, self._bridge(view) or self._inserter.begin_fragment(view))
        self._detector.mark(view, fix.relative)
        return fix

    def _bridge(self, view: DepthFrame) -> int | None:
        """Go on from where the tracker before this one stopped, if odometry has run on since."""
        earlier, self._earlier, frame = self._earlier, None, view.frame
        if earlier is None or frame.odometry_pose is None:
            return None
        motion, elapsed = inverse(earlier.odometry_pose) @ frame.odometry_pose, frame.stamp - earlier.stamp
        if separation(np.eye(4), motion)[0] > TOP_SPEED * elapsed:
            return None
        start = self._graph.fixed - 1
        return self._inserter.extend(view, RelativePose(start, motion), odometry_drift(motion) + _UNSEEN_TURNS)

    def _insert(self, fix: _Fix) -> _Fix:
        return self._arrive(fix.view, self._inserter.extend(fix.view, fix.relative, fix.covariance))

    def _arrive(self, view: DepthFrame, node: int) -> _Fix:
        self.back_end.offer(node)
        return _Fix(view, RelativePose(node, np.eye(4)), np.zeros((6, 6)))


def _serves(view: DepthFrame, fit: Alignment, overlap: float) -> bool:
    near = separation(np.eye(4), fit.offset)[0] < _FURTHEST * view.distance
    return near and fit.overlap >= overlap and 1.0 / _GAIN < fit.gain < _GAIN


def _reach(last: _Fix, view: DepthFrame) -> float:
    """How far the camera can have gone. If the clock has stepped back, anywhere."""
    elapsed = view.frame.stamp - last.view.frame.stamp
    return 1.0 + TOP_SPEED * elapsed if elapsed >= 0.0 else math.inf
