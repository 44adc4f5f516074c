"""Streams of updates from node to node, which mend themselves.

Each update has the next sequence number, and in a lull a heartbeat repeats the last. A receiver that starts late or
misses one asks for a snapshot, which then travels in the same stream. A large value travels in parts, each once the
one before it has been taken in.
"""

import dataclasses
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from std_msgs.msg import UInt64

from freeocc_ros import msg
from freeocc_ros.core.config import Config
from freeocc_ros.core.errors import UserError
from freeocc_ros.nodes.messages import annotations, blocks, semantics, tracking
from freeocc_ros.nodes.messages.keyframes import SlamUpdate, read_update, write_update
from freeocc_ros.nodes.stage_node import StageNode
from freeocc_ros.nodes.transport.splitting import split_detached, split_gaussians, split_patches

Value = TypeVar("Value")

NO_EPOCH = 0
DEEPEST_QUEUE = 400  # Fast DDS's default limit
_RESTART_GAP = 10**8  # sequences start at the time in nanoseconds, so a jump this large is no loss


@dataclass(frozen=True)
class Link(Generic[Value]):
    name: str
    message: type
    write: Callable[[Any, Value], None]  # into a message that has its headers
    read: Callable[[Any], Value]
    depth: int  # of the queues at both ends
    lossy: bool = False  # an update is of use even if the one before it was lost
    split: Callable[[Value], list[Value]] = lambda value: [value]

    @property
    def topic(self) -> str:
        return f"internal/{self.name}"

    @property
    def request_topic(self) -> str:
        return f"{self.topic}_request"

    @property
    def acknowledgement_topic(self) -> str:
        return f"{self.topic}_acknowledgement"


RUN_START = Link("run_start", msg.RunStart, tracking.write_run_start, tracking.read_run_start, 4)
TRACKING = Link("tracking", msg.Tracking, tracking.write_tracking, tracking.read_tracking, 16)
VIEWS = Link("views", msg.CompressedView, semantics.write_view, semantics.read_view, DEEPEST_QUEUE, lossy=True)
FEATURES = Link("features", msg.Features, semantics.write_features, semantics.read_features, 64, lossy=True)
PATCHES = Link("patches", msg.Patches, semantics.write_patches, semantics.read_patches, 64, split=split_patches)
DETACHED = Link("detached", msg.DetachedParts, blocks.write_detached, blocks.read_detached, 64, split=split_detached)
GAUSSIANS = Link("gaussians", msg.MapUpdate, blocks.write_map_update, blocks.read_map_update, 64, split=split_gaussians)
ANNOTATIONS = Link("annotations", msg.Annotations, annotations.write_annotations, annotations.read_annotations, 4)
OBJECTS = dataclasses.replace(ANNOTATIONS, name="objects", depth=64, lossy=True)
GAUSSIANS_THROTTLED = dataclasses.replace(GAUSSIANS, name="gaussians_throttled")  # for those across a network


def keyframes(config: Config) -> Link[SlamUpdate]:
    """From slam to gaussian. Its queue is where a slow gaussian node sheds load."""
    depth = min(4 * config.live.backlog, DEEPEST_QUEUE)  # a frame brings a keyframe from each sensor
    return Link("keyframes", msg.SlamUpdate, write_update, read_update, depth, lossy=True)


class Sender(Generic[Value]):
    """`snapshot` gives all that a new receiver needs, or None where that is only to know that the stream restarts.

    It is silent until its first `restart`, which gives it an epoch.
    """

    def __init__(self, node: StageNode, link: Link[Value], snapshot: Callable[[], Value | None]) -> None:
        self.epoch = NO_EPOCH
        self._health, self._link, self._snapshot = node.health, link, snapshot
        self._frame, self._clock = node.config.input.map_frame, node.get_clock()
        self._sequence = time.time_ns()
        self._last_snapshot = self._last_beat = 0
        self._parts: deque[Value] = deque()  # of the value on its way
        self._owed: Callable[[], Value] | None = None
        self._publisher = node.create_publisher(link.message, link.topic, link.depth)
        node.create_subscription(UInt64, link.request_topic, self._answer, 1)
        node.create_subscription(UInt64, link.acknowledgement_topic, self._go_on, 10)
        node.on_tick(self._beat)
        node.health.backlogs.append(lambda: len(self._parts))

    @property
    def heard(self) -> bool:
        return bool(self._publisher.get_subscription_count())

    @property
    def busy(self) -> bool:
        """Whether parts are still to be sent."""
        return bool(self._parts)

    def send(self, value: Value) -> int:
        """For links that split nothing. Returns the size in bytes."""
        self._sequence += 1
        return self._publish(value) if self.heard else 0

    def send_changes(self, changes: Callable[[], Value]) -> None:
        """`changes` is called now or, while parts are on their way, after the last. Meanwhile they add up."""
        if self._parts:
            self._owed = changes
            return
        self._parts += self._link.split(changes())
        self._send_part()

    def restart(self, epoch: int) -> None:
        """Send a snapshot unasked."""
        self.epoch, self._parts = epoch, deque()
        if (value := self._snapshot()) is not None:
            self._parts += self._link.split(value)
        self._sequence += 1
        self._last_snapshot = self._sequence
        self._publish(self._parts.popleft() if self._parts else None, snapshot=True)
        self._pay_debt()

    def _send_part(self) -> None:
        self.send(self._parts.popleft())
        self._pay_debt()

    def _pay_debt(self) -> None:
        if self._owed and not self._parts:
            changes, self._owed = self._owed, None
            self.send_changes(changes)

    def _go_on(self, taken_in: UInt64) -> None:
        if self._parts and taken_in.data == self._sequence:
            self._send_part()

    def _answer(self, last_seen: UInt64) -> None:
        # A later snapshot than the receiver has seen is still on its way there.
        if self.epoch != NO_EPOCH and last_seen.data >= self._last_snapshot:
            self.restart(self.epoch)

    def _beat(self) -> None:
        while self._parts and not self.heard:
            self._send_part()
        self._health.values[f"sent {self._link.name}"] = self._sequence
        if self.epoch != NO_EPOCH and self._sequence == self._last_beat:
            self._publish(None)
        self._last_beat = self._sequence

    def _publish(self, value: Value | None, snapshot: bool = False) -> int:
        message, size = self._link.message(), _bytes_in(value)
        message.header.frame_id, message.header.stamp = self._frame, self._clock.now().to_msg()
        stream = message.stream
        stream.epoch, stream.sequence, stream.snapshot = self.epoch, self._sequence, snapshot
        stream.partial, stream.empty = bool(self._parts), value is None
        if value is not None:
            self._link.write(message, value)
            self._health.counts[f"{self._link.name} kB"] += size // 1000
        self._publisher.publish(message)
        return size


class Receiver(Generic[Value]):
    """Calls `restarted` as a snapshot arrives, and `deliver` with each value, that snapshot's included."""

    def __init__(
        self,
        node: StageNode,
        link: Link[Value],
        deliver: Callable[[Value], object],
        restarted: Callable[[], None] = lambda: None,
    ) -> None:
        self.epoch = NO_EPOCH  # of the last value delivered
        self.in_step = False
        self.partial = False  # the last value delivered was a part, and more are to come
        self._health, self._link, self._deliver, self._restarted = node.health, link, deliver, restarted
        self._sequence = 0
        self._requests = node.create_publisher(UInt64, link.request_topic, 1)
        self._acknowledgements = node.create_publisher(UInt64, link.acknowledgement_topic, 10)
        self._health.values[f"received {link.name}"] = "waiting"
        node.create_subscription(link.message, link.topic, self._receive, link.depth)

    def _receive(self, message: Any) -> None:
        stream, name = message.stream, self._link.name
        expected = self._sequence + (stream.snapshot or not stream.empty)
        if 0 < stream.sequence - expected < _RESTART_GAP:
            self._health.counts[f"{name} missed"] += stream.sequence - expected
        self.in_step = stream.snapshot or (self.in_step and stream.sequence == expected)
        self._sequence = stream.sequence
        if stream.snapshot:
            self._health.counts["new maps"] += self.epoch not in (NO_EPOCH, stream.epoch)
            self.epoch = stream.epoch
            self._restarted()
        if not stream.empty and (self.in_step or self._link.lossy) and not self._take_in(message):
            self.in_step &= self._link.lossy  # the next heartbeat asks; asking now would only fetch the same again
        elif not self.in_step:
            self._requests.publish(UInt64(data=stream.sequence))
        elif stream.partial:
            self._acknowledgements.publish(UInt64(data=stream.sequence))
        self._health.values[f"received {name}"] = stream.sequence if self.in_step else "waiting"

    def _take_in(self, message: Any) -> bool:
        link = self._link
        try:
            value = link.read(message)
        except (ValueError, UserError) as error:
            self._health.counts[f"{link.name} refused"] += 1
            self._health.fail(link.name, f"A message on {link.topic} is unusable: {str(error).rstrip('.')}.")
            return False
        self._health.clear(link.name)
        self.epoch, self.partial = message.stream.epoch, message.stream.partial
        self._deliver(value)
        return True


def _bytes_in(value: object) -> int:
    """Of all its arrays."""
    if dataclasses.is_dataclass(value):
        value = list(vars(value).values())
    if isinstance(value, list):
        return sum(map(_bytes_in, value))
    return value.nbytes if isinstance(value, np.ndarray) else 0
