"""Recognising a place. A false loop is worse than a missed one, so a likeness has several tests to pass.

Corners or the graph itself must suggest a pose, and the whole images must then fit. Drift must be able to explain the
correction, and a large one needs a second view's word.
"""

import math

import numpy as np

from freeocc_ros.core.poses import Pose, separation
from freeocc_ros.slam.alignment.dense import Quality, align
from freeocc_ros.slam.alignment.features import Features
from freeocc_ros.slam.alignment.pyramid import Pyramid
from freeocc_ros.slam.alignment.sparse import match
from freeocc_ros.slam.graph.pose_graph import Edge, PoseGraph, RelativePose
from freeocc_ros.slam.graph.references import References
from freeocc_ros.slam.rigid import NO_PRIOR, exceeds, inverse, tidied

LOCAL_DRIFT_M = 0.25
"""Nodes that cannot have drifted further apart than this are aligned straight from their poses."""
SMALL_DRIFT = (0.1, math.radians(3.0))
LARGEST_TIE = (0.15, 0.1)
"""How far an alignment that starts from the graph's poses may move."""

_CANDIDATES = 5
_MOST_FOUND = 3
_MIN_INLIERS, _MANY_INLIERS = 15, 30
_SAME_SPOT = (0.15, math.radians(5.0))
_PATIENCE = 6  # nodes for which a loop waits for its second
_RECENT = 10  # nodes, which the tracker ties by itself
_REVISITS = 2


def recognise(references: References, pyramid: Pyramid, view: Features, among: list[int], node: int = -1) -> list[Edge]:
    """Edges to a view, whose node is given, from the references that it verifiably shows. The best comes first."""
    found: list[tuple[float, Edge]] = []
    for known in references.most_alike(view, among, _CANDIDATES):
        reference = references.by_node[known]
        if len(found) < _MOST_FOUND and (rough := match(reference.features, view)) and rough.inliers >= _MIN_INLIERS:
            fit = align(reference.template(), pyramid, rough.offset, NO_PRIOR)
            # With many corners, a part of the view may have changed.
            needed = Quality.FAIR if rough.inliers >= _MANY_INLIERS else Quality.GOOD
            if fit.quality >= needed and not (
                fit.degenerate or exceeds(separation(fit.offset, rough.offset), (0.3, 0.15))
            ):
                found.append((fit.overlap, Edge(known, node, fit.offset, fit.information + NO_PRIOR)))
    return [edge for _, edge in sorted(found, key=lambda pair: -pair[0])]


def unambiguous(graph: PoseGraph, edges: list[Edge]) -> bool:
    """Whether references of one fragment all put the view at one spot, give or take their own drift."""
    poses = [(graph.fragments[edge.first], graph.pose_of(RelativePose(edge.first, edge.offset))) for edge in edges]
    return not any(a == b and exceeds(separation(p, q), (0.5, 0.3)) for a, p in poses for b, q in poses)


def revisits(graph: PoseGraph, references: References, node: int, pyramid: Pyramid, among: list[int]) -> list[Edge]:
    """Edges from the references that the graph says a node looks at again, where the images bear that out."""
    edges = []
    unlinked = [other for other in among if not graph.linked(node, other)]
    for other in references.nearest(graph.poses[node], unlinked, _REVISITS, within=1.5):
        guess = tidied(graph.offset(other, node))
        fit = align(references.by_node[other].template(), pyramid, guess, NO_PRIOR)
        if fit.quality >= Quality.GOOD and not (fit.degenerate or exceeds(separation(fit.offset, guess), LARGEST_TIE)):
            edges.append(Edge(other, node, fit.offset, fit.information + NO_PRIOR))
    return edges


class LoopFinder:
    def __init__(self) -> None:
        self._waiting: list[Edge] = []

    def examine(self, graph: PoseGraph, references: References, node: int, drift: dict[int, float]) -> list[Edge]:
        """The loops that a new node closes within its fragment. `drift` bounds its own from each other node."""
        reference = references.by_node[node]
        distances = np.linalg.norm(graph.poses[:, :3, 3] - graph.poses[node, :3, 3], axis=1)
        near = [n for n in references.by_node if n in drift and distances[n] < drift[n] + 2.5]
        older = [other for other in near if other < max(node - _RECENT, graph.fixed)]
        if not older:
            return []
        pyramid = reference.pyramid()
        edges = revisits(graph, references, node, pyramid, older)
        distant = [other for other in older if drift[other] > LOCAL_DRIFT_M]
        if distant and all(drift[edge.first] <= LOCAL_DRIFT_M for edge in edges):
            found = recognise(references, pyramid, reference.features, distant, node)
            edges = [edge for edge in found if explained(graph, edge, drift[edge.first])] or edges
        return self.confirmed(graph, edges, node) if unambiguous(graph, edges) else []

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


def correction(graph: PoseGraph, edge: Edge) -> Pose:
    """The motion that would put the edge's second node where the first sees it."""
    return np.asarray(graph.poses[edge.first] @ edge.offset @ inverse(graph.poses[edge.second]))


def misfit(graph: PoseGraph, edge: Edge) -> tuple[float, float]:
    return separation(graph.offset(edge.first, edge.second), edge.offset)


def explained(graph: PoseGraph, edge: Edge, drift_bound: float) -> bool:
    return not exceeds(misfit(graph, edge), (0.15 + drift_bound, min(0.2 + 0.4 * drift_bound, math.pi / 4.0)))
