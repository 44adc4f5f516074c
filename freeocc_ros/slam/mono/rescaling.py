"""Changes the unit of length at some keyframes, for all that they hold."""

import functools
from dataclasses import replace

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.slam.alignment.features import Features
from freeocc_ros.slam.graph.database import Snapshot
from freeocc_ros.slam.graph.pose_graph import PoseGraph
from freeocc_ros.slam.graph.references import Reference, References
from freeocc_ros.slam.mono.landmarks import EMPTY, Landmarks


def stretch_about(graph: PoseGraph, nodes: Array, pivot: int, factor: float) -> None:
    """Multiply the distances of some nodes from one that stays where it is."""
    centre = graph.poses[pivot, :3, 3].copy()
    graph.poses[nodes, :3, 3] = centre + factor * (graph.poses[nodes, :3, 3] - centre)


def stretch_depths(marks: Landmarks, references: References, factors: Array) -> None:
    """Multiply the depths of the landmarks and the reference keyframes, by a factor for each node."""
    for slot in np.flatnonzero(marks.nodes != EMPTY).tolist():
        marks.stretch(slot, factors[marks.nodes[slot]])
    marks.typical /= factors[-1]
    for node, reference in references.by_node.items():
        if factors[node] != 1.0:
            references.by_node[node] = _StretchedReference(reference, float(factors[node]))


class _StretchedReference(Reference):
    """Packs its depth anew only when asked for it: a long loop has too many to do between two frames."""

    def __init__(self, original: Reference, factor: float) -> None:
        self._original: Reference = original
        self._factor: float = factor
        if isinstance(original, _StretchedReference):
            self._original, self._factor = original._original, original._factor * factor
        self.ready = None

    @functools.cached_property
    def snapshot(self) -> Snapshot:  # type: ignore[override]
        return self._original.snapshot.scaled(self._factor)

    @functools.cached_property
    def features(self) -> Features:
        return replace(self._original.features, depths=self._original.features.depths * self._factor)
