"""Masks the robot's own body in one sensor's frames."""

import logging
from dataclasses import replace

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import Frame, Keyframe
from freeocc_ros.slam.dynamics.body import BodyFinder, tolerance
from freeocc_ros.slam.dynamics.footprint import Footprint
from freeocc_ros.slam.graph.pose_graph import PoseGraph, RelativePose

logger = logging.getLogger(__name__)

_NOWHERE = np.float32(1e6)
_MARGIN = np.ones((3, 3), np.uint8)  # a pixel of the finder's images: edges are smeared, in depth and in colour


class SelfFilter:
    """Call `masked` with each frame, and `observe` once that frame has a pose."""

    def __init__(self, graph: PoseGraph, footprint: Footprint | None) -> None:
        self._graph, self._footprint = graph, footprint
        self._finder: BodyFinder | None = None
        self._frame: Frame | None = None
        self._mask: Array | None = None
        self._warned = False

    def masked(self, frame: Frame) -> Frame:
        """With no depth on the body. What is nearer than the body, as a hand over the deck is, stays."""
        self._frame, self._mask = frame, None
        if frame.depth is None:
            return frame
        if self._finder is None or self._finder.camera != frame.camera:
            self._finder = BodyFinder(self._graph, frame.camera)
        stride, body = self._finder.stride, self._finder.depth
        if self._footprint and frame.mount is not None:
            small = frame.depth[::stride, ::stride]
            body = np.where(self._footprint.covers(frame.camera.strided(stride), small, frame.mount), small, body)
        elif self._footprint and not self._warned:
            self._warned = True
            logger.warning("robot.footprint masks nothing while TF does not join input.base_frame to the camera.")
        if not body.any():
            return frame
        nearest = cv2.erode(np.where(body > 0, body - 2.0 * tolerance(body), _NOWHERE), _MARGIN)
        rows, columns = ((np.arange(side) + stride // 2) // stride for side in frame.depth.shape)
        nearest = nearest.take(columns, axis=1, mode="clip").take(rows, axis=0, mode="clip")
        self._mask = (frame.depth >= nearest) | ((frame.depth == 0) & (nearest < _NOWHERE))
        return replace(frame, depth=frame.depth * ~self._mask)

    def observe(self, relative: RelativePose) -> None:
        if self._finder and self._frame and self._frame.depth is not None:
            self._finder.observe(self._frame, relative)

    def completed(self, keyframe: Keyframe) -> Keyframe:
        """The last frame's keyframe, with the mask, and with what the map has wrongly kept of the body."""
        if self._finder is None or self._frame is None or keyframe.stamp != self._frame.stamp:
            return keyframe
        body = self._finder.take_fused(keyframe.viewpoint.pose)
        return replace(keyframe, moving=either(keyframe.moving, self._mask), body=body)


def either(first: Array | None, second: Array | None) -> Array | None:
    return second if first is None else first if second is None else first | second
