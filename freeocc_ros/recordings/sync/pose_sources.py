"""Where the camera was, by TF and by an odometry topic."""

from bisect import bisect_right
from typing import Any

from freeocc_ros.core.config.input import InputConfig
from freeocc_ros.core.poses import Pose
from freeocc_ros.recordings.sync.messages import frame_name, frame_of, sample_of, stamp_of
from freeocc_ros.recordings.sync.pose_buffer import LIVE_CAPACITY, PoseBuffer, pose_of
from freeocc_ros.recordings.sync.tf_tree import Transforms

MAX_CORRECTION_AGE_S = 30.0


class PoseSources:
    """`camera` is always the name of the colour camera's optical frame."""

    def __init__(self, config: InputConfig, transforms: Transforms) -> None:
        self.transforms = transforms
        self.map_frame, self.odom_frame = frame_name(config.map_frame), frame_name(config.odom_frame)
        self._corrections = PoseBuffer(LIVE_CAPACITY)  # map_from_odom
        self._odometry = PoseBuffer(LIVE_CAPACITY)  # from the topic
        self._odometry_frames: tuple[str, str] | None = None  # its parent and child

    def add_transforms(self, transforms: list[Any], static: bool) -> None:
        for transform in transforms:
            self.transforms.add(transform, static)
            link = frame_of(transform), frame_name(transform.child_frame_id)
            if not static and link == (self.map_frame, self.odom_frame):
                motion = transform.transform
                self._corrections.add(stamp_of(transform), sample_of(motion.translation, motion.rotation))

    def add_odometry(self, message: Any) -> None:
        self._odometry_frames = frame_of(message), frame_name(message.child_frame_id)
        self._odometry.add(stamp_of(message), sample_of(message.pose.pose.position, message.pose.pose.orientation))

    def clear(self) -> None:
        self.transforms.clear()
        self._corrections, self._odometry = PoseBuffer(LIVE_CAPACITY), PoseBuffer(LIVE_CAPACITY)

    def has_map(self, camera: str) -> bool:
        topic_frame = self._topic_frame(camera)
        return self._joins(self.map_frame, camera) or bool(topic_frame and self._joins(self.map_frame, topic_frame))

    def has_odometry_in_tf(self, camera: str) -> bool:
        return self._joins(self.odom_frame, camera)

    def has_odometry(self, camera: str) -> bool:
        return self.has_odometry_in_tf(camera) or self._topic_frame(camera) not in (None, self.map_frame)

    def odometry_pose(self, camera: str, stamp: float) -> Pose | None:
        if self.has_odometry_in_tf(camera):
            return self.between(self.odom_frame, camera, stamp)
        return self._topic_pose(camera, stamp) if self.has_odometry(camera) else None

    def map_pose(self, camera: str, stamp: float, may_wait: bool) -> Pose | None:
        """None while it is not known. With `may_wait`, also while a newer `map` to `odom` is due."""
        topic_frame = self._topic_frame(camera)
        if self._corrections.stamps and (self.has_odometry_in_tf(camera) or topic_frame == self.odom_frame):
            return _product(self._correction(stamp, may_wait), self.odometry_pose(camera, stamp))
        if topic_frame and not self._joins(self.map_frame, camera):
            return _product(self.between(self.map_frame, topic_frame, stamp), self._topic_pose(camera, stamp))
        return self.between(self.map_frame, camera, stamp)

    def between(self, target: str, source: str, stamp: float) -> Pose | None:
        """target_from_source, by TF."""
        return pose_of((0, 0, 0, 0, 0, 0, 1)) if target == source else self.transforms.lookup(target, source, stamp)

    def _joins(self, target: str, source: str) -> bool:
        return target == source or self.transforms.connected(target, source)

    def _correction(self, stamp: float, may_wait: bool) -> Pose | None:
        """`map` to `odom` holds until the next one. It jumps, so a blend of two would be wrong in both."""
        stamps = self._corrections.stamps
        # SLAM nodes date theirs ahead, so the first frames can precede them all.
        index = max(bisect_right(stamps, stamp) - 1, 0)
        next_due = stamps[-1] + (0.9 * (stamps[-1] - stamps[-2]) if len(stamps) > 1 else 0.0)
        if (may_wait and stamp > next_due) or abs(stamp - stamps[index]) > MAX_CORRECTION_AGE_S:
            return None
        return pose_of(self._corrections.samples[index])

    def _topic_frame(self, camera: str) -> str | None:
        """The fixed frame of the odometry topic, if TF joins its moving frame to the camera."""
        if self._odometry_frames and self._joins(self._odometry_frames[1], camera):
            return self._odometry_frames[0]
        return None

    def _topic_pose(self, camera: str, stamp: float) -> Pose | None:
        if self._odometry_frames is None:
            return None
        return _product(self._odometry.settled_at(stamp), self.between(self._odometry_frames[1], camera, stamp))


def _product(first: Pose | None, second: Pose | None) -> Pose | None:
    return None if first is None or second is None else first @ second
