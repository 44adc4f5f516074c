"""Making a frame a keyframe: its corners, the adjustment around it, and the map's scale."""

import logging
import math
from collections import deque

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import MAIN
from freeocc_ros.core.poses import Pose, separation
from freeocc_ros.slam.graph.loops import LOCAL_DRIFT_M
from freeocc_ros.slam.graph.pose_graph import Edge, PoseGraph
from freeocc_ros.slam.graph.references import References
from freeocc_ros.slam.gravity import gravity_alignment
from freeocc_ros.slam.mono.fitting import FEWEST_MATCHES, Prior, fit_pose, refine, rival_poses
from freeocc_ros.slam.mono.landmarks import SLOTS, Landmarks, Matches
from freeocc_ros.slam.mono.relocalisation import remember, revive
from freeocc_ros.slam.mono.rescaling import stretch_about, stretch_depths
from freeocc_ros.slam.mono.scale import ScaleAligner, metres_per_unit
from freeocc_ros.slam.mono.scale_drift import MEASURED, TIED, UNTIED
from freeocc_ros.slam.mono.views import MonoView
from freeocc_ros.slam.rigid import NO_PRIOR, information, inverse

logger = logging.getLogger(__name__)

STEP_INFORMATION = information((0.01, 0.005))
_WINDOW = 8  # keyframes that are adjusted together
_NEAR = 3
_WEAK_TIE = 0.3  # with a smaller share of known depths among its matches, a keyframe may have lost the scale
_UNPROVEN = 3  # keyframes after a weak tie, whose depths may only seem to be known
_NEGLIGIBLE, _PLAUSIBLE = 0.02, 0.15  # changes of scale


class MonoInserter:
    def __init__(
        self, graph: PoseGraph, references: References, marks: Landmarks, aligner: ScaleAligner | None
    ) -> None:
        self.scale_sigmas: dict[int, float] = {}  # by node: how far its log scale may be from its parent's
        self._graph = graph
        self._references = references
        self._marks = marks
        self._aligner = aligner
        self._odometry: deque[Edge] = deque(maxlen=SLOTS)
        self._previous: tuple[int, Pose] | None = None  # the last keyframe's node and odometry
        self._height = 0.0  # of the camera above the floor, in the map's unit
        self._suspect = len(graph)  # the node from which on the scale may be off
        self._last_weak = self._last_measured = -1  # the last nodes that were weakly tied, and that saw the floor

    @property
    def weak(self) -> bool:
        """Whether the newest keyframe knew few depths when it was made."""
        return self._last_weak == len(self._graph) - 1

    def add(self, node: int, view: MonoView, matches: Matches, odometry: Pose | None) -> Matches:
        """Returns all the points that the new keyframe has."""
        graph, marks = self._graph, self._marks
        solid = matches.points[marks.solid(matches.points)]
        weak = len(solid) <= _WEAK_TIE * len(matches)
        measured = odometry is not None and self._previous is not None and graph.scaled
        self.scale_sigmas[node] = MEASURED if measured else TIED
        self._connect_covisible(node, solid)
        if weak:
            if self._last_weak != node - 1:
                # The scale breaks here alone: later weak keyframes get their depths from the same motion as this one.
                self._suspect, self.scale_sigmas[node] = max(node - 1, 0), MEASURED if measured else UNTIED
            self._last_weak = node
        slot = marks.add(node, view.grey, matches)
        self._tie(node, odometry)
        window = marks.nearest(graph.poses[node], node)[0][:_WINDOW]
        rivals = rival_poses(marks, slot, matches) if node <= self._last_weak + _UNPROVEN and not measured else []
        refine(marks, graph, window, self._odometry if graph.scaled else [], rivals=rivals)
        if odometry is not None and not graph.scaled and graph.fragments[node] == MAIN:
            self._take_up(node, odometry)
        if self._aligner:
            self._consult(self._aligner, node, window[:_NEAR])
        self._remember(window[:_NEAR])
        return marks.matches_of(slot)

    def follow_loop(self, node: int, view: MonoView, known: int, factor: float) -> Matches:
        """Let a keyframe observe a reference keyframe's points too, or the next adjustment could reopen their loop.

        `factor` is that by which the loop has stretched the keyframe's surroundings.
        """
        marks = self._marks
        if not self._graph.scaled:
            self._height *= factor  # in the old unit, it would bring the drift back
        self._suspect = node
        theirs, ours = revive(marks, self._references, known), marks.slot_of(node)
        prior = Prior(self._graph.poses[node], NO_PRIOR)
        unseen = np.setdiff1d(marks.seen_from(theirs), marks.seen_from(ours))
        marks.observe(ours, fit_pose(marks, marks.search(view, prior.pose, unseen), prior.pose, prior).matches)
        return marks.matches_of(ours)

    def distrust_odometry(self) -> None:
        """Since the last keyframe."""
        self._previous = None

    def finish(self, node: int) -> None:
        graph, marks = self._graph, self._marks
        refine(marks, graph, marks.nearest(graph.poses[node], node)[0], self._odometry if graph.scaled else [], steps=8)

    def _connect_covisible(self, node: int, rows: Array) -> None:
        """To the nearby keyframes whose points it sees most. A distant one's are a loop, which has tests to pass."""
        graph, marks = self._graph, self._marks
        counts, near = np.bincount(marks.points["host"][rows]), graph.drift_bounds(node, LOCAL_DRIFT_M)
        for slot in np.argsort(-counts, kind="stable")[:_NEAR]:
            host = int(marks.nodes[slot])
            if counts[slot] >= FEWEST_MATCHES and host in near and not graph.linked(host, node):
                graph.connect(Edge(host, node, graph.offset(host, node), STEP_INFORMATION))

    def _tie(self, node: int, odometry: Pose | None) -> None:
        if self._previous and odometry is not None:
            earlier, start = self._previous
            motion = inverse(start) @ odometry
            metres, radians = separation(np.eye(4), motion)
            doubt = 0.002 + 0.03 * metres, 0.003 + 0.05 * radians + 0.02 * metres
            self._odometry.append(Edge(earlier, node, motion, information(doubt)))
        self._previous = None if odometry is None else (node, odometry)

    def _take_up(self, node: int, odometry: Pose) -> None:
        """Odometry that began after the camera levels and scales the map so far."""
        graph = self._graph
        edges = [edge for edge in self._odometry if graph.fragments[edge.first] == MAIN]
        steps = [(edge.offset[:3, 3], graph.offset(edge.first, edge.second)[:3, 3]) for edge in edges]
        if factor := metres_per_unit(*np.linalg.norm(np.reshape(steps, (-1, 2, 3)), axis=2).T):
            graph.move(
                graph.fragments == MAIN, gravity_alignment(graph.poses[node][:3, :3] @ odometry[2, :3], np.zeros(3))
            )
            graph.rescale(factor)
            self._follow_scale(factor)
            self._aligner = None
            logger.info("The map is now in metres, by odometry.")

    def _follow_scale(self, factor: float) -> None:
        stretch_depths(self._marks, self._references, np.full(len(self._graph), factor))

    def _consult(self, aligner: ScaleAligner, node: int, near: Array) -> None:
        graph, marks = self._graph, self._marks
        if not graph.scaled:
            graph.promote_largest()
        if graph.fragments[node] != MAIN:
            return
        points = marks.positions(marks.seen_from(*near), graph.poses[node])
        settled = aligner.settled
        # Across a weak tie, a lower floor shows only that the latest views have lost the scale.
        consulted = not settled or (aligner.on_trial and self._last_weak <= self._last_measured)
        if consulted and (factor := aligner.observe(graph.poses[node], points)) != 1.0:
            self._follow_scale(factor)
            self._height, self._last_measured = aligner.camera_height, node
        elif settled and (height := aligner.height(graph.poses[node], points)):
            self._hold_scale(node, height)

    def _hold_scale(self, node: int, height: float) -> None:
        """A lone camera's scale drifts, and a turn on the spot loses it. The floor gives it back."""
        graph, marks, drift = self._graph, self._marks, (self._height or height) / height
        unmeasured = self._last_weak > self._last_measured
        if not (graph.scaled or (self._height and (unmeasured or node - self._last_weak < _WINDOW))):
            self._height = height  # a carried camera may rise and sink
        elif abs(math.log(drift)) > _PLAUSIBLE and not unmeasured:
            return  # a bed may pass for the floor
        elif abs(math.log(drift)) > _NEGLIGIBLE:
            # Any fewer than all the views that share points, and the next adjustment would undo it.
            first = self._suspect if unmeasured else max(self._suspect, node - 2 * _WINDOW)
            recent = np.flatnonzero((marks.nodes >= first) & (graph.fragments[marks.nodes] == MAIN))
            nodes = marks.nodes[recent]
            stretch_about(graph, nodes, nodes.min(), drift)
            stretch_depths(marks, self._references, np.where(np.isin(np.arange(len(graph)), nodes), drift, 1.0))
        self._last_measured = node

    def _remember(self, slots: Array) -> None:
        for slot in slots[~self._marks.revived[slots]].tolist():
            remember(self._marks, self._references, slot)
