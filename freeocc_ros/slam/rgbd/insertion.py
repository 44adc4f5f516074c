"""Making a frame a reference keyframe: a node of the graph with a view to align to."""

import math

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import MAIN
from freeocc_ros.slam.alignment.depth_frame import DepthFrame
from freeocc_ros.slam.graph.database import Snapshot
from freeocc_ros.slam.graph.pose_graph import PoseGraph, RelativePose
from freeocc_ros.slam.graph.references import Reference, References
from freeocc_ros.slam.gravity import SURE_WEIGHT, Up, first_pose, measure_up
from freeocc_ros.slam.rigid import tidied


class KeyframeInserter:
    def __init__(self, graph: PoseGraph, references: References, first_fragment: int) -> None:
        self._graph = graph
        self._references = references
        self._next_fragment = first_fragment
        self._tilt_variance = math.inf  # gathered since up was last known for sure

    def begin_fragment(self, view: DepthFrame) -> int:
        odometry, up = view.frame.odometry_pose, measure_up(view.frame, view.template[-1].surfaces, None, math.inf)
        node = self._graph.add_root(first_pose(up.direction) if odometry is None else odometry, self._next_fragment)
        self._next_fragment += 1
        self._tilt_variance = math.inf
        self._record(node, view, up)
        return node

    def extend(self, view: DepthFrame, relative: RelativePose, covariance: Array) -> int:
        graph = self._graph
        node = graph.add(RelativePose(relative.node, tidied(relative.offset)), np.linalg.inv(covariance))
        if math.isinf(self._tilt_variance) and self._level_already(node):
            self._tilt_variance = 0.0
        self._tilt_variance += covariance[:3, :3].trace()
        expected, doubt = graph.poses[node][2, :3], math.sqrt(self._tilt_variance)
        self._record(node, view, measure_up(view.frame, view.template[-1].surfaces, expected, doubt))
        return node

    def _level_already(self, node: int) -> bool:
        fragment = self._graph.fragments[node]
        weights = self._graph.nodes["up_weight"][self._graph.fragments == fragment]
        return bool(weights.max() >= SURE_WEIGHT or (self._graph.fixed and fragment == MAIN))

    def _record(self, node: int, view: DepthFrame, up: Up) -> None:
        self._graph.nodes["up"][node], self._graph.nodes["up_weight"][node] = up.direction, up.weight
        if up.weight >= SURE_WEIGHT:
            self._tilt_variance = 0.0
        self._references.add(node, Reference(Snapshot.of(view.still[-1]), view.template))
