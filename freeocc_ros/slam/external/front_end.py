"""Poses that someone else has worked out, and may correct later."""

import logging
import math

import numpy as np

from freeocc_ros.core.frames import Frame, Trajectory
from freeocc_ros.core.poses import Pose, separation
from freeocc_ros.slam.alignment.depth_frame import DepthFrame
from freeocc_ros.slam.external.corrections import beyond_drift, follow_path, spread_jump
from freeocc_ros.slam.external.handover import hand_over
from freeocc_ros.slam.external.support import was_carried
from freeocc_ros.slam.front_end import Estimate, Failure
from freeocc_ros.slam.graph.loops import LOCAL_DRIFT_M
from freeocc_ros.slam.graph.pose_graph import PoseGraph, RelativePose, RelativePoses
from freeocc_ros.slam.rigid import exceeds, information, inverse
from freeocc_ros.slam.verification import MapCheck

logger = logging.getLogger(__name__)

NODE_SPACING = (0.3, math.radians(30.0))
JUMP = (0.08, math.radians(2.0))  # less than this is a localiser's jitter
_CALM = (0.01, math.radians(0.25))  # from one frame to the next
_LONGEST_JUMP_S = 1.5  # TF interpolates, so a jump can take as long as its source's period
_STEP_INFORMATION = information((0.003, 0.003))
_CROWD = 3  # nodes within their spacing
_LEAP = (0.3, math.radians(10.0))  # more than a camera drifts in
_JUST_M = 2.0  # so many metres


class ExternalFrontEnd:
    """Takes each frame's map pose. Where there has never been one, odometry's frame is the map's.

    When `map` to `odom` moves, the robot was carried, or its drift was corrected, or it is now mislocalised. The last
    frame tells the first from the others, and the map tells those two apart. Until that is known, frames go by
    odometry, in step with the map so far.
    """

    def __init__(self, graph: PoseGraph, check: MapCheck, last: RelativePose | None = None) -> None:
        """`last` is where another front end has left the camera."""
        self.loops = 0
        self.drifts = False
        self._graph = graph
        self._check = check
        self._has_map = self._odometry_only = False
        self._last = last
        self._odometry: Pose | None = None  # of the last frame
        self._settled: Pose | None = None  # the map_from_odom that the graph agrees with
        self._given: Pose | None = None  # the last frame's map_from_odom
        self._calm: Frame | None = None  # the last frame at which the two were the same
        self._stepped = self._refused = False
        self._corrected = len(graph)  # the node at the last correction
        self._pinned = graph.fixed - 1  # the last node that a saved map has borne out

    def locate(self, frame: Frame) -> Estimate | Failure:
        if frame.map_pose is not None and frame.odometry_pose is not None and self._odometry_only:
            camera = self._attached(frame.odometry_pose)
            self._last = hand_over(self._graph, camera, frame.map_pose)
        self._odometry_only = not self._has_map and frame.map_pose is None and frame.odometry_pose is not None
        self._has_map |= frame.map_pose is not None
        pose = frame.map_pose if self._has_map else frame.odometry_pose
        if pose is None:
            return "lost"
        if self._graph.fixed and self._check.since_recognised == 0.0:
            self._pinned = len(self._graph) - 1
        self._refused = False
        if self._has_map and frame.odometry_pose is not None:
            self.drifts = True
            pose = self._steadied(frame, pose, frame.odometry_pose)
        self._last = self._attached(pose)
        return "mislocalised" if self._refused else Estimate(self._last)

    def follow_path(self, path: Trajectory, frames: RelativePoses) -> None:
        if self._last is None or not frames:
            return
        before = self._graph.pose_of(self._last)
        if follow_path(self._graph, frames, path):
            self.drifts, self._corrected = True, self._last.node
            if self._settled is not None:
                self._settled = self._graph.pose_of(self._last) @ inverse(before) @ self._settled

    def finish(self) -> None:
        if not self._refused:
            self._settle()

    def _steadied(self, frame: Frame, pose: Pose, odometry: Pose) -> Pose:
        given = pose @ inverse(odometry)
        if self._settled is None or self._given is None or self._calm is None or self._restarted(pose, odometry):
            self._settled, self._given, self._odometry, self._calm = given, given, None, frame
        stepping = exceeds(separation(self._given @ odometry, pose), _CALM)
        self._stepped |= stepping
        held = self._settled @ odometry
        apart = exceeds(separation(held, pose), JUMP)
        if apart and _is_covered(frame):  # nothing can tell what this is
            self._given, self._odometry = given, odometry
            return held
        carried = apart and self._stepped and self._was_carried(self._calm, self._settled, frame, held, pose)
        # Apart without a step: the corrected path came first, and TF is yet to follow.
        waiting = stepping or (apart and not self._stepped)
        due = not waiting or not 0.0 <= frame.stamp - self._calm.stamp < _LONGEST_JUMP_S
        self._refused = apart and not carried and self._is_wrong(frame, held, pose)
        if carried or (due and not self._refused):
            if apart and not carried:
                self._settle()
            self._settled, self._stepped, apart = given, False, False
            self._calm = self._calm if _is_covered(frame) else frame
        elif self._refused:
            self._calm = frame
        self._given, self._odometry = given, odometry
        return held if apart else pose

    def _restarted(self, pose: Pose, odometry: Pose) -> bool:
        """Whether odometry has started afresh."""
        if self._odometry is None or self._given is None:
            return False
        return separation(self._odometry, odometry)[0] > 0.25 + 3.0 * separation(self._given @ self._odometry, pose)[0]

    def _was_carried(self, before: Frame, settled: Pose, frame: Frame, held: Pose, pose: Pose) -> bool:
        """Also if that was earlier, and the localiser has only now caught up."""
        assert before.odometry_pose is not None
        start = settled @ before.odometry_pose
        return self._check.displaced or was_carried(before, start, DepthFrame(frame), held, pose)

    def _is_wrong(self, frame: Frame, held: Pose, pose: Pose) -> bool:
        """Whether the map speaks for the pose before a jump, and against the one after it."""
        graph, gap = self._graph, separation(held, pose)
        if self._last is None or not exceeds(gap, _LEAP) or frame.depth is None:
            return False
        if not graph.fixed and beyond_drift(graph, self._last.node, gap[0]):
            return False  # all of the map will move
        view = DepthFrame(frame)
        before, after = (self._check.verdict(view, each, self._last.node, steady=True) for each in (held, pose))
        if after.recognised:
            return False
        return before.recognised or self._check.since_recognised < _JUST_M or after.contradicted > before.contradicted

    def _settle(self) -> None:
        """Move the graph so that the last frame lies where it was said to be."""
        if self._last is None or self._given is None or self._odometry is None:
            return
        graph = self._graph
        held, wanted = graph.pose_of(self._last), self._given @ self._odometry
        if exceeds(gap := separation(held, wanted), JUMP):
            logger.info("The outside pose jumped by %.2f m; the map follows.", gap[0])
            if self._last.node < len(graph) - 1 or self._last.node <= self._pinned:
                self._last = RelativePose(graph.add(self._last, _STEP_INFORMATION), np.eye(4))
            spread_jump(graph, self._last.node, wanted @ inverse(held), self._corrected, self._pinned)
            self._corrected = self._last.node
            self.loops += 1

    def _attached(self, pose: Pose) -> RelativePose:
        graph = self._graph
        if self._last is None:
            return RelativePose(graph.add_root(pose), np.eye(4))
        relative = RelativePose(self._last.node, inverse(graph.poses[self._last.node]) @ pose)
        if not exceeds(separation(np.eye(4), relative.offset), NODE_SPACING):
            return relative
        if (known := self._known_node(pose, self._last.node)) is not None:
            return RelativePose(known, inverse(graph.poses[known]) @ pose)
        node = graph.add(relative, _STEP_INFORMATION)
        graph.poses[node] = pose
        return RelativePose(node, np.eye(4))

    def _known_node(self, pose: Pose, last: int) -> int | None:
        """An earlier one at this pose, so that the graph grows with the area and not with time.

        A correction could not part the two visits again, so they must be known to agree, or be one visit too many.
        """
        graph = self._graph
        near = np.linalg.norm(graph.poses[:, :3, 3] - pose[:3, 3], axis=1) < NODE_SPACING[0]
        near[: graph.fixed] = False
        near &= graph.fragments == graph.fragments[last]
        nodes = [
            n for n in np.flatnonzero(near).tolist() if not exceeds(separation(graph.poses[n], pose), NODE_SPACING)
        ]
        if not (len(nodes) >= _CROWD or self._check.since_recognised < NODE_SPACING[0]):
            nodes = sorted(graph.drift_bounds(last, LOCAL_DRIFT_M).keys() & set(nodes)) if nodes else []
        return nodes[-1] if nodes else None


def _is_covered(frame: Frame) -> bool:
    return frame.depth is not None and not frame.depth[::8, ::8].any()
