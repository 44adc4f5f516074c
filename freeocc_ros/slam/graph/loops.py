"""Recognising a place. A false loop is worse than a missed one, so a likeness has several tests to pass.

Features must agree on a pose, and the whole images must then fit. Within a fragment, drift must be able to explain
the correction, and a large one needs a second view's word. Between fragments nothing is known of the pose, so the
place must be the only one that fits, and the rest of the fragment must not contradict what it would lie over.
"""

import math
from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.poses import Pose, separation
from freeocc_ros.slam.alignment.dense import align
from freeocc_ros.slam.alignment.features import Features, match
from freeocc_ros.slam.alignment.pyramid import Pyramid
from freeocc_ros.slam.graph.pose_graph import Edge, PoseGraph, RelativePose
from freeocc_ros.slam.graph.references import References
from freeocc_ros.slam.motion import NO_PRIOR
from freeocc_ros.slam.rigid import exceeds, inverse

LOCAL_DRIFT_M = 0.25
"""Nodes that cannot have drifted further apart than this are aligned straight from their poses."""

_CANDIDATES = 3
_MIN_INLIERS = 20
_SAME_SPOT = (0.15, math.radians(5.0))
SMALL_DRIFT = (0.1, math.radians(3.0))
_CHECKED_DRIFT_M = 1.0
_MOST_CHECKS = 40
_PATIENCE = 6  # nodes for which a loop waits for its second


@dataclass(frozen=True)
class Reach:
    """How far from its last known pose the camera can have got before a fragment began."""

    last: RelativePose
    metres: float


def recognise(references: References, pyramid: Pyramid, view: Features, among: list[int]) -> list[Edge]:
    """Edges to the view from the places that it verifiably shows, the best first. Their `second` is -1."""
    found = []
    for node in references.most_alike(view, among, _CANDIDATES):
        place = references.by_node[node]
        if (rough := match(place.features, view)) and rough.inliers >= _MIN_INLIERS:
            fit = align(place.template(), pyramid, rough.offset, NO_PRIOR)
            if fit.convincing and not exceeds(separation(fit.offset, rough.offset), (0.3, 0.15)):
                found.append((fit.overlap, Edge(node, -1, fit.offset, fit.information)))
    return [edge for _, edge in sorted(found, key=lambda pair: -pair[0])]


def unambiguous(graph: PoseGraph, edges: list[Edge]) -> bool:
    """Whether places of one fragment all put the view at one spot, give or take their own drift."""
    poses = [(graph.fragments[edge.first], graph.pose_of(RelativePose(edge.first, edge.offset))) for edge in edges]
    return not any(a == b and exceeds(separation(p, q), (0.5, 0.3)) for a, p in poses for b, q in poses)


class LoopFinder:
    def __init__(self) -> None:
        self.reaches: dict[int, Reach] = {}  # by the root node of a fragment
        self._waiting: list[Edge] = []

    def examine(self, graph: PoseGraph, references: References, node: int) -> list[Edge]:
        """The loops that a new node closes."""
        place, drift_bound = references.by_node[node], graph.drift_bounds(node)
        pose, own = graph.poses[node], graph.fragments == graph.fragments[node]
        distances = np.linalg.norm(graph.poses[:, :3, 3] - pose[:3, 3], axis=1)
        # A saved map has no edges: within it, drift is counted from where it was entered.
        entered = min((drift_bound[other] for other in drift_bound if other < graph.fixed), default=math.inf)
        drift = {other: drift_bound.get(other, entered) for other in references.by_node if own[other]}
        ours = [n for n, limit in drift.items() if limit > LOCAL_DRIFT_M and distances[n] < limit + 2.5]
        theirs = [other for other in references.by_node if not own[other]]
        if not ours and not theirs:
            return []
        pyramid = place.pyramid()

        def edges_from(among: list[int]) -> list[Edge]:
            found = recognise(references, pyramid, place.features, among)
            return [Edge(edge.first, node, edge.offset, edge.information) for edge in found]

        strangers = edges_from(theirs)
        if strangers and unambiguous(graph, strangers):
            best = strangers[0]
            if self._within_reach(graph, best) and not _contradicted(graph, references, best):
                return [best]
        plausible = [edge for edge in edges_from(ours) if explained(graph, edge, drift[edge.first])]
        return self.confirmed(graph, plausible, node) if unambiguous(graph, plausible) else []

    def confirmed(self, graph: PoseGraph, edges: list[Edge], node: int) -> list[Edge]:
        self._waiting = [edge for edge in self._waiting if node - edge.second <= _PATIENCE]
        if not edges or not exceeds(misfit(graph, edges[0]), SMALL_DRIFT):
            return edges
        implied = [correction(graph, edge) @ graph.poses[node] for edge in (edges[0], *self._waiting)]
        seconds = [
            edge
            for edge, pose in zip(self._waiting, implied[1:], strict=True)
            if not exceeds(separation(pose, implied[0]), _SAME_SPOT)
        ]
        self._waiting = [] if seconds else self._waiting + edges
        return seconds + edges if seconds else []

    def _within_reach(self, graph: PoseGraph, edge: Edge) -> bool:
        root = int(np.argmax(graph.fragments == graph.fragments[edge.second]))
        reach = self.reaches.get(root)
        if reach is None or graph.fragments[reach.last.node] != graph.fragments[edge.first]:
            return True
        drift = graph.drift_bounds(reach.last.node).get(edge.first, 0.0) + graph.drift_bounds(root)[edge.second]
        start = correction(graph, edge) @ graph.poses[root]
        return separation(graph.pose_of(reach.last), start)[0] < reach.metres + drift


def correction(graph: PoseGraph, edge: Edge) -> Pose:
    """The motion that would put the edge's second node where the first sees it."""
    return np.asarray(graph.poses[edge.first] @ edge.offset @ inverse(graph.poses[edge.second]))


def misfit(graph: PoseGraph, edge: Edge) -> tuple[float, float]:
    return separation(graph.offset(edge.first, edge.second), edge.offset)


def explained(graph: PoseGraph, edge: Edge, drift_bound: float) -> bool:
    return not exceeds(misfit(graph, edge), (0.15 + drift_bound, 0.1 + 0.25 * drift_bound))


def _contradicted(graph: PoseGraph, references: References, edge: Edge) -> bool:
    """Whether other views of the fragment would lie over places that look different.

    Furniture gets moved, so some may differ in shape. Walls seldom get repainted: two such views are enough.
    """
    motion = correction(graph, edge)
    theirs = np.flatnonzero(graph.fragments == graph.fragments[edge.first]).tolist()
    pairs = [
        (node, other)
        for node in sorted(graph.drift_bounds(edge.second, _CHECKED_DRIFT_M).keys() & references.by_node.keys())
        for other in references.nearest(motion @ graph.poses[node], theirs, count=1, within=0.6)
    ]
    pairs = pairs[:: 1 + len(pairs) // _MOST_CHECKS]
    reshaped = repainted = 0
    for node, other in pairs:
        guess = inverse(graph.poses[other]) @ motion @ graph.poses[node]
        fit = align(references.by_node[other].template(), references.by_node[node].pyramid(), guess, NO_PRIOR)
        repainted += fit.same_shape and not fit.usable
        reshaped += not fit.same_shape and not fit.usable
        if repainted >= 2 or reshaped >= max(2, 0.3 * len(pairs)):
            return True
    return False
