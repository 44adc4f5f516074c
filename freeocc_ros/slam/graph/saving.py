"""The pose graph's way out of a saved map, and into the next."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import MAIN
from freeocc_ros.core.poses import Pose
from freeocc_ros.slam.graph.pose_graph import Edge, PoseGraph, RelativePose, RelativePoses
from freeocc_ros.slam.graph.references import Reference, References
from freeocc_ros.slam.graph.state import NO_SUBMAP, AnchoredPoses, TrackingState, filled_in
from freeocc_ros.slam.rigid import adjoint, inverse
from freeocc_ros.slam.submaps import UNMOVED_M, Submaps

MAX_KEYFRAMES = 1000  # of some 25 kB each
MAX_EARLIER_POSES = 1 << 18
_FEWEST_OF_A_FRAGMENT = 8
_SAME_VIEW_M = 0.6


class SavedGraph:
    """The map's own keyframes come back fixed. Its detached parts come back as if this run had lost them, so that they
    join as soon as they are recognised."""

    def __init__(
        self, graph: PoseGraph, references: References, submaps: Submaps, saved: TrackingState, start: Pose | None
    ) -> None:
        """Fills an empty graph. `start`, a pose in the map, becomes the last fixed node."""
        self._graph, self._references, self._submaps, self._saved = graph, references, submaps, saved
        in_map, self._nodes = saved.keyframes.fragments == MAIN, np.zeros(len(saved.keyframes), np.int64)
        self._restore_keyframes(np.flatnonzero(in_map))
        if start is not None:
            graph.add_root(start)
        graph.fixed = len(graph)
        self._restore_keyframes(np.flatnonzero(~in_map))
        self._fixed_edges = in_map[saved.edges].any(axis=1)
        for row in np.flatnonzero(~self._fixed_edges):
            first, second = self._nodes[saved.edges[row]].tolist()
            graph.connect(Edge(first, second, graph.offset(first, second), saved.information[row]))
        graph.propagate_covariances()
        self._restore_anchors(saved.anchors[saved.anchors.fragments != MAIN])

    def share_submaps(self) -> None:
        """Let this run fuse into the map's own submaps, which never move, so that a revisit adds none."""
        graph, anchors = self._graph, self._saved.anchors[self._saved.anchors.fragments == MAIN]
        self._submaps.restore(anchors.submaps.tolist(), [graph.on_the_map(pose) for pose in anchors.poses])

    def state(self, path: RelativePoses) -> TrackingState:
        """What was saved, with all that this run has added and moved."""
        graph, saved, kept = self._graph, self._saved, self._chosen()
        submaps = np.full(len(graph), NO_SUBMAP)
        submaps[list(self._submaps.of_node)] = list(self._submaps.of_node.values())
        submaps[self._nodes] = saved.keyframes.submaps
        submaps = filled_in(submaps, graph.fragments, (submaps != NO_SUBMAP) | (np.arange(len(graph)) < graph.fixed))
        anchors = self._submaps.anchors()
        anchors = saved.anchors[~np.isin(saved.anchors.submaps, anchors.submaps)] + anchors
        earlier = _thinned(len(saved.frames))
        frames = saved.frames[earlier].following(saved.anchors, anchors, UNMOVED_M)[0]
        return TrackingState(
            np.concatenate([saved.stamps[earlier], path.labels()]),
            frames + AnchoredPoses(path.poses(), path.fragments(), submaps[path.nodes()]),
            AnchoredPoses(graph.poses[kept], graph.fragments[kept], submaps[kept]),
            [self._references.by_node[node].snapshot for node in kept.tolist()],
            *self._edges_between(kept),
            anchors,
        )

    def _restore_keyframes(self, rows: Array) -> None:
        keyframes = self._saved.keyframes
        for row in rows.tolist():
            self._nodes[row] = node = self._graph.add_root(keyframes.poses[row], keyframes.fragments[row])
            self._references.by_node[node] = Reference(self._saved.snapshots[row])

    def _restore_anchors(self, anchors: AnchoredPoses) -> None:
        """Each hangs on the nearest of its own keyframes, or else of its fragment's."""
        keyframes, found = self._saved.keyframes, {}
        for pose, fragment, submap in zip(anchors.poses, anchors.fragments, anchors.submaps.tolist(), strict=True):
            if len(rows := np.flatnonzero(keyframes.fragments == fragment)):
                distances = np.linalg.norm(keyframes.poses[rows, :3, 3] - pose[:3, 3], axis=1)
                row = rows[np.lexsort((distances, keyframes.submaps[rows] != submap))[0]]
                found[submap] = RelativePose(int(self._nodes[row]), inverse(keyframes.poses[row]) @ pose)
        self._submaps.restore(list(found), list(found.values()))

    def _chosen(self) -> Array:
        """The nodes whose views are saved. Past the limit, each fragment gets its share of them."""
        nodes = np.array([node for node in sorted(self._references.by_node) if not self._repeats(node)], np.int64)
        fragments, chosen = self._graph.fragments[nodes], []
        for fragment in np.unique(fragments):
            own = nodes[fragments == fragment].tolist()
            chosen += self._references.varied(own, max(MAX_KEYFRAMES * len(own) // len(nodes), _FEWEST_OF_A_FRAGMENT))
        return np.array(sorted(chosen), np.int64)

    def _repeats(self, node: int) -> bool:
        """Whether the saved map has a view from about there already."""
        graph = self._graph
        new = node >= graph.fixed > 0 and graph.fragments[node] == MAIN
        return new and bool(self._references.nearest(graph.poses[node], range(graph.fixed), 1, _SAME_VIEW_M))

    def _edges_between(self, kept: Array) -> tuple[Array, Array]:
        """The graph contracted onto these nodes: each other node merges into the nearest of them along the edges."""
        graph, saved, fixed = self._graph, self._saved, self._fixed_edges
        pairs = np.array([*self._nodes[saved.edges[fixed]], *((e.first, e.second) for e in graph.edges)], np.int64)
        if not (len(pairs) and len(kept)):
            return np.zeros((0, 2), np.int64), np.zeros((0, 6, 6))
        informations = [*saved.information[fixed], *(edge.information for edge in graph.edges)]
        links = sparse.csr_matrix((np.ones(len(pairs)), pairs.T), shape=(len(graph),) * 2)
        hops, _, owners = dijkstra(links, False, kept, return_predecessors=True, unweighted=True, min_only=True)
        ends, lengths = owners[pairs], 1 + hops[pairs].sum(axis=1)
        rows = np.flatnonzero(ends[:, 0] != ends[:, 1])
        rows = rows[np.argsort(lengths[rows], kind="stable")]
        rows = np.sort(rows[np.unique(np.sort(ends[rows], axis=1), axis=0, return_index=True)[1]])
        information = np.reshape([informations[row] / lengths[row] for row in rows], (-1, 6, 6))
        for index in np.flatnonzero(ends[rows, 0] != pairs[rows, 0]):
            into_first = adjoint(graph.offset(pairs[rows[index], 0], ends[rows[index], 0]))
            information[index] = into_first.T @ information[index] @ into_first
        return np.searchsorted(kept, ends[rows]), information


def _thinned(count: int) -> Array:
    """The rows of a path that are kept. While there are too many, every second one of the older half goes."""
    rows = np.arange(count)
    while len(rows) > MAX_EARLIER_POSES:
        rows = np.concatenate([rows[: len(rows) // 2 : 2], rows[len(rows) // 2 :]])
    return rows
