"""Replays a bag, for machines without `ros2 bag play`. Messages go out as they were recorded, undecoded."""

import importlib
import logging
import time
from collections.abc import Callable, Iterator
from typing import Any

import rclpy
from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.time import Time
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore
from rosgraph_msgs.msg import Clock

from freeocc_ros.core.errors import UserError
from freeocc_ros.nodes.launching.running import unique_name
from freeocc_ros.recordings.bags.files import Bag
from freeocc_ros.recordings.sync.topics import CAMERA_INFO, COMPRESSED_IMAGE, IMAGE

log = logging.getLogger(__name__)

_WAIT_S = 30.0
_WAIT_FOR_SLAM_S = 300.0  # a first start compiles the hot loops before it listens
_MATCHING_S = 0.5
_CLOCK_PERIOD_NS = 25_000_000
_LONGEST_CATCH_UP_S = 0.5


class Player:
    def __init__(
        self, bag: Bag, rate: float = 1.0, clock: bool = False, qos: Callable[[str], QoSProfile | None] = lambda _: None
    ) -> None:
        """`qos` may give a topic another profile than one that loses nothing."""
        if not 0.001 <= rate <= 1000.0:
            raise UserError(f"The rate must be between 0.001 and 1000, not {rate}.")
        self._bag, self._rate, self._qos = bag, rate, qos
        self._node = rclpy.create_node(unique_name("freeocc_play"), start_parameter_services=False)
        self._clock = self._node.create_publisher(Clock, "/clock", 1) if clock else None
        self._converter = get_typestore(Stores.ROS2_HUMBLE) if bag.is_ros1 else None
        wanted = [topic for topic in bag.topics if not (clock and topic == "/clock")]
        self._publishers = {topic: publisher for topic in wanted if (publisher := self._advertise(topic))}
        self.length = sum(bag.counts[topic] for topic in self._publishers)
        if not self.length:
            raise UserError(f"{bag.path} has no topic that can be played here. Use `freeocc map`, or `ros2 bag play`.")

    def __enter__(self) -> "Player":
        return self

    def __exit__(self, failure: type | None, *_: object) -> None:
        for publisher in () if failure else self._publishers.values():
            publisher.wait_for_all_acked(Duration(seconds=5))
        self._node.destroy_node()

    def wait_for_listeners(self) -> None:
        """What is published before the nodes have found it would be lost."""
        images = [p for topic, p in self._publishers.items() if self._bag.topics[topic] in (IMAGE, COMPRESSED_IMAGE)]
        log.info("Waiting for a node to listen to the images.")
        start, before, counts = time.monotonic(), None, None
        while images and time.monotonic() - start < self._patience():
            before, counts = counts, [publisher.get_subscription_count() for publisher in self._publishers.values()]
            if counts == before and any(publisher.get_subscription_count() for publisher in images):
                return
            time.sleep(_MATCHING_S)

    def play(self) -> Iterator[str]:
        """Publish each message in its time, and yield its topic."""
        start, clock_time = None, 0
        for topic, recorded, data in self._bag.messages(self._publishers):
            due = recorded * 1e-9 / self._rate
            # After a stall, go on at the recorded pace rather than in a burst.
            if start is None or time.monotonic() - (start + due) > _LONGEST_CATCH_UP_S:
                start = time.monotonic() - due
            time.sleep(max(0.0, start + due - time.monotonic()))
            if self._clock and recorded - clock_time >= _CLOCK_PERIOD_NS:
                self._clock.publish(Clock(clock=Time(nanoseconds=(clock_time := recorded)).to_msg()))
            try:
                cdr = self._converter.ros1_to_cdr(data, self._bag.topics[topic]) if self._converter else data
            except (SerdeError, AssertionError) as error:
                raise UserError(f"{topic} cannot be converted to ROS 2. Use `freeocc map` on this bag.") from error
            self._publishers[topic].publish(bytes(cdr))
            yield topic

    def _patience(self) -> float:
        return _WAIT_FOR_SLAM_S if "slam_node" in self._node.get_node_names() else _WAIT_S

    def _advertise(self, topic: str) -> Any | None:
        kind = self._bag.topics[topic]
        package, _, name = kind.partition("/msg/")
        # A camera info may have been recorded only once.
        latched = topic.endswith("tf_static") or kind == CAMERA_INFO
        qos = self._qos(topic) or QoSProfile(
            depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE
        )
        try:
            if not package.endswith(("_msgs", "_interfaces")):  # a bag must not choose what gets imported
                raise ImportError(f"{package} is no message package")
            message_class = getattr(importlib.import_module(f"{package}.msg"), name)
            return self._node.create_publisher(message_class, "/" + topic.lstrip("/"), qos)
        except (ImportError, AttributeError, rclpy.exceptions.InvalidTopicNameException) as error:
            log.warning("Skipping %s: %s", topic, str(error).splitlines()[0])
            return None
