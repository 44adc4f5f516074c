"""The robot's depth sensors. One tracks, and the others are placed by its poses."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from freeocc_ros.core.config import Config
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import SAME_SHOT_S, Frame, Keyframe, OtherView
from freeocc_ros.core.poses import Pose, separation
from freeocc_ros.slam.alignment.depth_frame import DepthFrame
from freeocc_ros.slam.consistency.check import ConsistencyCheck
from freeocc_ros.slam.dynamics.detector import MotionDetector
from freeocc_ros.slam.dynamics.footprint import Footprint
from freeocc_ros.slam.dynamics.self_filter import SelfFilter, either
from freeocc_ros.slam.exposure import Exposure
from freeocc_ros.slam.graph.pose_graph import PoseGraph, RelativePose
from freeocc_ros.slam.keyframes import LEAP, REST_S, KeyframePolicy
from freeocc_ros.slam.rigid import exceeds, from_twist, inverse, to_twist

_LONGEST_GAP_S = 0.35  # between two poses of the tracking camera, for one in between to be known
_RECENT_POSES = 64

MakeKeyframe = Callable[[Frame], Keyframe]
"""With the next id, and the tracking camera's viewpoint."""


class _OtherSensor:
    def __init__(self, config: Config, graph: PoseGraph, footprint: Footprint | None) -> None:
        self.policy = KeyframePolicy(config.map.max_range)
        self.consistency = ConsistencyCheck(config.input)
        self._graph, self._every_frame = graph, config.slam.every_frame
        self._filter, self._detector, self._exposure = SelfFilter(graph, footprint), MotionDetector(graph), Exposure()
        self._last: tuple[float, Pose] | None = None

    def is_due(self, stamp: float, pose: Pose) -> bool:
        """Views that come faster than keyframes may are not even looked at."""
        last = self._last
        if last and abs(stamp - last[0]) < REST_S and not exceeds(separation(last[1], pose), LEAP):
            return self._every_frame
        self._last = stamp, pose
        return True

    def keyframe(self, other: OtherView, relative: RelativePose, make: MakeKeyframe) -> Keyframe | None:
        frame, pose = self._filter.masked(other.frame), self._graph.pose_of(relative)
        self._filter.observe(relative)
        assert frame.depth is not None
        if coloured := bool(frame.colour.size):
            self._exposure.observe(frame)
        colour = frame.colour if coloured else np.zeros((*frame.depth.shape, 3), np.uint8)
        view = DepthFrame(replace(frame, colour=colour).readings_only())
        self._detector.mark(view, relative)
        moving = None if view.moving is None else view.moving_in(view.level)
        if other.shared:
            shared = np.zeros(frame.depth.shape, bool)
            shared[other.shared] = True
            frame, moving = replace(frame, depth=frame.depth * ~shared), either(moving, shared)
        if not (self._every_frame or self.policy.wants(frame, pose, view.moving is not None)):
            return None
        keyframe, trusted = make(frame), coloured and self._exposure.settled
        viewpoint = replace(keyframe.viewpoint, pose=pose)
        return self._filter.completed(
            replace(keyframe, viewpoint=viewpoint, colour_trusted=trusted, moving=moving, sensor=other.sensor)
        )


class Sensors:
    """Call `masked` with each frame. If it gets a pose, call `place`, and then `keyframes`."""

    def __init__(self, config: Config, graph: PoseGraph) -> None:
        self._config, self._graph = config, graph
        self._footprint = Footprint(corners, config.robot.height) if (corners := config.robot.corners) else None
        self._filter = SelfFilter(graph, self._footprint)
        self._others: dict[str, _OtherSensor] = {}
        self._recent: deque[tuple[float, RelativePose]] = deque(maxlen=_RECENT_POSES)
        self._views: tuple[OtherView, ...] = ()
        self._placed: list[tuple[OtherView, RelativePose]] = []

    def masked(self, frame: Frame) -> Frame:
        """The tracking camera's own view, without the robot's body."""
        self._views, self._placed = frame.others, []
        return self._filter.masked(replace(frame, others=()) if frame.others else frame)

    def place(self, stamp: float, relative: RelativePose) -> None:
        """Raises `UserError` while another camera's images deny the poses that its mount gives it."""
        self._filter.observe(relative)
        if self._recent and stamp <= self._recent[-1][0]:
            self._recent.clear()
        self._recent.append((stamp, relative))
        for view in self._views:
            if tracking := self._relative_at(view.frame.stamp):
                if view.sensor not in self._others:
                    self._others[view.sensor] = _OtherSensor(self._config, self._graph, self._footprint)
                placed = RelativePose(tracking.node, tracking.offset @ view.offset)
                if self._others[view.sensor].is_due(view.frame.stamp, pose := self._graph.pose_of(placed)):
                    self._placed.append((view, placed))
                    self._check(view, pose)

    def keyframes(self, own: list[Keyframe], make: MakeKeyframe) -> list[Keyframe]:
        """The tracking camera's, and then those that the other sensors add."""
        keyframes = [self._filter.completed(keyframe) for keyframe in own]
        others = (self._others[view.sensor].keyframe(view, relative, make) for view, relative in self._placed)
        return [*keyframes, *filter(None, others)]

    def forget_views(self) -> None:
        for sensor in self._others.values():
            sensor.policy = KeyframePolicy(self._config.map.max_range)

    def finish(self) -> None:
        for name, sensor in self._others.items():
            try:
                sensor.consistency.finish()
            except UserError as error:
                raise _blamed(name, error) from error

    def _check(self, view: OtherView, pose: Pose) -> None:
        if not view.frame.colour.size:
            return
        try:
            self._others[view.sensor].consistency.observe(replace(view.frame.readings_only(), map_pose=pose), None)
        except UserError as error:
            raise _blamed(view.sensor, error) from error

    def _relative_at(self, stamp: float) -> RelativePose | None:
        """The tracking camera's pose, interpolated and never extrapolated."""
        graph, later = self._graph, None
        fragment = graph.fragments[self._recent[-1][1].node]
        for known, relative in reversed(self._recent):
            if graph.fragments[relative.node] != fragment:
                break
            if abs(known - stamp) <= SAME_SHOT_S:
                return relative
            if known < stamp:
                if later is None or later[0] - known > _LONGEST_GAP_S:
                    break
                step = to_twist(inverse(graph.pose_of(relative)) @ graph.pose_of(later[1]))
                partway = from_twist(step * (stamp - known) / (later[0] - known))
                return RelativePose(relative.node, relative.offset @ partway)
            later = known, relative
        return None


def _blamed(sensor: str, error: UserError) -> UserError:
    return UserError(f"In {sensor}, {error} To do without that camera, set input.other_cameras.")
