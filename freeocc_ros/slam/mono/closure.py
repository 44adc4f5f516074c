"""Closes the loop that a new keyframe completes, or joins the two fragments that it shows to overlap."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import MAIN
from freeocc_ros.slam.graph.loops import LOCAL_DRIFT_M, LoopFinder, correction, explained, misfit, unambiguous
from freeocc_ros.slam.graph.optimiser import optimise
from freeocc_ros.slam.graph.pose_graph import Edge, PoseGraph, stretched
from freeocc_ros.slam.graph.references import References
from freeocc_ros.slam.mono.landmarks import Landmarks
from freeocc_ros.slam.mono.rescaling import stretch_about, stretch_depths
from freeocc_ros.slam.mono.revisits import Revisit, find_revisits, looks_different
from freeocc_ros.slam.mono.scale_drift import MEASURED, UNTIED, spread_scale
from freeocc_ros.slam.mono.views import MonoView
from freeocc_ros.slam.rigid import inverse

logger = logging.getLogger(__name__)

_MOST_SURPRISE = 5.0  # standard deviations
_FIRST_NODES = 3
_SAME_UNIT = 0.1  # as a logarithm


@dataclass(frozen=True)
class Closure:
    known: int  # the reference keyframe to which the new one has been tied
    factor: float  # by which the lengths at the new one have grown


class LoopCloser:
    def __init__(
        self, graph: PoseGraph, references: References, marks: Landmarks, scale_sigmas: Mapping[int, float]
    ) -> None:
        self.loops = 0
        self.waiting = False  # for a second view of what the last keyframe showed
        self.in_a_twin: set[int] = set()  # the fragments that have seen a mere copy of something mapped
        self._graph = graph
        self._references = references
        self._marks = marks
        self._scale_sigmas = scale_sigmas
        self._loops, self._joins = LoopFinder(), LoopFinder()

    def examine(self, node: int, view: MonoView) -> Closure | None:
        graph, bounds = self._graph, self._graph.drift_across(node)
        self.waiting = False
        own = graph.fragments == graph.fragments[node]
        drift = {other: bounds[other] for other in self._references.by_node if own[other]}
        strangers = [other for other in self._references.by_node if not own[other]]
        distant = [other for other, bound in drift.items() if bound > LOCAL_DRIFT_M]
        for among in (strangers, distant):
            found = find_revisits(graph, self._references, self._marks, node, view, among)
            if found and unambiguous(graph, [revisit.edge for revisit in found]):
                best = found[0]
                factors = self._join(best) if among is strangers else self._close(best, drift[best.edge.first])
                if factors is not None:
                    self.loops += 1
                    return Closure(best.edge.first, float(factors[node]))
        return None

    def _close(self, revisit: Revisit, drift_bound: float) -> Array | None:
        """Returns the factors by which the nodes' lengths have grown, unless the loop is refused."""
        graph, edge = self._graph, revisit.edge
        members = graph.fragments == graph.fragments[edge.second]
        free = members & (np.arange(len(graph)) >= max(edge.first + 1, graph.fixed))
        drift = spread_scale(graph, free, self._scale_sigmas, revisit)
        rescaled = graph.copy()
        rescaled.poses[:, :3, 3] = drift.positions
        plausible = drift.surprise < _MOST_SURPRISE and explained(rescaled, edge, drift_bound)
        if not (plausible and self._confirmed(self._loops, revisit)):
            return None
        logger.info("Closed a loop: the camera had drifted by %.2f m.", misfit(graph, edge)[0])
        graph.poses[:] = rescaled.poses
        self._tie(edge, drift.factors)
        optimise(graph, free)
        return drift.factors

    def _join(self, revisit: Revisit) -> Array | None:
        """Likewise. The younger fragment takes the older one's frame and unit."""
        graph, edge = self._graph, revisit.edge
        by_odometry = self._scale_sigmas.get(edge.second) == MEASURED and abs(math.log(revisit.scale)) < _SAME_UNIT
        scale = 1.0 if by_odometry else revisit.scale
        known, new = graph.fragments[[edge.first, edge.second]]
        if known > new:
            scale = 1.0 / scale
            edge = Edge(edge.second, edge.first, inverse(stretched(edge.offset, scale)), edge.information)
        moving = graph.fragments == max(known, new)
        joined = graph.copy()
        joined.poses[moving] = stretched(graph.poses[moving], scale)
        joined.move(moving, correction(joined, edge))
        if looks_different(joined, self._references, edge):
            self.in_a_twin.add(int(new))
            return None
        # One that has lost its scale on the way has no single factor. Any fragment starts without one.
        broken = any(self._scale_sigmas.get(node) == UNTIED for node in np.flatnonzero(moving)[_FIRST_NODES:].tolist())
        if broken or not self._confirmed(self._joins, revisit):
            return None
        graph.poses[:] = joined.poses
        graph.fragments[moving] = min(known, new)
        self._tie(edge, factors := np.where(moving, scale, 1.0))
        logger.info("Recognised a view: %s.", "back in the map" if min(known, new) == MAIN else "fragments joined")
        return factors

    def _confirmed(self, finder: LoopFinder, revisit: Revisit) -> bool:
        """Two views can agree only once the steps between them are in the reference keyframe's unit."""
        twin, node = self._graph.copy(), revisit.edge.second
        stretch_about(twin, np.array(list(twin.drift_bounds(node, LOCAL_DRIFT_M))), node, revisit.scale)
        self.waiting = not finder.confirmed(twin, [revisit.edge], node)
        return not self.waiting

    def _tie(self, edge: Edge, factors: Array) -> None:
        graph = self._graph
        stretch_depths(self._marks, self._references, factors)
        # Bundle adjustment has moved the nodes since their edges were made, and it knows better.
        graph.edges = [replace(old, offset=graph.offset(old.first, old.second)) for old in graph.edges]
        graph.connect(edge)
        graph.stretch(factors)
