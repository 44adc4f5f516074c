"""Where the camera was, by TF and by an odometry topic."""

import logging
from bisect import bisect_right
from collections import defaultdict
from typing import Any

from freeocc_ros.core.config.input import InputConfig
from freeocc_ros.core.poses import Pose
from freeocc_ros.recordings.capture import pose_fault
from freeocc_ros.recordings.sync.frame_names import FrameNames, is_odom
from freeocc_ros.recordings.sync.messages import frame_name, frame_of, sample_of, stamp_of
from freeocc_ros.recordings.sync.pose_buffer import LIVE_CAPACITY, PoseBuffer, Sample, is_lost, pose_of
from freeocc_ros.recordings.sync.stamps import LeapFilter
from freeocc_ros.recordings.sync.tf_tree import Transforms

log = logging.getLogger(__name__)

MAX_CORRECTION_AGE_S = 30.0
_LOST_COVARIANCE = 9999.0  # RTAB-Map's odometry says so
_OTHER_CLOCK_S = 10.0


class PoseSources:
    """`camera` is always the frame that the colour images name."""

    def __init__(self, config: InputConfig, transforms: Transforms) -> None:
        self.transforms = transforms
        self.names = FrameNames(config)
        self._leaps = LeapFilter()
        self._ranks: dict[str, int] = {}
        self._faults: dict[str, str] = {}  # why a sample was dropped, by its moving frame
        self._spans: dict[str, tuple[float, float]] = {}  # the first and the last stamp, by fixed frame
        self._corrections: dict[tuple[str, str], PoseBuffer] = defaultdict(lambda: PoseBuffer(LIVE_CAPACITY))
        self._odometry = PoseBuffer(LIVE_CAPACITY)  # from the topic
        self._odometry_frames: tuple[str, str] | None = None  # its parent and child

    def add_transforms(self, transforms: list[Any], static: bool, topic: str) -> None:
        """Where two topics place one frame, the robot's own namespace wins over the shared one."""
        rank = topic.count("/", 1)
        for transform in transforms:
            parent, child = frame_of(transform), frame_name(transform.child_frame_id)
            if rank < (best := self._ranks.setdefault(child, rank)):
                continue
            if rank > best:
                self._ranks[child] = rank
                self.clear()
            sample = sample_of(transform.transform.translation, transform.transform.rotation)
            self.names.add(parent, child, None if static else sample)
            if static or self._admit(parent, child, stamp_of(transform), sample):
                self.transforms.add(transform, static)
                if not static and (child == self.names.odom or is_odom(child)):
                    self._corrections[parent, child].add(stamp_of(transform), sample)

    def add_odometry(self, message: Any) -> None:
        self._odometry_frames = frame_of(message), frame_name(message.child_frame_id)
        sample = sample_of(message.pose.pose.position, message.pose.pose.orientation)
        lost = message.pose.covariance[0] == _LOST_COVARIANCE and not any(sample[:3])
        if self._admit(*self._odometry_frames, stamp_of(message), sample) and not lost:
            self._odometry.add(stamp_of(message), sample)

    def clear(self) -> None:
        self.transforms.clear()
        self._corrections.clear()
        self._odometry = PoseBuffer(LIVE_CAPACITY)

    def resolve_names(self, camera: str) -> None:
        self.names.resolve(camera, self._topic_frame(camera))

    def why_unusable(self, camera: str, stamp: float) -> str:
        """Of poses that have come, but give the camera none. Empty if there are none, or they may be only late."""
        above, topic = self.names.ancestry(camera), self._odometry_frames
        topic_frame = self._topic_frame(camera)
        moving = [*above, *([topic[1]] if topic else [])]
        fault = next((self._faults[frame] for frame in moving if frame in self._faults), "")
        if fault and (topic_frame or self.names.odom) not in self._spans:
            return fault
        if self.has_odometry(camera):
            fixed = self.names.odom if self.has_odometry_in_tf(camera) else topic_frame or ""
            span = self._spans.get(fixed, (stamp, stamp))
            gap = max(min(span) - stamp, stamp - max(span))
            advice = "Give both one clock (use_sim_time)."
            return f"The stamps of odometry are {gap:.0f} s from the images'. {advice}" if gap > _OTHER_CLOCK_S else ""
        links = [*self.names.fixed_links(), *([topic] if topic else [])]
        for parent, _ in links:
            if parent in above:
                return (
                    f"TF has the camera's pose in {parent}, and not in {self.names.map}. Set input.map_frame to that."
                )
        for parent, child in links[-1:]:
            top = f"{camera}, which hangs on {above[-1]}" if len(above) > 1 else camera or "images that name no frame"
            advice = "Publish the missing link, and record /tf_static."
            return f"There are poses of {child} in {parent}, but TF does not join that to {top}. {advice}"
        return ""

    def has_map(self, camera: str) -> bool:
        topic_frame = self._topic_frame(camera)
        return self._joins(self.names.map, camera) or bool(topic_frame and self._joins(self.names.map, topic_frame))

    def has_odometry_in_tf(self, camera: str) -> bool:
        return self._joins(self.names.odom, camera)

    def has_odometry(self, camera: str) -> bool:
        return self.has_odometry_in_tf(camera) or self._topic_frame(camera) not in (None, self.names.map)

    def odometry_pose(self, camera: str, stamp: float) -> Pose | None:
        if self.has_odometry_in_tf(camera):
            return self.between(self.names.odom, camera, stamp)
        return self._topic_pose(camera, stamp) if self.has_odometry(camera) else None

    def map_pose(self, camera: str, stamp: float, may_wait: bool) -> Pose | None:
        """None while it is not known. With `may_wait`, also while a newer `map` to `odom` is due."""
        topic_frame = self._topic_frame(camera)
        corrections = self._corrections.get((self.names.map, self.names.odom))
        if corrections and (self.has_odometry_in_tf(camera) or topic_frame == self.names.odom):
            return _product(_correction(corrections, stamp, may_wait), self.odometry_pose(camera, stamp))
        if topic_frame and not self._joins(self.names.map, camera):
            return _product(self.between(self.names.map, topic_frame, stamp), self._topic_pose(camera, stamp))
        return self.between(self.names.map, camera, stamp)

    def between(self, target: str, source: str, stamp: float) -> Pose | None:
        """target_from_source, by TF."""
        return pose_of((0, 0, 0, 0, 0, 0, 1)) if target == source else self.transforms.lookup(target, source, stamp)

    def _joins(self, target: str, source: str) -> bool:
        return target == source or self.transforms.connected(target, source)

    def _admit(self, parent: str, child: str, stamp: float, sample: Sample) -> bool:
        if is_lost(sample):
            if child not in self._faults:
                self._faults[child] = f"The pose of {child} in {parent} {pose_fault(pose_of(sample))}"
                log.warning("%s Such poses are left out.", self._faults[child])
            return False
        self._spans[parent] = self._spans.get(parent, (stamp,))[0], stamp
        return self._leaps.passes(child, stamp)

    def _topic_frame(self, camera: str) -> str | None:
        """The fixed frame of the odometry topic, if TF joins its moving frame to the camera."""
        if self._odometry_frames and self._joins(self._odometry_frames[1], camera):
            return self._odometry_frames[0]
        return None

    def _topic_pose(self, camera: str, stamp: float) -> Pose | None:
        if self._odometry_frames is None:
            return None
        return _product(self._odometry.settled_at(stamp), self.between(self._odometry_frames[1], camera, stamp))


def _correction(corrections: PoseBuffer, stamp: float, may_wait: bool) -> Pose | None:
    """`map` to `odom` holds until the next one. It jumps, so a blend of two would be wrong in both."""
    stamps = corrections.stamps
    # SLAM nodes date theirs ahead, so the first frames can precede them all.
    index = max(bisect_right(stamps, stamp) - 1, 0)
    next_due = stamps[-1] + (0.9 * (stamps[-1] - stamps[-2]) if len(stamps) > 1 else 0.0)
    if (may_wait and stamp > next_due) or abs(stamp - stamps[index]) > MAX_CORRECTION_AGE_S:
        return None
    return pose_of(corrections.samples[index])


def _product(first: Pose | None, second: Pose | None) -> Pose | None:
    return None if first is None or second is None else first @ second
