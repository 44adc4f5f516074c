"""The views that the graph's nodes were taken from."""

import functools
from collections.abc import Iterable

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import MAIN, Frame
from freeocc_ros.core.poses import Pose
from freeocc_ros.core.view_descriptors import most_varied, view_descriptors
from freeocc_ros.slam.alignment.features import Features, detect, likeness
from freeocc_ros.slam.alignment.pyramid import Level, Pyramid, build_pyramid
from freeocc_ros.slam.alignment.template import Template, build_template
from freeocc_ros.slam.graph.database import MAX_SNAPSHOTS, RelocalisationDatabase, Snapshot
from freeocc_ros.slam.graph.pose_graph import PoseGraph

MAX_PLACES = 4000  # of some 60 kB each
_SPACING_M = 0.8
_READY = 96  # templates of some 300 kB each


class Reference:
    def __init__(self, snapshot: Snapshot, template: Template | None = None) -> None:
        self.snapshot = snapshot
        self.ready = template

    @functools.cached_property
    def features(self) -> Features:
        return detect(self.snapshot.level())

    def pyramid(self) -> Pyramid:
        return build_pyramid(self.snapshot.level())

    def template(self) -> Template:
        return self.ready or build_template(self.pyramid())


class References:
    """Bounded: past the limit, the views most like others are forgotten."""

    def __init__(self, graph: PoseGraph, by_node: dict[int, Reference]) -> None:
        self.by_node = by_node
        self._graph = graph
        self._ready: dict[int, Reference] = {}  # least recently used first

    @classmethod
    def recall(cls, graph: PoseGraph, memory: RelocalisationDatabase) -> "References":
        """Fill an empty graph from a saved map."""
        references = {
            graph.add_root(pose): Reference(view) for pose, view in zip(memory.poses, memory.snapshots, strict=True)
        }
        graph.fixed = len(graph)
        return cls(graph, references)

    def memory(self) -> RelocalisationDatabase:
        nodes = self._varied([node for node in self.by_node if self._graph.fragments[node] == MAIN], MAX_SNAPSHOTS)
        return RelocalisationDatabase(self._graph.poses[nodes], [self.by_node[node].snapshot for node in nodes])

    def add(self, node: int, place: Reference) -> None:
        if len(self.by_node) >= MAX_PLACES:
            kept = self._varied(list(self.by_node), MAX_PLACES * 9 // 10)
            self.by_node = {node: self.by_node[node] for node in kept} | self._ready
        self.by_node[node] = place
        if place.ready:
            self.template(node)

    def add_if_new(self, node: int, frame: Frame) -> None:
        """For poses from elsewhere: a sparse set of views lets a later run track itself in this map."""
        if frame.depth is not None and not self.nearest(self._graph.poses[node], self.by_node, 1, _SPACING_M):
            grey = cv2.cvtColor(frame.colour, cv2.COLOR_RGB2GRAY)
            self.add(node, Reference(Snapshot.of(Level(frame.camera, grey, frame.depth))))

    def template(self, node: int) -> Template:
        """Like the place's own method, but the result stays ready for a while."""
        self._ready.pop(node, None)
        place = self._ready[node] = self.by_node[node]
        place.ready = place.template()
        if len(self._ready) > _READY:
            self._ready.pop(next(iter(self._ready))).ready = None
        return place.ready

    def nearest(self, pose: Pose, among: Iterable[int], count: int, within: float) -> list[int]:
        """The places that should see most of what this pose sees."""
        nodes = np.array([node for node in among if node in self.by_node], int)
        distances = np.linalg.norm(view_descriptors(self._graph.poses[nodes]) - view_descriptors(pose), axis=1)
        return _first(nodes[distances < within], distances[distances < within], count)

    def most_alike(self, view: Features, among: Iterable[int], count: int) -> list[int]:
        nodes = np.array([node for node in among if node in self.by_node], int)
        return _first(nodes, -likeness(view, [self.by_node[node].features for node in nodes]), count)

    def _varied(self, nodes: list[int], count: int) -> list[int]:
        return [nodes[index] for index in most_varied(self._graph.poses[nodes], count)]


def _first(nodes: Array, keys: Array, count: int) -> list[int]:
    return [int(node) for node in nodes[np.argsort(keys, kind="stable")[:count]]]
