"""The poses that can be corrected, and what ties them together. Every frame and submap hangs on one of them."""

import copy
import functools
import heapq
import logging
import math
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from freeocc_ros.core.arrays import Array, with_room
from freeocc_ros.core.frames import MAIN
from freeocc_ros.core.poses import Pose, separation
from freeocc_ros.slam.rigid import carried, inverse, position_sigma

logger = logging.getLogger(__name__)

_NODE = np.dtype(
    [
        ("pose", "f8", (4, 4)),  # in the frame of its fragment
        ("fragment", "i8"),
        ("parent", "i8"),  # the node from which it was first placed, or -1
        ("up", "f8", 3),  # as measured, in the camera's axes
        ("up_weight", "f8"),  # 1/rad², 0 without a measurement
        ("covariance", "f8", (6, 6)),  # of a twist in its own axes, against the fragment's origin or a saved map
        ("stretch", "f8"),  # the product of the factors by which the lengths at this node alone have grown
    ]
)
_OUTGROWN = 3
_DRIFT_PER_M, _DRIFT_PER_RAD = 0.05, 0.05  # m; several times what tracking or wheel odometry should show


@dataclass(frozen=True)
class RelativePose:
    """A camera pose that follows its node through every correction."""

    node: int
    offset: Pose  # node_from_camera


@dataclass(frozen=True)
class Edge:
    first: int
    second: int
    offset: Pose  # first_from_second
    information: Array  # (6, 6), of a twist applied on the left of `offset`

    @functools.cached_property
    def covariance(self) -> Array:
        return np.linalg.inv(self.information)

    @property
    def drift_bound(self) -> float:
        """How wrong it could plausibly be, in metres."""
        metres, radians = separation(np.eye(4), self.offset)
        doubt = position_sigma(self.covariance)
        return _DRIFT_PER_M * metres + _DRIFT_PER_RAD * radians + doubt


def stretched(poses: Array, factor: float | Array) -> Array:
    """(..., 4, 4) poses with their positions multiplied."""
    result = poses.copy()
    result[..., :3, 3] *= np.asarray(factor)[..., None]
    return result


class PoseGraph:
    def __init__(self) -> None:
        self.edges: list[Edge] = []
        self.revision = 0  # rises whenever nodes move
        self.fixed = 0  # so many first nodes belong to a saved map, and never move
        self.scaled = True  # false while the unit of length is not known to be the metre
        self.growth = 1.0  # the product of all `rescale` factors
        self._nodes = np.zeros(0, _NODE)
        self._links: list[tuple[tuple[int, float], ...]] = []

    def __len__(self) -> int:
        return len(self._links)

    @property
    def nodes(self) -> Array:
        return self._nodes[: len(self)]

    @property
    def poses(self) -> Array:
        return self.nodes["pose"]

    @property
    def fragments(self) -> Array:
        return self.nodes["fragment"]

    def add_root(self, pose: Pose, fragment: int = MAIN) -> int:
        node = len(self)
        self._nodes = with_room(self._nodes, node + 1)
        self._nodes[node] = pose, fragment, -1, (0.0, 0.0, 0.0), 0.0, 0.0, 1.0
        self._links.append(())
        return node

    def add(self, relative: RelativePose, information: Array) -> int:
        node = self.add_root(self.pose_of(relative), self.fragments[relative.node])
        self._nodes["parent"][node] = relative.node
        self.connect(Edge(relative.node, node, relative.offset, information))
        self._inherit_covariance(self.edges[-1], node)
        return node

    def connect(self, edge: Edge) -> None:
        self.edges.append(edge)
        self.link(edge.first, edge.second, edge.drift_bound)

    def link(self, first: int, second: int, drift_bound: float) -> None:
        self._links[first] += ((second, drift_bound),)
        self._links[second] += ((first, drift_bound),)

    def linked(self, first: int, second: int) -> bool:
        return any(other == second for other, _ in self._links[first])

    def root_of(self, node: int) -> int:
        """The first node of its fragment."""
        return int(np.argmax(self.fragments == self.fragments[node]))

    def pose_of(self, relative: RelativePose) -> Pose:
        return np.asarray(self.poses[relative.node] @ relative.offset)

    def on_the_map(self, pose: Pose) -> RelativePose:
        """Hung on the nearest node of the saved map."""
        node = int(np.linalg.norm(self.poses[: self.fixed, :3, 3] - pose[:3, 3], axis=1).argmin())
        return RelativePose(node, np.linalg.solve(self.poses[node], pose))

    def offset(self, first: int, second: int) -> Pose:
        """first_from_second."""
        return np.asarray(inverse(self.poses[first]) @ self.poses[second])

    def drift_bounds(self, start: int, limit: float = math.inf) -> dict[int, float]:
        """How far each node may have drifted from this one, the least first, up to a limit."""
        found: dict[int, float] = {}
        queue = [(0.0, start)]
        while queue:
            drift_bound, node = heapq.heappop(queue)
            if node not in found:
                found[node] = drift_bound
                for other, more in self._links[node]:
                    if other not in found and drift_bound + more <= limit:
                        heapq.heappush(queue, (drift_bound + more, other))
        return found

    def drift_across(self, start: int) -> dict[int, float]:
        """`drift_bounds` for a whole fragment. A saved map has no edges: drift counts from where it was entered."""
        bounds = self.drift_bounds(start)
        entered = min((bound for node, bound in bounds.items() if node < self.fixed), default=math.inf)
        own = np.flatnonzero(self.fragments == self.fragments[start]).tolist()
        return {node: bounds.get(node, entered) for node in own}

    def propagate_covariances(self) -> None:
        """Give each node that of its surest chain of edges, which bounds what all of them together would give."""
        edges: dict[int, list[Edge]] = defaultdict(list)
        for edge in self.edges:
            edges[edge.first].append(edge)
            edges[edge.second].append(edge)
        origins = np.flatnonzero(~self.movable()).tolist()
        self.nodes["covariance"][origins] = 0.0
        queue, done = [(0.0, node, -1, 0) for node in origins], set()
        while queue:
            _, node, before, index = heapq.heappop(queue)
            if node not in done:
                done.add(node)
                if before >= 0:
                    self._inherit_covariance(edges[before][index], node)
                variance = self.nodes["covariance"][node].trace()
                for index, edge in enumerate(edges[node]):
                    if (other := edge.first + edge.second - node) not in done:
                        heapq.heappush(queue, (variance + edge.covariance.trace(), other, node, index))

    def movable(self) -> Array:
        """A mask of all but a saved map's nodes and the first of each fragment."""
        free = np.arange(len(self)) >= self.fixed
        free[np.unique(self.fragments, return_index=True)[1]] = False
        return free

    def _inherit_covariance(self, edge: Edge, node: int) -> None:
        covariances = self.nodes["covariance"]
        if node == edge.second:
            covariances[node] = carried(covariances[edge.first] + edge.covariance, inverse(edge.offset))
        else:
            covariances[node] = carried(covariances[edge.second], edge.offset) + edge.covariance

    def move(self, nodes: Array, motion: Array) -> None:
        """Apply one motion, or one each, in the fragment's frame."""
        self.poses[nodes] = motion @ self.poses[nodes]
        self.revision += 1

    def rescale(self, metres_per_unit: float) -> None:
        """Turn all lengths into metres. Tables of placements follow; a RelativePose held elsewhere does not."""
        self.poses[:] = stretched(self.poses, metres_per_unit)
        self.edges = [replace(edge, offset=stretched(edge.offset, metres_per_unit)) for edge in self.edges]
        self.scaled, self.growth, self.revision = True, self.growth * metres_per_unit, self.revision + 1

    def stretch(self, factors: Array) -> None:
        """Multiply the size of what hangs on each node. The nodes stay where they are."""
        self.nodes["stretch"] *= factors
        self.revision += 1

    def growth_at(self, nodes: Array | int) -> Array:
        return np.asarray(self.growth * self.nodes["stretch"][nodes])

    def promote_largest(self, ratio: float = _OUTGROWN) -> None:
        """A run that was lost soon after its start would otherwise end with next to no map."""
        fragments, sizes = np.unique(self.fragments, return_counts=True)
        if sizes.max() > ratio * (sizes[0] + 1):
            largest = fragments[sizes.argmax()]
            main, promoted = self.fragments == MAIN, self.fragments == largest
            self.fragments[main], self.fragments[promoted] = largest, MAIN
            self.revision += 1
            logger.warning("The part mapped since tracking was lost has outgrown the first, and is now the map.")

    def copy(self) -> "PoseGraph":
        twin = copy.copy(self)
        twin.edges, twin._links, twin._nodes = self.edges.copy(), self._links.copy(), self.nodes.copy()
        return twin

    def adopt(self, twin: "PoseGraph", shared_edges: int) -> None:
        """Take what a copy has learnt. Nodes that were added here meanwhile follow their parents."""
        for edge in twin.edges[shared_edges:]:
            self.connect(edge)
        if twin.revision == self.revision:
            return
        before = self.poses.copy()
        self.nodes[: len(twin)], self.revision = twin.nodes, twin.revision
        for node in range(len(twin), len(self)):
            if (parent := self.nodes["parent"][node]) >= 0:
                self.poses[node] = self.poses[parent] @ inverse(before[parent]) @ before[node]
                self.fragments[node] = self.fragments[parent]


class RelativePoses:
    """A table of labelled placements. Past `limit` rows, every second one of the older half is dropped."""

    def __init__(self, graph: PoseGraph, limit: int) -> None:
        self._graph = graph
        self._limit = limit
        self._rows = np.zeros(0, [("label", "f8"), ("node", "i8"), ("offset", "f8", (4, 4))])
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def append(self, label: float, relative: RelativePose) -> None:
        if self._count == self._limit:
            half = self._count // 2
            kept = np.concatenate([self._rows[:half:2], self._rows[half : self._count]])
            self._count = len(kept)
            self._rows[: self._count] = kept
        growth = self._graph.growth_at(relative.node)
        self._rows = with_room(self._rows, self._count + 1)
        self._rows[self._count] = label, relative.node, stretched(relative.offset, 1.0 / growth)
        self._count += 1

    def labels(self) -> Array:
        return self._rows["label"][: self._count].copy()

    def nodes(self) -> Array:
        return self._rows["node"][: self._count]

    def poses(self) -> Array:
        offsets = stretched(self._rows["offset"][: self._count], self._graph.growth_at(self.nodes()))
        return np.asarray(self._graph.poses[self.nodes()] @ offsets)

    def fragments(self) -> Array:
        return np.asarray(self._graph.fragments[self.nodes()])
