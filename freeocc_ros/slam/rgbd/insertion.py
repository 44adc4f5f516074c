"""Making a frame a place: a node of the graph with a view to align to."""

import functools
import math

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import MAIN, Frame
from freeocc_ros.slam.alignment.features import Features, detect
from freeocc_ros.slam.alignment.pyramid import Level, build_pyramid
from freeocc_ros.slam.alignment.template import MAX_DEPTH_M, Template, build_template
from freeocc_ros.slam.graph.database import Snapshot
from freeocc_ros.slam.graph.pose_graph import PoseGraph, RelativePose
from freeocc_ros.slam.graph.references import Reference, References
from freeocc_ros.slam.gravity import SURE_WEIGHT, Up, first_pose, measure_up
from freeocc_ros.slam.rgbd.background import split_background
from freeocc_ros.slam.rigid import tidied

_MIN_READINGS = 0.05  # of the image
_MIN_SIDE_PX = 32


class View:
    """A frame, and what is worked out from it for tracking."""

    def __init__(self, frame: Frame, depth: Array) -> None:
        self.frame = frame
        self.pyramid = build_pyramid(Level(frame.camera, cv2.cvtColor(frame.colour, cv2.COLOR_RGB2GRAY), depth))
        coarse = self.pyramid[0].depth
        readings = np.sort(coarse[(coarse > 0) & (coarse < MAX_DEPTH_M)])
        self.blank = min(depth.shape) < _MIN_SIDE_PX or len(readings) < _MIN_READINGS * coarse.size
        self.distance = 0.0 if self.blank else float(readings[len(readings) // 2])

    @functools.cached_property
    def features(self) -> Features:
        return detect(self.pyramid[-1])


class KeyframeInserter:
    def __init__(self, graph: PoseGraph, references: References, first_fragment: int) -> None:
        self._graph = graph
        self._references = references
        self._next_fragment = first_fragment
        self._background: tuple[Level, int] | None = None  # and the node from which it is seen
        self._tilt_variance = math.inf  # gathered since up was last known for sure

    def begin_fragment(self, view: View) -> int:
        odometry, template = view.frame.odometry_pose, build_template(view.pyramid)
        up = measure_up(view.frame, template[-1].surfaces, None, math.inf)
        node = self._graph.add_root(first_pose(up.direction) if odometry is None else odometry, self._next_fragment)
        self._next_fragment += 1
        self._background, self._tilt_variance = (split_background(view.pyramid, None, np.eye(4))[1], node), math.inf
        self._record(node, view, template, up)
        return node

    def extend(self, view: View, relative: RelativePose, information: Array) -> int:
        graph = self._graph
        node = graph.add(RelativePose(relative.node, tidied(relative.offset)), information)
        earlier, seen_from = self._background or (None, node)
        still, background = split_background(view.pyramid, earlier, graph.offset(node, seen_from))
        self._background, template = (background, node), build_template(still)
        if math.isinf(self._tilt_variance) and self._level_already(node):
            self._tilt_variance = 0.0
        self._tilt_variance += np.linalg.inv(information)[:3, :3].trace()
        up = measure_up(view.frame, template[-1].surfaces, graph.poses[node][2, :3], math.sqrt(self._tilt_variance))
        self._record(node, view, template, up)
        return node

    def _level_already(self, node: int) -> bool:
        fragment = self._graph.fragments[node]
        weights = self._graph.nodes["up_weight"][self._graph.fragments == fragment]
        return bool(weights.max() >= SURE_WEIGHT or (self._graph.fixed and fragment == MAIN))

    def _record(self, node: int, view: View, template: Template, up: Up) -> None:
        self._graph.nodes["up"][node], self._graph.nodes["up_weight"][node] = up.direction, up.weight
        if up.weight >= SURE_WEIGHT:
            self._tilt_variance = 0.0
        self._references.add(node, Reference(Snapshot.of(view.pyramid[-1]), template))
