"""The camera's subscriptions, read together and in the order of their stamps.

rclpy's executor takes one message a topic in turn, which lets images overtake a faster TF, and each of its turns costs
more than a message does. So it sees only the images, and all else is fetched when one of those has come.
"""

import heapq
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu
from tf2_msgs.msg import TFMessage

from freeocc_ros.recordings.sync import topics as names
from freeocc_ros.recordings.sync.messages import stamp_of

KINDS = {
    names.IMAGE: Image,
    names.COMPRESSED_IMAGE: CompressedImage,
    names.CAMERA_INFO: CameraInfo,
    names.IMU: Imu,
    names.ODOMETRY: Odometry,
    names.TF: TFMessage,
}
_PAST_THE_STAMP = 12  # bytes into a serialised message that begins with a header


class _Gated(ReentrantCallbackGroup):  # type: ignore[misc]
    def __init__(self, is_open: Callable[[], bool]) -> None:
        super().__init__()
        self._is_open = is_open

    def can_execute(self, entity: object) -> bool:
        return self._is_open()


class CameraTopics:
    """`wake` is called for each message of a topic whose gate is open. One that has no gate is only fetched."""

    def __init__(
        self,
        node: Node,
        types: Mapping[str, str],
        qualities: dict[str, QoSProfile],
        wake: Callable[[], None],
        gates: Mapping[str, Callable[[], bool]],
    ) -> None:
        self._node, self._wake = node, wake
        self._delivered: dict[str, deque[Any]] = {name: deque() for name in qualities}
        self._calibrations: dict[str, bytes] = {}
        self._subscriptions = {
            name: node.create_subscription(
                KINDS[types[name]],
                name,
                partial(self._deliver, name),
                qos,
                callback_group=_Gated(gates.get(name, lambda: False)),
            )
            for name, qos in qualities.items()
        }

    def arrivals(self) -> Iterator[tuple[str, Any]]:
        """(topic, message) of all that has come. A camera info that repeats the last is left out."""
        return heapq.merge(*map(self._arrivals, self._subscriptions), key=_order)

    def close(self) -> None:
        for subscription in self._subscriptions.values():
            self._node.destroy_subscription(subscription)

    def _deliver(self, topic: str, message: Any) -> None:
        self._delivered[topic].append(message)
        self._wake()

    def _arrivals(self, topic: str) -> Iterator[tuple[str, Any]]:
        subscription, delivered = self._subscriptions[topic], self._delivered[topic]
        while delivered:
            yield topic, delivered.popleft()
        raw = subscription.msg_type is CameraInfo
        for _ in range(subscription.qos_profile.depth):
            with subscription.handle:
                taken = subscription.handle.take_message(subscription.msg_type, raw)
            if taken is None:
                return
            if not raw:
                yield topic, taken[0]
            elif self._calibrations.get(topic) != (calibration := taken[0][_PAST_THE_STAMP:]):
                self._calibrations[topic] = calibration
                yield topic, deserialize_message(taken[0], CameraInfo)


def _order(arrival: tuple[str, Any]) -> float:
    message = arrival[1]
    if isinstance(message, TFMessage):
        return min(map(stamp_of, message.transforms), default=-math.inf)
    return stamp_of(message)
