"""Keeps outputs from crowding out the mapping."""

import time
from collections.abc import Callable
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile

from freeocc_ros.nodes.stage_node import StageNode

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
SLOW_OUTPUT = 5.0
"""How many times `live.publish_interval` the outputs wait that only people and planners look at."""

_REST_PER_WORK, _HURRIED_REST_PER_WORK = 9.0, 3.0
_LONGEST_REST_S = 10.0  # reading a whole building once must not stop the upkeep for minutes


class Throttle:
    """Acts as soon as asked, but at most once an interval, and for at most a tenth of the time."""

    def __init__(self, node: StageNode, interval: Callable[[], float], act: Callable[[], None]) -> None:
        self._owed = False
        self._interval, self._act = interval, act
        self._acted_at, self._rest = float("-inf"), 0.0
        self._timer = node.every(1.0, self._fire)
        self._timer.cancel()
        node.health.backlogs.append(lambda: self._owed)

    def request(self) -> None:
        """The action runs after the present callback, so that it may ask again."""
        if self._owed:
            return
        self._schedule(max(self._interval(), self._rest))

    def hurry(self) -> None:
        """Like `request`, but it does not wait for the interval, and may take a third of the time."""
        self._schedule(self._rest * _HURRIED_REST_PER_WORK / _REST_PER_WORK)

    def _schedule(self, gap: float) -> None:
        self._owed, wait = True, self._acted_at + gap - time.monotonic()
        self._timer.timer_period_ns = max(1, round(1e9 * max(0.0, wait)))
        self._timer.reset()

    def _fire(self) -> None:
        self._timer.cancel()
        self._owed, self._acted_at, start = False, time.monotonic(), time.thread_time()
        self._act()
        self._rest = min(_REST_PER_WORK * (time.thread_time() - start), _LONGEST_REST_S)


class Audience:
    """A topic's subscribers, from one look to the next."""

    def __init__(self, node: StageNode) -> None:
        self._node = node
        self._count = 0
        self._ids: set[bytes] = set()

    def has_newcomer(self, publisher: Any) -> bool:
        count, ids = publisher.get_subscription_count(), set()
        if count:  # by id too, since one may leave as another comes
            ids = {bytes(one.endpoint_gid) for one in self._node.get_subscriptions_info_by_topic(publisher.topic_name)}
        newcomer = count > self._count or not ids <= self._ids
        self._count, self._ids = count, ids
        return newcomer


class LatchedOutput:
    """A view of the whole map, built only for listeners. A late one gets the present map, never an old one.

    Nothing goes out before the first `changed`, so a restarted node never shows Nav2 an empty map.
    """

    def __init__(self, node: StageNode, kind: type, topic: str, build: Callable[[], Any], slowness: float = 1.0):
        self._node, self._kind, self._topic, self._build = node, kind, topic, build
        self._publisher = node.create_publisher(kind, topic, LATCHED)
        self._throttle = Throttle(node, lambda: slowness * node.config.live.publish_interval, self._publish)
        self._audience = Audience(node)
        self._exists = self._latched = False
        self._current = False  # whether every listener has been sent what there is
        node.on_tick(self._greet)

    def changed(self) -> None:
        self._exists = True
        if self._publisher.get_subscription_count():
            self._throttle.request()
        else:
            self._current = False
            self._withdraw()

    def hurry(self) -> None:
        """After `changed`, for a change that cannot wait."""
        if self._publisher.get_subscription_count():
            self._throttle.hurry()

    def hold(self) -> None:
        """Build nothing until the next `changed`, since the map is only half there."""
        self._exists = False

    def _greet(self) -> None:
        # A volatile subscriber is not given the latched message, so each newcomer gets its own.
        self._current &= not self._audience.has_newcomer(self._publisher)
        if self._exists and not self._current and self._publisher.get_subscription_count():
            self._throttle.request()

    def _publish(self) -> None:
        if self._exists:
            with self._node.health.attempting(f"published {self._topic}"):
                self._send(self._build(), not self._current)
                self._current = True

    def _send(self, message: Any, to_newcomer: bool) -> None:
        self._publisher.publish(message)
        self._latched = True

    def _withdraw(self) -> None:
        if self._latched:
            self._node.destroy_publisher(self._publisher)
            self._publisher, self._latched = self._node.create_publisher(self._kind, self._topic, LATCHED), False
