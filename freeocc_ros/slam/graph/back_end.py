"""The slow work on the graph that follows each new node: loops, joins, levelling and optimisation."""

import logging
import math
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import MAIN
from freeocc_ros.slam.graph.joining import Joiner
from freeocc_ros.slam.graph.loops import LOCAL_DRIFT_M, SMALL_DRIFT, LoopFinder, correction, misfit, revisits
from freeocc_ros.slam.graph.optimiser import optimise
from freeocc_ros.slam.graph.pose_graph import Edge, PoseGraph
from freeocc_ros.slam.graph.references import References
from freeocc_ros.slam.gravity import SURE_WEIGHT, gravity_alignment
from freeocc_ros.slam.rigid import exceeds, inverse

logger = logging.getLogger(__name__)

_WORTH_OPTIMISING = (0.01, math.radians(0.5))
_WORTH_LEVELLING = math.radians(1.5)
_SURROUNDINGS = 24  # nodes
_GROWTH = 1.25
_BACKLOG = 16  # nodes
_LAST_TRIES = 40  # views of a fragment
_LEVEL_FOR_GOOD = 8  # views of the floor


class BackEnd:
    """In the background it works on a copy of the graph, so the tracker neither waits nor sees half a result."""

    def __init__(self, graph: PoseGraph, references: References, background: bool, owns_frame: bool) -> None:
        """Without `owns_frame`, the main fragment's axes are someone else's."""
        self.loops = 0
        self.closes_loops = True
        self.joiner = Joiner()
        self._finder = LoopFinder()
        self._graph = graph
        self._references = references
        self._owns_frame = owns_frame
        self._pending: deque[int] = deque(maxlen=_BACKLOG)
        self._ties: list[Edge] = []
        self._executor = ThreadPoolExecutor(1, "loops") if background else None
        self._running: tuple[Future[None], PoseGraph, int] | None = None
        self._edges_seen = 0
        self._size_when_whole = 0

    def offer(self, node: int) -> None:
        self._pending.append(node)

    def tie(self, edge: Edge) -> None:
        """From a saved map's node to one that has been localised in it. Its fragment joins the map."""
        self._ties.append(edge)

    def advance(self) -> None:
        """Call between frames: this is the only time that the graph moves."""
        if self._running and not self._running[0].done():
            return
        self._collect()
        if not (self._pending or self._ties):
            return
        nodes = [self._pending.popleft() for _ in range(len(self._pending))]
        ties, self._ties = self._ties, []
        if self._executor is None:
            self._work(self._graph, self._references, nodes, ties)
            return
        twin = self._graph.copy()
        references = References(twin, self._references.by_node.copy())
        shared_edges = len(twin.edges)
        self._running = self._executor.submit(self._work, twin, references, nodes, ties), twin, shared_edges

    def finish(self) -> None:
        """Complete what is pending, and give each fragment a last chance to join another."""
        self._collect()
        self.advance()
        self._collect()
        graph = self._graph
        while sum(map(self._join_at_last, self._smaller_fragments())):
            pass  # one join may make another possible
        if len(graph.edges) > np.count_nonzero(graph.nodes["parent"] >= 0):
            optimise(graph, graph.movable())
        if self._owns_frame and len(graph):
            graph.promote_largest(1.0)

    def _smaller_fragments(self) -> list[int]:
        fragments, sizes = np.unique(self._graph.fragments, return_counts=True)
        return [int(fragment) for fragment in fragments[np.argsort(sizes, kind="stable")[:-1]]]

    def _join_at_last(self, fragment: int) -> bool:
        """Its views are tried again, since another fragment may have come to show them only later."""
        graph, references, joiner = self._graph, self._references, self.joiner
        own = [node for node in references.by_node if graph.fragments[node] == fragment]
        by_corners = (joiner.by_corners(graph, references, node) for node in references.varied(own, _LAST_TRIES))
        spots = references.varied(own, 1 + len(own) // _LAST_TRIES)
        by_shape = (joiner.by_shape(graph, references, node, last_chance=True) for node in spots)
        if joint := next(filter(None, chain(by_corners, by_shape)), None):
            self._join(graph, references, joint)
        return joint is not None

    def _collect(self) -> None:
        if self._running:
            (future, twin, shared_edges), self._running = self._running, None
            future.result()
            self._graph.adopt(twin, shared_edges)

    def _work(self, graph: PoseGraph, references: References, nodes: list[int], ties: list[Edge]) -> None:
        fresh, self._edges_seen = graph.edges[self._edges_seen :], len(graph.edges)
        for tie in ties:
            if graph.fragments[tie.first] == graph.fragments[tie.second]:
                graph.connect(tie)
                fresh.append(tie)
            else:
                fresh += self._join(graph, references, tie)
        for node in nodes:
            if node in references.by_node:
                self._level(graph, graph.fragments == graph.fragments[node])
                joiner = self.joiner
                if not self.closes_loops:
                    continue
                if edge := joiner.by_corners(graph, references, node) or joiner.by_shape(graph, references, node):
                    fresh += self._join(graph, references, edge)
                else:
                    fresh += self._close(graph, references, node)
        self._relax(graph, fresh, nodes[-1] if nodes else ties[-1].second)
        if self._owns_frame:
            graph.promote_largest()

    def _relax(self, graph: PoseGraph, fresh: list[Edge], node: int) -> None:
        """Optimise no more than need be: all of a loop, else only the surroundings, and all as the graph grows."""
        misfits = [(misfit(graph, edge), min(edge.first, edge.second)) for edge in fresh]
        starts = [start for gap, start in misfits if exceeds(gap, SMALL_DRIFT)] + _lean_starts(graph, node)
        if not starts and not any(exceeds(gap, _WORTH_OPTIMISING) for gap, _ in misfits):
            return
        free = np.arange(len(graph)) > min(starts, default=len(graph))
        free[list(graph.drift_bounds(node, LOCAL_DRIFT_M))[:_SURROUNDINGS]] = True
        if len(graph) >= _GROWTH * self._size_when_whole:
            free[:], self._size_when_whole = True, len(graph)
        optimise(graph, free & graph.movable())

    def _close(self, graph: PoseGraph, references: References, node: int) -> list[Edge]:
        drift = graph.drift_across(node)
        edges = self._finder.examine(graph, references, node, drift)
        for edge in edges:
            graph.connect(edge)
        if loops := [edge for edge in edges if drift[edge.first] > LOCAL_DRIFT_M]:
            logger.info("Closed a loop: the camera had drifted by %.2f m.", misfit(graph, loops[-1])[0])
            graph.propagate_covariances()
            self.loops += 1
        return edges

    def _join(self, graph: PoseGraph, references: References, joint: Edge) -> list[Edge]:
        """Make two fragments one, and tie them wherever else they overlap."""
        known, new = graph.fragments[[joint.first, joint.second]]
        theirs, ours = (np.flatnonzero(graph.fragments == fragment).tolist() for fragment in (known, new))
        motion, moving = correction(graph, joint), graph.fragments == max(known, new)
        graph.move(moving, motion if new > known else inverse(motion))
        graph.fragments[moving] = min(known, new)
        logger.info("Recognised a place: %s.", "back in the map" if min(known, new) == MAIN else "fragments joined")
        graph.connect(joint)
        ties = [
            edge
            for node in references.varied([node for node in ours if node in references.by_node], _LAST_TRIES)
            for edge in revisits(graph, references, node, references.by_node[node].pyramid(), theirs)
        ]
        for edge in ties:
            graph.connect(edge)
        graph.propagate_covariances()
        self.loops += 1
        return [joint, *ties]

    def _level(self, graph: PoseGraph, members: Array) -> None:
        """Turn a whole fragment once its views agree that it leans."""
        nodes = graph.nodes[members]
        theirs = nodes["fragment"][0] == MAIN and not self._owns_frame
        if theirs or np.count_nonzero(nodes["up_weight"] >= SURE_WEIGHT) > _LEVEL_FOR_GOOD:
            return
        up = np.einsum("nij,nj,n->i", nodes["pose"][:, :3, :3], nodes["up"], nodes["up_weight"])
        weight = nodes["up_weight"].sum()
        if weight and math.atan2(math.hypot(up[0], up[1]), up[2]) > max(_WORTH_LEVELLING, 2.0 / math.sqrt(weight)):
            graph.move(members, gravity_alignment(up, nodes["pose"][0, :3, 3]))


def _lean_starts(graph: PoseGraph, node: int) -> list[int]:
    """If a node is sure that it leans, the last one before it that was sure of up."""
    sure = np.flatnonzero((graph.nodes["up_weight"] >= SURE_WEIGHT) & (graph.fragments == graph.fragments[node]))
    if node not in sure or graph.poses[node][2, :3] @ graph.nodes["up"][node] > math.cos(3.0 * _WORTH_LEVELLING):
        return []
    return [int(earlier) for earlier in sure[sure < node][-1:]]
