"""Turns a camera's messages into frames, for bags and for the running robot alike.

Only header stamps decide, and they are the only clock. A frame leaves once no message still to come could change it,
so the order in which topics arrive makes no difference, as long as none lags by more than the patience.
"""

import logging
import math
from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from freeocc_ros.core.config.input import InputConfig
from freeocc_ros.core.poses import OPTICAL_IN, Pose
from freeocc_ros.recordings.capture import Capture, camera_pose, pose_fault
from freeocc_ros.recordings.decoding.depth_units import DepthUnit
from freeocc_ros.recordings.decoding.encodings import RawDecoder, raw_pixels
from freeocc_ros.recordings.decoding.image_messages import decode_colour, decode_depth
from freeocc_ros.recordings.decoding.rig import Rig, coincide
from freeocc_ros.recordings.losses import Losses, NotReadyError
from freeocc_ros.recordings.sync.calibration import Calibration
from freeocc_ros.recordings.sync.camera_axes import CameraAxes
from freeocc_ros.recordings.sync.frame_names import FrameNames
from freeocc_ros.recordings.sync.imu_queue import ImuQueue
from freeocc_ros.recordings.sync.messages import frame_of, stamp_of
from freeocc_ros.recordings.sync.other_cameras import OtherCameras
from freeocc_ros.recordings.sync.pose_lookup import PoseLookup
from freeocc_ros.recordings.sync.pose_sources import PoseSources
from freeocc_ros.recordings.sync.stamps import REPEATS, STEP_BACK_S, JumpFilter, Repeats
from freeocc_ros.recordings.sync.synchroniser import Synchroniser
from freeocc_ros.recordings.sync.tf_tree import TfTree, Transforms
from freeocc_ros.recordings.sync.topics import Topics, is_aligned

log = logging.getLogger(__name__)

DISCOVERY_S = 2.0
"""How long the first frame waits to learn whether there is a map frame, odometry or an IMU."""
_LATE_IMAGES = 10


class FrameAssembler:
    """Not thread-safe, but the captures that it returns may be decoded anywhere."""

    def __init__(
        self,
        config: InputConfig,
        topics: Topics,
        poses: str = "auto",
        *,
        transforms: Transforms | None = None,
        decoder: RawDecoder = raw_pixels,
        patience: float = 1.0,
        discovery: float = DISCOVERY_S,
        live: bool = False,
    ) -> None:
        """`poses` is the setting `slam.poses`. `patience` is how long a frame waits for what is late, in seconds."""
        self.topics = topics
        self.losses = Losses()
        self.received: Counter[str] = Counter()  # messages, by topic
        self.assembled = 0
        self.clock_steps = 0
        self.camera_frame = ""  # as the images name it
        self.obstacle = ""  # what last held a frame up, and the likely fix
        self._unit = DepthUnit(given=config.depth_unit)
        self._inverted = config.invert_poses
        self._decoder, self._patience, self._discovery = decoder, patience, discovery
        self._calibration = Calibration(config, topics)
        self._sources = PoseSources(config, transforms or TfTree())
        self._pose_lookup = PoseLookup(self._sources, poses, expect_odometry_topic=bool(topics.odometry))
        self._imu = ImuQueue(has_gyro="accel" not in topics.imu.lower())
        self._synchroniser = Synchroniser(topics)
        self._axes = CameraAxes(config.camera_axes, self._sources)
        self.others = OtherCameras(config, self._sources, self._axes, decoder, live)
        self._jumps, self._repeats = JumpFilter((topics.colour, topics.depth), self._count_wild), Repeats()
        self._first_stamp = math.inf
        self._received_by_last_frame: Counter[str] = Counter()
        self._old_time, self._late_images_left = math.inf, 0

    @property
    def holding(self) -> bool:
        """Whether a frame waits for some part of it."""
        return self._synchroniser.next_stamp() is not None

    def add(self, topic: str, message: Any) -> list[Capture]:
        """Take a message from any of `topics.types` or of `others`, and return the frames that it completes."""
        self.received[topic] += 1
        return [capture for entry in self._jumps.add(topic, message) for capture in self._take(*entry)]

    def flush(self) -> list[Capture]:
        """Stop waiting: at the end of a bag, or when the camera has fallen silent."""
        return [capture for entry in self._jumps.flush() for capture in self._take(*entry)] + self._release(final=True)

    @property
    def names(self) -> FrameNames:
        return self._sources.names

    def base_from_camera(self, stamp: float) -> Pose | None:
        """Where the camera is on the robot, if TF has the base frame."""
        pose = self._sources.between(self.names.base, self.camera_frame, stamp)
        return None if pose is None or pose_fault(pose) else pose @ self.optical_in_camera(stamp)

    def optical_in_camera(self, stamp: float) -> Pose:
        """The identity, unless `camera_frame` is no optical frame."""
        return OPTICAL_IN[self._axes.of(self.camera_frame, stamp)]

    def refusal(self) -> str:
        """Once a recording has ended: why its frames should not be trusted, if there is a reason."""
        if 4 * self._repeats.count > self.received[self._synchroniser.lead_topic] + 4:
            return REPEATS
        unposed = self.assembled and not self._pose_lookup.found_any
        return self._pose_lookup.why_unusable(self.camera_frame, self._first_stamp) if unposed else ""

    def explain(self) -> str:
        """Why no frames are coming, with the counts since the last one and the likely fix."""
        heard = self.received - self._received_by_last_frame
        images = [topic for topic in (self.topics.colour, self.topics.depth) if topic]
        counts = " and ".join(f"{heard[topic]} on {topic}" for topic in images)
        # A camera that stops leaves a last image or two behind.
        if silent := [topic for topic in images if heard[topic] <= (2 if self.assembled else 0)]:
            fix = "Check that the camera is running, or set input.colour_topic and input.depth_topic."
            if silent == [self.topics.depth] and is_aligned(self.topics.depth):
                fix = "Start the driver with align_depth.enable:=true, or set input.depth_topic."
            return f"No images are coming on {' or '.join(silent)} ({counts}). {fix}"
        return f"Images came ({counts}), but made no frame. {self.obstacle}"

    def _take(self, topic: str, message: Any) -> list[Capture]:
        topics, done = self.topics, []
        self.others.add(topic, message)
        if topic in (topics.colour, topics.depth):
            done = self._add_image(topic, message)
        elif topic in (topics.colour_info, topics.depth_info):
            self._calibration.add(topic, message)
        elif topic in topics.tf_static:
            self._sources.add_transforms(message.transforms, True, topic)
        elif topic in topics.tf:
            self._sources.add_transforms([t for t in message.transforms if self._is_current(t)], False, topic)
        elif topic == topics.odometry and self._is_current(message):
            self._sources.add_odometry(message)
        elif topic == topics.imu and self._is_current(message):
            self._imu.add(message)
        return done + self._release(final=False)

    def _count_wild(self, topic: str) -> None:
        self.losses.add("a wild stamp", count=topic == self._synchroniser.lead_topic)

    def _add_image(self, topic: str, image: Any) -> list[Capture]:
        stamp, done = stamp_of(image), []
        current = self._is_current(image)
        self._late_images_left -= 1
        self._repeats.add(topic, image)
        if (newest := self._synchroniser.newest(topic)) - stamp > STEP_BACK_S:
            done = self._restart(newest, stamp)
        elif not current:
            self.losses.add("a stamp from before the clock stepped back", count=topic == self._synchroniser.lead_topic)
            return done
        if not self._synchroniser.add(topic, stamp, image) and topic == self._synchroniser.lead_topic:
            advice = REPEATS if self._repeats.count else "The driver must stamp each image."
            self.obstacle = f"The stamps on {topic} do not advance. {advice}"
            self.losses.add("a repeated or late stamp", self.obstacle)
        return done

    def _restart(self, old_stamp: float, new_stamp: float) -> list[Capture]:
        log.log(
            logging.DEBUG if self.clock_steps else logging.WARNING,
            "The clock stepped back by %.1f s, as when a bag loops. Mapping goes on.",
            old_stamp - new_stamp,
        )
        self.clock_steps += 1
        done = self._release(final=True)
        self._synchroniser = Synchroniser(self.topics)
        self._sources.clear()
        self._imu.clear()
        self.others.clear()
        self._first_stamp = math.inf
        self._old_time, self._late_images_left = (old_stamp + new_stamp) / 2, _LATE_IMAGES
        return done

    def _is_current(self, message: Any) -> bool:
        """Just after the clock has stepped back, other topics still deliver the last of the old time."""
        return self._late_images_left <= 0 or stamp_of(message) < self._old_time

    def _release(self, final: bool) -> list[Capture]:
        done, synchroniser = [], self._synchroniser
        while (stamp := synchroniser.next_stamp()) is not None:
            self._first_stamp = min(self._first_stamp, stamp)
            now = math.inf if final or synchroniser.crowded else synchroniser.newest(synchroniser.lead_topic)
            discovering = now - self._first_stamp < self._discovery and not self.assembled
            may_wait = discovering or now - stamp < self._patience
            try:
                done.append(self._assemble(stamp, may_wait, discovering))
                self.assembled += 1
                self._received_by_last_frame = self.received.copy()
            except NotReadyError as missing:
                self.obstacle = missing.advice or self.obstacle
                if may_wait and not missing.hopeless:
                    break
                self.losses.add(missing.cause, missing.advice)
            synchroniser.advance()
        synchroniser.trim()
        return done

    def _assemble(self, stamp: float, may_wait: bool, discovering: bool) -> Capture:
        colour, depth = self._synchroniser.next_pair(may_wait)
        self.camera_frame = self.others.tracking = camera = frame_of(colour) or frame_of(depth or colour)
        if self._repeats.habitual:
            raise NotReadyError("a repeated stamp", REPEATS, hopeless=True)
        if may_wait and self.others.lag(stamp):
            raise NotReadyError("late images of another camera", "")
        self._sources.resolve_names(camera)
        rig = self._rig(camera, frame_of(depth or colour), stamp, may_wait)
        if may_wait and (self._imu.lags(stamp) or (discovering and self.topics.imu and not self._imu.heard)):
            raise NotReadyError("late IMU samples", "")
        poses = self._pose_lookup.locate(camera, stamp, may_wait, discovering)
        axes = self._axes.of(camera, stamp)
        map_pose, odometry_pose = (None if pose is None else camera_pose(pose, axes, self._inverted) for pose in poses)
        camera_from_imu = self._sources.between(camera, self._imu.frame, stamp) if self._imu.heard else None
        if camera_from_imu is None and self._imu.heard and discovering:
            raise NotReadyError("no transform for the IMU", "")
        read_colour = partial(decode_colour, colour, self._decoder)
        read_depth = partial(decode_depth, depth, self._decoder) if depth else None
        imu = self._imu.take(stamp, None if camera_from_imu is None else OPTICAL_IN[axes].T @ camera_from_imu)
        mount, others = self.base_from_camera(stamp), self.others.take(stamp)
        return Capture(stamp, rig, read_colour, read_depth, self._unit, map_pose, odometry_pose, imu, mount, others)

    def _rig(self, camera: str, depth_frame: str, stamp: float, may_wait: bool) -> Rig:
        colour_from_depth: Pose | None = np.eye(4)
        if depth_frame not in (camera, "") and not self.topics.aligned:
            colour_from_depth = self._axes.between(camera, depth_frame, stamp)
        if colour_from_depth is None:
            raise NotReadyError(
                "unaligned depth",
                f"Depth is in {depth_frame} and colour in {camera}, and TF does not join them. "
                "Start the driver with align_depth.enable:=true, or publish and record /tf_static.",
            )
        lenses = self._calibration.lenses(aligned=coincide(colour_from_depth), may_wait=may_wait)
        if lenses is None:
            raise NotReadyError("no camera info", self._calibration.why_missing())
        return Rig.of(*lenses, colour_from_depth)
