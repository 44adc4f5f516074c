"""Joining a fragment to another. Nothing is known of its pose, so all that it would lie over has a say."""

import math
from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.poses import Pose, separation
from freeocc_ros.slam.alignment.dense import Quality, align
from freeocc_ros.slam.alignment.overlap import Overlap, overlap
from freeocc_ros.slam.graph.loops import correction, recognise, unambiguous
from freeocc_ros.slam.graph.pose_graph import Edge, PoseGraph, RelativePose
from freeocc_ros.slam.graph.references import References
from freeocc_ros.slam.graph.registration import Cloud, register
from freeocc_ros.slam.rigid import NO_PRIOR, exceeds, from_twist, information, inverse

_CHECKED_DRIFT_M = 1.0  # views that may have drifted further from the joint say nothing of it
_MOST_CHECKS = 40
_MOST_VIEWS = 200  # in a cloud
_WIDEST_M = 25.0  # of a search
_MOST_OTHERS = 2
_GROWTH = 1.3
_FEWEST_NODES = 4
_FEWEST_WITNESSES = 3
_PATTERNED, _PATTERNED_WITH_CORNERS = 60, 4  # patches; plain places all look the same
_PROBE_M, _PARTED = 0.2, 25  # a shift, and the patches that must part under it
_JOINT = information((0.03, 0.02))


@dataclass(frozen=True)
class Reach:
    """How far from its last known pose the camera can have got before a fragment began."""

    last: RelativePose
    metres: float


@dataclass(frozen=True)
class _Pair:
    known: int
    node: int
    overlap: Overlap


class Joiner:
    def __init__(self) -> None:
        self.reaches: dict[int, Reach] = {}  # by the root node of a fragment
        self.first_node = 0  # those before it are not joined to
        self._tried: dict[tuple[int, int], int] = {}  # by two fragments: the size of the first at the last try

    def by_corners(self, graph: PoseGraph, references: References, node: int) -> Edge | None:
        """Look for a node's view in the other fragments."""
        theirs = [n for n in references.by_node if graph.fragments[n] != graph.fragments[node] and n >= self.first_node]
        if not theirs:
            return None
        reference = references.by_node[node]
        edges = recognise(references, reference.pyramid(), reference.features, theirs, node)
        if not (edges and unambiguous(graph, edges) and self._within_reach(graph, edges[0])):
            return None
        pairs = _pairs(graph, references, edges[0])
        textured = sum(pair.overlap.patterned for pair in pairs) >= _PATTERNED_WITH_CORNERS
        return (
            edges[0] if textured and not _contradicted(graph, references, correction(graph, edges[0]), pairs) else None
        )

    def by_shape(self, graph: PoseGraph, references: References, node: int, last_chance: bool = False) -> Edge | None:
        """Lay a node's surroundings over the largest other fragments. It is tried again when its own has grown."""
        own = int(graph.fragments[node])
        fragments, sizes = np.unique(graph.fragments[list(references.by_node)], return_counts=True)
        size = dict(zip(fragments.tolist(), sizes.tolist(), strict=True))
        for other in sorted(size.keys() - {own}, key=lambda other: -size[other])[:_MOST_OTHERS]:
            tried = self._tried.get((own, other), 0)
            due = last_chance or size[own] >= min(_GROWTH * tried + 2, tried + _MOST_CHECKS)
            if due and min(size[own], size[other]) >= _FEWEST_NODES:
                self._tried[own, other] = size[own]
                if edge := self._register(graph, references, node, other):
                    return edge
        return None

    def _register(self, graph: PoseGraph, references: References, node: int, fragment: int) -> Edge | None:
        ours = [n for n in graph.drift_bounds(node, _CHECKED_DRIFT_M) if n in references.by_node]
        theirs = [n for n in references.by_node if graph.fragments[n] == fragment and n >= self.first_node]
        reach = self._reach(graph, node)
        if reach and graph.fragments[reach.last.node] == fragment:
            centre = graph.pose_of(reach.last)[:3, 3]
            theirs = [n for n in theirs if math.dist(graph.poses[n, :3, 3], centre) < _WIDEST_M]
        if not theirs or np.ptp(graph.poses[theirs, :3, 3], axis=0).max() > 2.0 * _WIDEST_M:
            return None
        found: list[tuple[Pose, Edge]] = []
        for motion in register(_cloud(graph, references, theirs), _cloud(graph, references, ours)):
            pose = motion @ graph.poses[node]
            if any(not exceeds(separation(pose, earlier), (0.5, 0.3)) for earlier, _ in found):
                continue
            pairs = _pairs(graph, references, Edge(theirs[0], node, inverse(graph.poses[theirs[0]]) @ pose, _JOINT))
            witnesses = [pair for pair in pairs if pair.overlap.same_texture and not pair.overlap.other_shape]
            if not (_borne_out(pairs, witnesses) and _pinned(graph, references, motion, witnesses)):
                continue
            best = max(witnesses, key=lambda pair: pair.overlap.alike)
            edge = Edge(
                best.known, best.node, inverse(graph.poses[best.known]) @ motion @ graph.poses[best.node], _JOINT
            )
            if self._within_reach(graph, edge) and not _contradicted(graph, references, motion, pairs):
                found.append((pose, edge))
        return found[0][1] if len(found) == 1 else None

    def _reach(self, graph: PoseGraph, node: int) -> Reach | None:
        return self.reaches.get(graph.root_of(node))

    def _within_reach(self, graph: PoseGraph, edge: Edge) -> bool:
        root, reach = graph.root_of(edge.second), self._reach(graph, edge.second)
        if reach is None or graph.fragments[reach.last.node] != graph.fragments[edge.first]:
            return True
        drift = graph.drift_bounds(reach.last.node).get(edge.first, 0.0) + graph.drift_bounds(root).get(
            edge.second, 0.0
        )
        start = correction(graph, edge) @ graph.poses[root]
        return separation(graph.pose_of(reach.last), start)[0] < reach.metres + drift


def _cloud(graph: PoseGraph, references: References, nodes: list[int]) -> Cloud:
    chosen = references.varied(nodes, _MOST_VIEWS)
    return Cloud.of([references.thumbnail(node) for node in chosen], graph.poses[chosen])


def _pairs(graph: PoseGraph, references: References, edge: Edge) -> list[_Pair]:
    """The views around an edge's second node, each with the one of the other fragment that it would overlap most."""
    motion = correction(graph, edge)
    theirs = np.flatnonzero(graph.fragments == graph.fragments[edge.first]).tolist()
    ours = sorted(graph.drift_bounds(edge.second, _CHECKED_DRIFT_M).keys() & references.by_node.keys())
    pairs = []
    for node in references.varied(ours, _MOST_CHECKS):
        view, pose = references.thumbnail(node), motion @ graph.poses[node]
        for known in references.in_view(view, pose, theirs, count=2):
            pairs.append(_Pair(known, node, overlap(references.thumbnail(known), graph.poses[known], view, pose)))
    return pairs


def _borne_out(pairs: list[_Pair], witnesses: list[_Pair]) -> bool:
    total = sum((pair.overlap for pair in pairs), Overlap())
    enough = len(witnesses) >= _FEWEST_WITNESSES and total.patterned >= _PATTERNED
    return enough and total.same_texture and total.same_shape


def _pinned(graph: PoseGraph, references: References, motion: Pose, witnesses: list[_Pair]) -> bool:
    """Whether the textures part under every small shift. A long edge or a stripe fits anywhere along itself."""

    def alike(x: float, y: float) -> int:
        shifted = from_twist(np.array([0.0, 0.0, 0.0, x, y, 0.0])) @ motion
        views = ((references.thumbnail(p.known), graph.poses[p.known], references.thumbnail(p.node)) for p in witnesses)
        return sum(
            overlap(*view, shifted @ graph.poses[p.node]).alike for view, p in zip(views, witnesses, strict=True)
        )

    here, angles = alike(0.0, 0.0), np.arange(8) * math.pi / 4.0
    return all(here - alike(_PROBE_M * math.cos(a), _PROBE_M * math.sin(a)) > max(0.15 * here, _PARTED) for a in angles)


def _contradicted(graph: PoseGraph, references: References, motion: Pose, pairs: list[_Pair]) -> bool:
    """Furniture gets moved, so some views may differ in shape. Walls seldom get repainted: two such are enough."""
    borne_out = {pair.node for pair in pairs if pair.overlap.same_texture}
    repainted, reshaped = set[int](), set[int]()
    for pair in pairs:
        seen = pair.overlap
        if pair.node in borne_out or not (seen.repainted or seen.other_shape):
            continue
        guess = inverse(graph.poses[pair.known]) @ motion @ graph.poses[pair.node]
        fit = align(references.by_node[pair.known].template(), references.by_node[pair.node].pyramid(), guess, NO_PRIOR)
        if fit.quality == Quality.POOR:  # or it was only drift
            (reshaped if seen.other_shape else repainted).add(pair.node)
    telling = borne_out | repainted | reshaped | {pair.node for pair in pairs if pair.overlap.same_shape}
    return len(repainted) >= 2 or len(reshaped) >= max(2, 0.3 * len(telling))
