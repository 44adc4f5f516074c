"""Poses that someone else has worked out, and may correct later."""

import logging
import math

import numpy as np

from freeocc_ros.core.frames import Frame, Trajectory
from freeocc_ros.core.poses import Pose, separation
from freeocc_ros.slam.external.corrections import follow_path, spread_jump
from freeocc_ros.slam.graph.pose_graph import PoseGraph, RelativePose, RelativePoses
from freeocc_ros.slam.graph.references import References
from freeocc_ros.slam.rigid import exceeds, information, inverse

logger = logging.getLogger(__name__)

NODE_SPACING = (0.3, math.radians(30.0))
JUMP = (0.08, math.radians(2.0))  # less than this is a localiser's jitter
_CALM = (0.01, math.radians(0.25))  # from one frame to the next
_LONGEST_JUMP_S = 1.5  # TF interpolates, so a jump can take as long as its source's period
_STEP_INFORMATION = information((0.003, 0.003))


class ExternalFrontEnd:
    """Takes each frame's map pose. Where there has never been one, odometry's frame is the map's.

    While `map` to `odom` is jumping, frames go by odometry, in step with the map so far. Then all move together.
    """

    def __init__(self, graph: PoseGraph, references: References) -> None:
        self.loops = 0
        self.drifts = False
        self._graph = graph
        self._references = references
        self._has_map = False
        self._last: RelativePose | None = None
        self._odometry: Pose | None = None  # of the last frame
        self._settled: Pose | None = None  # the map_from_odom that the graph agrees with
        self._given: Pose | None = None  # the last frame's map_from_odom
        self._calm_stamp = 0.0
        self._stepped = False
        self._corrected = len(graph)  # the node at the last correction

    def locate(self, frame: Frame) -> RelativePose | None:
        self._has_map |= frame.map_pose is not None
        pose = frame.map_pose if self._has_map else frame.odometry_pose
        if pose is None:
            return None
        if self._has_map and frame.odometry_pose is not None:
            self.drifts = True
            pose = self._steadied(frame.stamp, pose, frame.odometry_pose)
        self._last = self._place(frame, pose)
        return self._last

    def follow_path(self, path: Trajectory, frames: RelativePoses) -> None:
        if self._last is None:
            return
        before = self._graph.pose_of(self._last)
        if follow_path(self._graph, frames, path):
            self.drifts, self._corrected = True, self._last.node
            if self._settled is not None:
                self._settled = self._graph.pose_of(self._last) @ inverse(before) @ self._settled

    def finish(self) -> None:
        self._settle()

    def _steadied(self, stamp: float, pose: Pose, odometry: Pose) -> Pose:
        given = pose @ inverse(odometry)
        if self._settled is None or self._given is None:
            self._settled = self._given = given
            self._calm_stamp = stamp
        elif self._odometry is not None:
            moved = separation(self._given @ self._odometry, pose)[0]
            if separation(self._odometry, odometry)[0] > 0.25 + 3.0 * moved:  # odometry has started afresh
                self._settled, self._given, self._odometry = given, given, None
        stepping = exceeds(separation(self._given @ odometry, pose), _CALM)
        self._stepped |= stepping
        apart = exceeds(separation(self._settled @ odometry, pose), JUMP)
        # Apart without a step: the corrected path came first, and TF is yet to follow.
        waiting = stepping or (apart and not self._stepped)
        if not waiting or not 0.0 <= stamp - self._calm_stamp < _LONGEST_JUMP_S:
            self._settle()
            self._settled, self._calm_stamp, self._stepped, apart = given, stamp, False, False
        self._given, self._odometry = given, odometry
        return self._settled @ odometry if apart else pose

    def _settle(self) -> None:
        """Move the graph so that the last frame lies where it was said to be."""
        if self._last is None or self._given is None or self._odometry is None:
            return
        held, wanted = self._graph.pose_of(self._last), self._given @ self._odometry
        if exceeds(gap := separation(held, wanted), JUMP):
            logger.info("The outside pose jumped by %.2f m; the map follows.", gap[0])
            spread_jump(self._graph, self._last.node, wanted @ inverse(held), self._corrected)
            self._corrected = self._last.node
            self.loops += 1

    def _place(self, frame: Frame, pose: Pose) -> RelativePose:
        graph = self._graph
        if self._last is None:
            node = graph.add_root(pose)
        else:
            relative = RelativePose(self._last.node, inverse(graph.poses[self._last.node]) @ pose)
            if not exceeds(separation(np.eye(4), relative.offset), NODE_SPACING):
                return relative
            node = graph.add(relative, _STEP_INFORMATION)
            graph.poses[node] = pose
        self._references.add_if_new(node, frame)
        return RelativePose(node, np.eye(4))
