"""The tracker in a saved map: one front end that only localises, and one that maps on."""

import math

import numpy as np

from freeocc_ros.core.frames import MAIN, Frame
from freeocc_ros.core.poses import Pose, separation
from freeocc_ros.slam.alignment.overlap import overlap
from freeocc_ros.slam.front_end import Estimate, Failure
from freeocc_ros.slam.graph.pose_graph import Edge, PoseGraph, RelativePose
from freeocc_ros.slam.graph.references import References
from freeocc_ros.slam.localisation.localiser import Belief, Localiser
from freeocc_ros.slam.rgbd.tracker import Tracker
from freeocc_ros.slam.rigid import carried, exceeds, inverse
from freeocc_ros.slam.verification import MapCheck

_MOST_NODES = 60  # of the graph that only gives steps
_BLIND_S = 1.0  # for how long a camera that sees nothing is taken to be where odometry says
_TIED_SIGMA_M = 0.06
_LARGEST_CORRECTION = (0.5, math.radians(10.0))


class _Steps:
    """Hands a tracker's estimates to the localiser, as steps from one frame to the next."""

    def __init__(self, localiser: Localiser) -> None:
        self.last: Estimate | None = None
        self.interrupted = False
        self._localiser = localiser

    def follow(self, graph: PoseGraph, estimate: Estimate | Failure, search: bool = True) -> Belief | None:
        if not isinstance(estimate, Estimate) or estimate.view is None or estimate.view.blank:
            self.interrupted = True
            return None
        view, pose, step, steady = estimate.view, graph.pose_of(estimate.relative), None, False
        if self.last and (last := self.last.view):
            odometry = last.frame.odometry_pose, view.frame.odometry_pose
            if graph.fragments[self.last.relative.node] == graph.fragments[estimate.relative.node]:
                before = graph.pose_of(self.last.relative)
                step, steady = inverse(before) @ pose, not self.interrupted
                if steady and odometry[1] is not None:  # the tracker may have gone by wheels that were in the air
                    seen = overlap(last.still_thumbnail, before, view.still_thumbnail, pose)
                    steady = seen.same_texture or not (seen.other_shape or seen.other_texture)
            elif odometry[0] is not None and odometry[1] is not None:
                step = inverse(odometry[0]) @ odometry[1]
        self.last, self.interrupted = estimate, False
        return self._localiser.update(view, step, pose[2, :3], steady, search)


class LocalisingFrontEnd:
    """Every pose hangs on the saved map, so the graph neither grows nor moves. A tracker of its own gives the steps."""

    drifts = False
    loops = 0

    def __init__(self, graph: PoseGraph, localiser: Localiser) -> None:
        self._graph, self._localiser, self._steps = graph, localiser, _Steps(localiser)
        self._own, self._tracker = _odometer()
        self._trusted_at = -math.inf

    def locate(self, frame: Frame) -> Estimate | Failure:
        estimate = self._tracker.locate(frame)
        belief = self._steps.follow(self._own, estimate)
        if len(self._own) > _MOST_NODES and belief and not self._steps.interrupted:
            self._start_afresh(frame, belief.pose)
        elif len(self._own) > 4 * _MOST_NODES:
            (self._own, self._tracker), self._steps.last = _odometer(), None
        if belief is None or not isinstance(estimate, Estimate):
            blind = self._steps.interrupted and 0.0 <= frame.stamp - self._trusted_at < _BLIND_S
            return "lost" if blind and self._localiser.sure else "unlocalised"
        self._trusted_at = frame.stamp
        return Estimate(self._graph.on_the_map(belief.pose), belief.covariance, estimate.view)

    def finish(self) -> None:
        pass

    def _start_afresh(self, frame: Frame, pose: Pose) -> None:
        graph, tracker = _odometer()
        if isinstance(first := tracker.locate(frame), Estimate):
            graph.move(np.arange(len(graph)), pose @ inverse(graph.pose_of(first.relative)))  # so that it is level
            self._own, self._tracker, self._steps.last = graph, tracker, first


class ExtendingFrontEnd:
    """The tracker maps as ever, and the localiser ties its nodes to the saved map."""

    drifts = True

    def __init__(self, graph: PoseGraph, localiser: Localiser, tracker: Tracker) -> None:
        self._graph, self._localiser, self._tracker, self._steps = graph, localiser, tracker, _Steps(localiser)
        self._tied: set[int] = set()
        tracker.back_end.joiner.first_node = graph.fixed  # one view would take a room for its twin

    @property
    def loops(self) -> int:
        return self._tracker.loops

    def locate(self, frame: Frame) -> Estimate | Failure:
        graph, estimate = self._graph, self._tracker.locate(frame)
        joined = isinstance(estimate, Estimate) and graph.fragments[estimate.relative.node] == MAIN
        belief = self._steps.follow(graph, estimate, search=not joined)
        if isinstance(estimate, Estimate):
            pose = graph.pose_of(estimate.relative)
            if belief and not (joined and exceeds(separation(pose, belief.pose), _LARGEST_CORRECTION)):
                self._tie(estimate.relative, belief, joined)
            elif joined:
                self._localiser.assume(pose)
        return estimate

    def finish(self) -> None:
        if not self._localiser.ambiguous:
            self._tracker.back_end.joiner.first_node = 0
        self._tracker.finish()

    def _tie(self, relative: RelativePose, belief: Belief, joined: bool) -> None:
        node = relative.node
        if node >= self._graph.fixed and node not in self._tied and (belief.sigma < _TIED_SIGMA_M or not joined):
            self._tied.add(node)
            known = self._graph.on_the_map(belief.pose)
            information = np.linalg.inv(carried(belief.covariance, known.offset))
            self._tracker.back_end.tie(Edge(known.node, node, known.offset @ inverse(relative.offset), information))


def _odometer() -> tuple[PoseGraph, Tracker]:
    graph = PoseGraph()
    references = References(graph, {})
    tracker = Tracker(graph, references, MapCheck(graph, references), MAIN + 1, False, False, None)
    tracker.back_end.closes_loops = False
    return graph, tracker
