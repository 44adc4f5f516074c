"""The poses that can be corrected. Every frame and every submap hangs on one of them."""

from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.arrays import Array, with_room
from freeocc_ros.core.poses import Pose


@dataclass(frozen=True)
class Placement:
    """A camera pose that follows its node through every correction."""

    node: int
    offset: Pose  # node_from_camera


class Graph:
    """Camera poses along the way, each in the frame of its fragment."""

    def __init__(self) -> None:
        self._poses = np.zeros((0, 4, 4))
        self._fragments = np.zeros(0, np.int64)
        self._count = 0
        self.revision = 0  # rises whenever nodes move

    def __len__(self) -> int:
        return self._count

    @property
    def poses(self) -> Array:
        return self._poses[: self._count]

    @property
    def fragments(self) -> Array:
        return self._fragments[: self._count]

    def add(self, pose: Pose, fragment: int = 0) -> int:
        node = self._count
        self._count += 1
        self._poses, self._fragments = with_room(self._poses, self._count), with_room(self._fragments, self._count)
        self._poses[node], self._fragments[node] = pose, fragment
        return node

    def pose_of(self, placement: Placement) -> Pose:
        return np.asarray(self._poses[placement.node] @ placement.offset)


class Placements:
    """A growing table of placements."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._rows = np.zeros(0, [("label", "f8"), ("node", "i8"), ("offset", "f8", (4, 4))])
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def append(self, label: float, placement: Placement) -> None:
        self._rows = with_room(self._rows, self._count + 1)
        self._rows[self._count] = label, placement.node, placement.offset
        self._count += 1

    def labels(self) -> Array:
        return self._rows["label"][: self._count].copy()

    def poses(self) -> Array:
        rows = self._rows[: self._count]
        return np.asarray(self._graph.poses[rows["node"]] @ rows["offset"])

    def fragments(self) -> Array:
        return np.asarray(self._graph.fragments[self._rows["node"][: self._count]])
