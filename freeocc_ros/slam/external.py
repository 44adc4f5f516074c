"""Poses that someone else has worked out."""

import math

import numpy as np

from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import separation
from freeocc_ros.slam.graph import Graph, Placement
from freeocc_ros.slam.rigid import exceeds, inverse

NODE_SPACING = (0.3, math.radians(30.0))


class ExternalBackend:
    """Takes each frame's map pose. Where there has never been one, odometry's frame is the map's."""

    def __init__(self, graph: Graph) -> None:
        self.loops = 0
        self._graph = graph
        self._node: int | None = None
        self._has_map = False

    def locate(self, frame: Frame) -> Placement | None:
        self._has_map |= frame.map_pose is not None
        pose = frame.map_pose if self._has_map else frame.odometry_pose
        if pose is None:
            return None
        if self._node is None or exceeds(separation(self._graph.poses[self._node], pose), NODE_SPACING):
            self._node = self._graph.add(pose)
            return Placement(self._node, np.eye(4))
        return Placement(self._node, inverse(self._graph.poses[self._node]) @ pose)

    def finish(self) -> None:
        pass
