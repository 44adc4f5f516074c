"""Finds the camera's topics, and turns what arrives on them into a short queue of captures."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Mapping
from itertools import chain

import numpy as np
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from tf2_msgs.msg import TFMessage

from freeocc_ros.core.errors import UserError
from freeocc_ros.core.poses import Pose
from freeocc_ros.nodes.camera_topics import KINDS, CameraTopics
from freeocc_ros.nodes.messages.ros_tools import make_decoder, make_transforms
from freeocc_ros.nodes.stage_node import StageNode
from freeocc_ros.nodes.transport.links import DEEPEST_QUEUE
from freeocc_ros.recordings.capture import Capture
from freeocc_ros.recordings.sync import topics as names
from freeocc_ros.recordings.sync.assembler import FrameAssembler
from freeocc_ros.recordings.sync.messages import frame_name

log = logging.getLogger(__name__)

SILENT_AFTER_S = 3.0
_LOOK_EVERY_S = 0.25
_FLUSH_AFTER_S = 1.0
_SEEK_OTHERS_EVERY_S = 2.0
_OTHER_IMAGES_QUEUED = 8


class CameraInput:
    """`screen` may take transforms out of a TF message before the assembler sees it.

    `wake` is called when `next` may have something. While `holding`, call `next` every so often as well.
    """

    def __init__(self, node: StageNode, screen: Callable[[str, TFMessage], None], wake: Callable[[], None]) -> None:
        self.poses: str = node.config.slam.poses
        self._assembler: FrameAssembler | None = None
        self.transforms = make_transforms()
        self._waiting: deque[tuple[Capture, float]] = deque()
        self.released_at = 0.0  # when the last capture handed out was complete
        self._node, self._screen, self._wake = node, screen, wake
        self._image_depth = min(node.config.live.backlog + 30, DEEPEST_QUEUE)
        self._topics: CameraTopics | None = None
        self._other_topics: CameraTopics | None = None
        self._others_chosen: dict[str, QoSProfile] = {}
        self._others_wanted: dict[str, str] = {}
        self._others_sought, self._others_missing = -math.inf, ""
        self._imu_heard = 0, time.monotonic()  # a count of messages, and since when it stands
        self._chosen: dict[str, QoSProfile] = {}
        self._candidate: dict[str, QoSProfile] = {}
        self._why_none = ""
        self._grace = self._stamp = 0.0
        self._last_image = self._last_frame = time.monotonic()
        node.every(_LOOK_EVERY_S, self._look)

    @property
    def frame_id(self) -> str:
        return self._assembler.camera_frame if self._assembler else ""

    @property
    def pending(self) -> int:
        """Frames that wait here, and one more while the assembler may hold some."""
        return len(self._waiting) + (time.monotonic() - self._last_image < _FLUSH_AFTER_S + _LOOK_EVERY_S)

    @property
    def holding(self) -> bool:
        """Whether a frame waits, either for its turn or for a pose or some other part of it."""
        return bool(self._waiting or (self._assembler and self._assembler.holding))

    def next(self) -> Capture | None:
        if self._assembler is None or self._topics is None:
            return None
        own, others = self._assembler.topics, self._other_topics.arrivals() if self._other_topics else ()
        for topic, message in chain(others, self._topics.arrivals()):
            if isinstance(message, TFMessage):
                self._screen(topic, message)
            elif topic in (own.colour, own.depth):
                self._last_image = time.monotonic()
            self._queue(self._assembler, self._assembler.add(topic, message))
        if time.monotonic() - self._last_image > _FLUSH_AFTER_S:
            self._queue(self._assembler, self._assembler.flush())
        if not self._waiting:
            return None
        capture, self.released_at = self._waiting.popleft()
        self._stamp = capture.stamp
        return capture

    def mount(self) -> Pose:
        """base_from_camera, or the identity where TF has no base."""
        mount = self._assembler.base_from_camera(self._stamp) if self._assembler else None
        return np.eye(4) if mount is None else mount

    def optical_in_camera(self) -> Pose:
        """The identity, unless `frame_id` is no optical frame."""
        return self._assembler.optical_in_camera(self._stamp) if self._assembler else np.eye(4)

    def examine(self) -> None:
        health, assembler = self._node.health, self._assembler
        if self._is_silent():
            health.warn("camera", self._why_none or (assembler.explain() if assembler else "Looking for the camera."))
        else:
            health.clear("camera")
        health.values["camera"] = assembler.topics.colour if assembler else "none"
        if assembler:
            health.counts["dropped"] = assembler.losses.total
            health.values["dropped because"] = str(assembler.losses)
            health.values["other cameras"] = ", ".join(assembler.others.in_use) or "none"
            others = " ".join([self._others_missing, *assembler.others.complaints(final=False)]).strip()
            doubts = {
                "other cameras": others,
                "imu": self._imu_doubt(assembler),
                "map frame": self._frame_doubt(assembler),
            }
            for subject, doubt in doubts.items():
                if doubt and not self._is_silent():
                    health.warn(subject, doubt)
                else:
                    health.clear(subject)

    def _imu_doubt(self, assembler: FrameAssembler) -> str:
        topic, now = assembler.topics.imu, time.monotonic()
        if (count := assembler.received[topic]) != self._imu_heard[0] or not topic or self._is_silent():
            self._imu_heard = count, now
        if now - self._imu_heard[1] < SILENT_AFTER_S:
            return ""
        return (
            f"{topic} is advertised but silent, so mapping goes on without an IMU. A RealSense needs its udev rules, "
            "and a unite_imu_method other than 0."
        )

    def _frame_doubt(self, assembler: FrameAssembler) -> str:
        theirs, ours = assembler.names.map, frame_name(self._node.config.input.map_frame)
        if theirs == ours or self.poses not in ("auto", "external"):
            return ""
        return f"The poses are in '{theirs}', and the map is published in '{ours}'. Set input.map_frame to {theirs}."

    def _is_silent(self) -> bool:
        return time.monotonic() - self._last_frame > SILENT_AFTER_S

    def _queue(self, assembler: FrameAssembler, captures: list[Capture]) -> None:
        if not captures:
            return
        # The first frames come all at once, having waited to learn which poses there are. They get time to drain.
        self._grace = len(captures) if assembler.assembled == len(captures) else max(0.0, self._grace - 0.25)
        self._last_frame = time.monotonic()
        self._waiting.extend((capture, self._last_frame) for capture in captures)
        while len(self._waiting) > self._node.config.live.backlog + self._grace:
            (shed, _), (capture, released_at) = self._waiting.popleft(), self._waiting[0]
            self._waiting[0] = capture.following(shed), released_at
            self._node.health.counts["shed"] += 1

    def _look(self) -> None:
        """While no frames come, follow what is being published, once that has stopped changing."""
        if time.monotonic() - self._last_frame > _LOOK_EVERY_S:
            self._wake()  # without depth images, nothing else does
        if self._assembler:
            self._follow_others(self._assembler)
        if self._assembler and self._assembler.assembled and time.monotonic() - self._last_frame < _FLUSH_AFTER_S:
            return
        node, config = self._node, self._node.config.input
        defaults = {"colour_topic": names.DEFAULT_COLOUR, "depth_topic": names.DEFAULT_DEPTH}
        remapped = {key: to for key, name in defaults.items() if (to := node.resolve_topic_name(name)) != name}
        config = config.model_copy(update={key: getattr(config, key) or to for key, to in remapped.items()})
        try:
            topics = names.select_topics(self._available(), config)
        except UserError as error:
            self._why_none = "" if self._assembler else str(error)
            return
        self._why_none, before = "", self._candidate
        self._candidate = self._matching_qos(topics.types, self._image_depth)
        if self._candidate == before != self._chosen:
            self._subscribe(topics)

    def _available(self) -> dict[str, str]:
        node = self._node
        return {node.resolve_topic_name(name): names.TF for name in ("/tf", "/tf_static")} | {
            name: kinds[0]
            for name, kinds in node.get_topic_names_and_types()
            if kinds[0] in KINDS and node.count_publishers(name)
        }

    def _follow_others(self, assembler: FrameAssembler) -> None:
        """They may start and stop at any time, and the tracking camera is not disturbed by that."""
        config, others = self._node.config.input, assembler.others
        if time.monotonic() - self._others_sought > _SEEK_OTHERS_EVERY_S:
            self._others_sought, available = time.monotonic(), self._available()
            self._others_missing = names.missing_cameras(available, config)
            others.follow(names.select_other_cameras(available, config, assembler.topics))
        elif others.wanted() == self._others_wanted:
            return
        self._others_wanted = others.wanted()
        types = {name: kind for name, kind in self._others_wanted.items() if name not in assembler.topics.types}
        if (qualities := self._matching_qos(types, _OTHER_IMAGES_QUEUED)) != self._others_chosen:
            if self._other_topics:
                self._other_topics.close()
            self._other_topics = CameraTopics(self._node, types, qualities, self._wake, {})
            self._others_chosen = qualities

    def _matching_qos(self, types: Mapping[str, str], image_depth: int) -> dict[str, QoSProfile]:
        return {topic: self._qos(topic, kind, image_depth) for topic, kind in types.items()}

    def _qos(self, topic: str, kind: str, image_depth: int) -> QoSProfile:
        """Reliable if it can be, since best effort loses most large images."""
        offers = [info.qos_profile for info in self._node.get_publishers_info_by_topic(topic)]
        reliable = all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
        latched = bool(offers) and all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers)
        latched = topic.endswith("/tf_static") or (latched and kind == names.CAMERA_INFO)
        return QoSProfile(
            depth=image_depth if kind in (names.IMAGE, names.COMPRESSED_IMAGE) else DEEPEST_QUEUE,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )

    def _subscribe(self, topics: names.Topics) -> None:
        node, earlier = self._node, self._assembler
        if self._topics:
            self._topics.close()
        self._chosen = self._candidate
        # A colour image wakes the node only if there is no depth, or while a frame waits.
        gates = {topics.colour: lambda: self.holding, topics.depth or topics.colour: lambda: True}
        self._topics = CameraTopics(node, topics.types, self._chosen, self._wake, gates)
        if self._other_topics:
            self._other_topics.close()
        self._other_topics, self._others_chosen, self._others_sought = None, {}, -math.inf
        self.transforms.clear()
        self._assembler = FrameAssembler(
            node.config.input, topics, self.poses, transforms=self.transforms, decoder=make_decoder(), live=True
        )
        if earlier:
            self._assembler.losses = earlier.losses
        self._last_frame = time.monotonic()
        node.health.clear("camera")
        log.info("Listening to %s.", " and ".join(filter(None, (topics.colour, topics.depth))))
