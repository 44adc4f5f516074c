"""The depth cameras that do not track. Their images ride along with the tracking camera's next frame."""

import math
from bisect import bisect_right
from functools import partial
from typing import Any

import numpy as np

from freeocc_ros.core.config.input import InputConfig
from freeocc_ros.core.frames import SAME_SHOT_S
from freeocc_ros.core.poses import Pose
from freeocc_ros.recordings.capture import OtherCapture, pose_fault
from freeocc_ros.recordings.decoding.depth_units import DepthUnit
from freeocc_ros.recordings.decoding.encodings import RawDecoder
from freeocc_ros.recordings.decoding.image_messages import decode_colour, decode_depth
from freeocc_ros.recordings.decoding.rig import Rig
from freeocc_ros.recordings.losses import NotReadyError
from freeocc_ros.recordings.sync.association import MAX_OFFSET_S, nearest
from freeocc_ros.recordings.sync.calibration import Calibration
from freeocc_ros.recordings.sync.camera_axes import CameraAxes
from freeocc_ros.recordings.sync.image_queue import ImageQueue
from freeocc_ros.recordings.sync.messages import frame_of, stamp_of
from freeocc_ros.recordings.sync.pose_sources import PoseSources
from freeocc_ros.recordings.sync.topics import Topics

_KEPT_S = 4.0
_SILENT_AFTER_S = 3.0
_LIVE_SPACING_S = 0.085  # keyframes come no faster


class _Camera:
    def __init__(self, topics: Topics, unit: float) -> None:
        self.topics = topics
        self.calibration, self.unit = Calibration(InputConfig(), topics), DepthUnit(given=unit)
        self.depth, self.colour = ImageQueue(), ImageQueue()
        self.frame: str | None = None  # of its depth
        self.newest = self.taken = self.last_used = -math.inf
        self.obstacle = "No depth images came."

    def add(self, topic: str, message: Any) -> None:
        if topic in (self.topics.colour_info, self.topics.depth_info):
            self.calibration.add(topic, message)
        if topic == self.topics.depth or (topic == self.topics.depth_info and self.frame is None):
            self.frame = frame_of(message)
        if topic in (self.topics.colour, self.topics.depth):
            queue, stamp = self.depth if topic == self.topics.depth else self.colour, stamp_of(message)
            queue.add(stamp, message)
            queue.keep_near(stamp, _KEPT_S)
            self.newest = stamp if topic == self.topics.depth else self.newest


class OtherCameras:
    """`live` says that no frame should wait for them, and that they are thinned to the rate of keyframes."""

    def __init__(
        self, config: InputConfig, sources: PoseSources, axes: CameraAxes, decoder: RawDecoder, live: bool
    ) -> None:
        self._config, self._sources, self._axes, self._decoder, self._live = config, sources, axes, decoder, live
        self._cameras: dict[str, _Camera] = {}
        self.tracking = ""  # the frame that the tracking camera's images name
        self._stamp = self._first_stamp = math.nan

    @property
    def in_use(self) -> list[str]:
        return [name for name, camera in self._cameras.items() if abs(self._stamp - camera.last_used) < _SILENT_AFTER_S]

    def follow(self, cameras: list[Topics]) -> None:
        known = {name: camera for name, camera in self._cameras.items() if camera.topics in cameras}
        self._cameras = {one.depth: known.get(one.depth) or _Camera(one, self._config.depth_unit) for one in cameras}
        self._first_stamp = self._first_stamp if known.keys() == self._cameras.keys() else math.nan

    def wanted(self) -> dict[str, str]:
        """{topic: type}. Images are wanted only once the camera info shows a camera of this robot."""
        wanted: dict[str, str] = {}
        for camera in self._cameras.values():
            topics, ours = camera.topics, camera.frame is not None and not self._why_foreign(camera.frame)
            names = topics.types if ours or camera.frame == "" else filter(None, [topics.depth_info])
            wanted |= {name: topics.types[name] for name in names}
        return wanted

    def add(self, topic: str, message: Any) -> None:
        for camera in self._cameras.values():
            camera.add(topic, message)

    def clear(self) -> None:
        self._first_stamp = math.nan
        for camera in self._cameras.values():
            camera.depth, camera.colour, camera.newest = ImageQueue(), ImageQueue(), -math.inf

    def lag(self, stamp: float) -> bool:
        """Whether an image for this frame may yet come."""
        return not self._live and any(
            camera.newest < stamp - SAME_SHOT_S or (camera.topics.colour and camera.colour.newest < stamp - SAME_SHOT_S)
            for camera in self._cameras.values()
        )

    def take(self, stamp: float) -> tuple[OtherCapture, ...]:
        """The newest image of each, up to a frame of the tracking camera."""
        self._stamp = stamp
        self._first_stamp = stamp if math.isnan(self._first_stamp) else self._first_stamp
        captures = []
        for camera in self._cameras.values():
            try:
                captures += self._take(camera, stamp)
            except NotReadyError as missing:
                camera.obstacle = missing.advice
        return tuple(captures)

    def complaints(self, final: bool) -> list[str]:
        """Of the cameras that add nothing, and should. With `final`, of those that never did."""
        if not (final or self._stamp - self._first_stamp > _SILENT_AFTER_S):
            return []
        return [
            f"{name} is not in the map. {self._why_foreign(camera.frame) or camera.obstacle}"
            for name, camera in self._cameras.items()
            if (math.isinf(camera.last_used) if final else name not in self.in_use) and not self._is_irrelevant(camera)
        ]

    def _is_irrelevant(self, camera: _Camera) -> bool:
        """Another name for the tracking camera's depth, or a camera that TF puts on another robot."""
        if camera.frame is None or self._config.other_camera_names:
            return False
        return camera.frame == self.tracking or self._sources.names.apart(self.tracking, camera.frame)

    def _why_foreign(self, frame: str | None) -> str:
        names, tracking = self._sources.names, self.tracking
        if frame is None:
            return ""
        if frame == tracking:
            return f"It names the frame of the camera that tracks, {tracking}."
        if names.ancestry(frame)[-1] != names.ancestry(tracking)[-1]:
            return f"TF does not join '{frame}' to '{tracking}'. Publish its mount, and record /tf_static."
        if names.apart(tracking, frame) and not self._config.other_camera_names:
            return "TF does not put it on this robot. Name it in input.other_cameras."
        return ""

    def _take(self, camera: _Camera, now: float) -> list[OtherCapture]:
        due = now + SAME_SHOT_S
        if self._live and camera.colour.stamps:  # its colour image may still be on the way
            due = min(due, max(camera.colour.newest + SAME_SHOT_S, now - MAX_OFFSET_S))
        index = bisect_right(camera.depth.stamps, due) - 1
        if index < 0 or now - camera.depth.stamps[index] > _KEPT_S:
            if camera.depth.stamps and abs(gap := camera.newest - now) > _KEPT_S:
                raise NotReadyError("", f"Its stamps are {abs(gap):.0f} s off. Give all cameras one clock.")
            if _SILENT_AFTER_S < now - camera.newest < math.inf:
                raise NotReadyError("", "Its depth images have stopped.")
            return []
        stamp, depth = camera.depth.stamps[index], camera.depth.messages[index]
        if self._live and abs(stamp - camera.taken) < _LIVE_SPACING_S:
            return []
        capture = self._capture(camera, stamp, depth)
        for _ in range(index + 1):
            camera.depth.drop_oldest()
        while len(camera.colour.stamps) > 1 and camera.colour.stamps[0] < stamp:
            camera.colour.drop_oldest()
        return [capture]

    def _capture(self, camera: _Camera, stamp: float, depth: Any) -> OtherCapture:
        topics, frame, colours = camera.topics, frame_of(depth), camera.colour
        if reason := self._why_foreign(frame):
            raise NotReadyError("", reason)
        if (offset := self._between(self.tracking, frame, stamp)) is None:
            raise NotReadyError("", f"TF has no usable pose of '{frame}' at the stamps of its images.")
        colour_lens, depth_lens = (camera.calibration.of(name) for name in (topics.colour, topics.depth))
        if (depth_lens := depth_lens or (colour_lens if topics.aligned else None)) is None:
            raise NotReadyError("", f"No usable camera info came on {topics.depth_info or 'its camera_info'}.")
        rig, read_colour = Rig(depth_lens, depth_lens), None
        if colour_lens and colours.stamps:
            index = nearest(colours.stamps, stamp)
            colour = colours.messages[index]
            extrinsics = np.eye(4) if topics.aligned else self._between(frame_of(colour) or frame, frame, stamp)
            if extrinsics is not None and abs(colours.stamps[index] - stamp) <= MAX_OFFSET_S:
                rig = Rig.of(colour_lens, depth_lens, extrinsics)
                read_colour = partial(decode_colour, colour, self._decoder)

        def report(error: str) -> None:
            if error:
                camera.obstacle = error
            else:
                camera.last_used = stamp

        camera.taken = stamp
        read_depth = partial(decode_depth, depth, self._decoder)
        return OtherCapture(topics.depth, stamp, rig, read_colour, read_depth, camera.unit, offset, report)

    def _between(self, target: str, source: str, stamp: float) -> Pose | None:
        pose = self._axes.between(target, source, stamp)
        return None if pose is None or pose_fault(pose) else pose
