"""The views that the graph's nodes were taken from."""

import functools
from collections.abc import Iterable

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.poses import Pose, separation
from freeocc_ros.core.view_descriptors import most_varied, view_descriptors
from freeocc_ros.slam.alignment.depth_frame import DepthFrame
from freeocc_ros.slam.alignment.features import Features, detect, likeness
from freeocc_ros.slam.alignment.pyramid import Pyramid, build_pyramid
from freeocc_ros.slam.alignment.template import Split, Template, build_template
from freeocc_ros.slam.alignment.thumbnail import FARTHEST_M, OUTLINE, Thumbnail
from freeocc_ros.slam.dynamics.segments import dominant
from freeocc_ros.slam.graph.database import Snapshot
from freeocc_ros.slam.graph.pose_graph import PoseGraph, RelativePose
from freeocc_ros.slam.rigid import exceeds, inverse

MAX_PLACES = 4000  # of some 60 kB each
_SPACING_M = 0.8
_LEAST_IN_VIEW = 4
_ON_NODE = (1e-3, 1e-3)
_AT_THE_LENS_M = 0.7  # a wall this close may block the view between two points of an outline
_READY = 96  # templates of some 300 kB each


class Reference:
    def __init__(self, snapshot: Snapshot, template: Template | None = None) -> None:
        self.snapshot = snapshot
        self.ready = template

    @functools.cached_property
    def features(self) -> Features:
        return detect(self.snapshot.level())

    @functools.cached_property
    def outline(self) -> Array:
        """Its thumbnail's, which is kept when the thumbnail is not."""
        return _thumbnail(self).outline

    def pyramid(self) -> Pyramid:
        return build_pyramid(self.snapshot.level())

    def template(self) -> Template:
        return self.ready or build_template(self.pyramid())


@functools.lru_cache(256)  # of some 80 kB each
def _thumbnail(reference: Reference) -> Thumbnail:
    return Thumbnail.of(reference.snapshot.level())


class References:
    """Bounded: past the limit, the views most like others are forgotten."""

    def __init__(self, graph: PoseGraph, by_node: dict[int, Reference]) -> None:
        self.by_node = by_node
        self._graph = graph
        self._ready: dict[int, Reference] = {}  # least recently used first
        self._split: tuple[int, Split | None] = -1, None

    def add(self, node: int, reference: Reference) -> None:
        if len(self.by_node) >= MAX_PLACES:
            kept = self.varied(list(self.by_node), MAX_PLACES * 9 // 10)
            self.by_node = {node: self.by_node[node] for node in kept} | self._ready
        self.by_node[node] = reference
        if reference.ready:
            self.template(node)

    def add_if_new(self, relative: RelativePose, view: DepthFrame) -> None:
        """For poses from elsewhere: a sparse set of views checks them, and lets a later run find itself in this map."""
        node = relative.node
        on_node = node not in self.by_node and not exceeds(separation(np.eye(4), relative.offset), _ON_NODE)
        if not on_node or view.blank:
            return
        own = np.flatnonzero(self._graph.fragments == self._graph.fragments[node]).tolist()
        if not self.nearest(self._graph.poses[node], own, 1, _SPACING_M):
            self.add(node, Reference(Snapshot.of(view.still[-1])))

    def template(self, node: int) -> Template:
        """Like the reference's own method, but the result stays ready for a while."""
        self._ready.pop(node, None)
        reference = self._ready[node] = self.by_node[node]
        reference.ready = reference.template()
        if len(self._ready) > _READY:
            self._ready.pop(next(iter(self._ready))).ready = None
        return reference.ready

    def split(self, node: int) -> Split | None:
        """Its template with the things that could drag an alignment set apart; None if there are none."""
        if self._split[0] != node:
            small = self.thumbnail(node)
            mask = dominant(small, self._graph.poses[node][2, :3])
            self._split = node, Split.of(self.template(node), mask, small.camera) if mask.any() else None
        return self._split[1]

    def nearest(self, pose: Pose, among: Iterable[int], count: int, within: float) -> list[int]:
        """Those that should see most of what this pose sees."""
        nodes = np.array([node for node in among if node in self.by_node], int)
        distances = np.linalg.norm(view_descriptors(self._graph.poses[nodes]) - view_descriptors(pose), axis=1)
        return _first(nodes[distances < within], distances[distances < within], count)

    def in_view(self, view: Thumbnail, pose: Pose, among: Iterable[int], count: int) -> list[int]:
        """Those that have most to say of a view, from whichever side: each has the other's surfaces before it."""
        nodes = np.array([node for node in among if node in self.by_node], int)
        nodes = nodes[np.linalg.norm(self._graph.poses[nodes, :3, 3] - pose[:3, 3], axis=1) < 1.5 * FARTHEST_M]
        outlines = np.reshape([self.by_node[node].outline for node in nodes], (-1, 4, OUTLINE))
        motions = inverse(pose) @ self._graph.poses[nodes]
        # The two cameras are taken to be alike.
        points = np.concatenate([motions @ outlines, np.linalg.inv(motions) @ view.outline], axis=2)[:, :3]
        u, v, z = np.moveaxis(view.camera.matrix @ points, 1, 0)
        ahead = (z < FARTHEST_M) & (u > 0) & (u < view.camera.width * z) & (v > 0) & (v < view.camera.height * z)
        shown = (ahead | (np.linalg.norm(points, axis=1) < _AT_THE_LENS_M)).sum(axis=1)
        return _first(nodes[shown >= _LEAST_IN_VIEW], -shown[shown >= _LEAST_IN_VIEW], count)

    def thumbnail(self, node: int) -> Thumbnail:
        return _thumbnail(self.by_node[node])

    def most_alike(self, view: Features, among: Iterable[int], count: int) -> list[int]:
        nodes = np.array([node for node in among if node in self.by_node], int)
        return _first(nodes, -likeness(view, [self.by_node[node].features for node in nodes]), count)

    def varied(self, nodes: list[int], count: int) -> list[int]:
        return [nodes[index] for index in most_varied(self._graph.poses[nodes], count)]


def _first(nodes: Array, keys: Array, count: int) -> list[int]:
    return [int(node) for node in nodes[np.argsort(keys, kind="stable")[:count]]]
