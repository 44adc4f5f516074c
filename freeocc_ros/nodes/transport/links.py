"""Streams of updates from node to node, which mend themselves.

Each update has the next sequence number, and in a lull a heartbeat repeats the last. A receiver that starts late or
misses one asks for a snapshot, which then travels in the same stream. A large value travels in parts, each once the
one before it has been taken in.
"""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from std_msgs.msg import UInt64

from freeocc_ros.core.config import Config
from freeocc_ros.core.frames import Keyframe, OdometryFix, PoseCorrection
from freeocc_ros.core.packing import packed_pieces, unpack
from freeocc_ros.core.patches import PatchUpdate
from freeocc_ros.core.updates import BlockUpdate, DetachedUpdate, FeatureView
from freeocc_ros.msg import Packet
from freeocc_ros.nodes.stage_node import StageNode
from freeocc_ros.nodes.transport.splitting import split_detached, split_gaussians, split_patches
from freeocc_ros.slam.graph.state import TrackingState

Value = TypeVar("Value")

NO_EPOCH = 0
DEEPEST_QUEUE = 400  # Fast DDS's default limit
_RESTART_GAP = 10**8  # sequences start at the time in nanoseconds, so a jump this large is no loss


@dataclass(frozen=True)
class Step:
    """The correction applies first."""

    correction: PoseCorrection | None = None
    keyframe: Keyframe | None = None


@dataclass(frozen=True)
class SlamState:
    """What outlives the slam node. Only `tracking` goes into a map file, since odometry does not outlast a run."""

    tracking: TrackingState
    fix: OdometryFix | None = None


@dataclass(frozen=True)
class Origin:
    """The map that the slam stage is to extend."""

    next_keyframe_id: int
    slam: SlamState


@dataclass(frozen=True)
class Link(Generic[Value]):
    name: str
    kind: type[Value]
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


ORIGIN = Link("origin", Origin, 4)  # gaussian to slam
TRACKING = Link("tracking", SlamState, 4, lossy=True)  # slam to gaussian
VIEWS = Link("views", Step, DEEPEST_QUEUE, lossy=True)  # gaussian to semantic
FEATURES = Link("features", FeatureView, 64, lossy=True)  # semantic to gaussian
GAUSSIANS = Link("gaussians", BlockUpdate, 64, split=split_gaussians)  # gaussian to occupancy
PATCHES = Link("patches", PatchUpdate, 64, split=split_patches)  # gaussian to query
DETACHED = Link("detached", DetachedUpdate, 64, split=split_detached)  # gaussian to query
VOXELS = Link("voxels", BlockUpdate, 64, split=split_gaussians)  # gaussian to query


def keyframes(config: Config) -> Link[Step]:
    """From slam to gaussian. Its queue is where a slow gaussian node sheds load."""
    return Link("keyframes", Step, min(2 * config.live.backlog, DEEPEST_QUEUE), lossy=True)


class Sender(Generic[Value]):
    """`snapshot` gives all that a new receiver needs, or None where that is only to know that the stream restarts.

    It is silent until its first `restart`, which gives it an epoch.
    """

    def __init__(self, node: StageNode, link: Link[Value], snapshot: Callable[[], Value | None]) -> None:
        self.epoch = NO_EPOCH
        self._health, self._link, self._snapshot = node.health, link, snapshot
        self._sequence = time.time_ns()
        self._last_snapshot = self._last_beat = 0
        self._parts: deque[Value] = deque()  # of the value on its way
        self._owed: Callable[[], Value] | None = None
        self._publisher = node.create_publisher(Packet, link.topic, link.depth)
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
        packet = Packet(epoch=self.epoch, sequence=self._sequence, snapshot=snapshot, partial=bool(self._parts))
        if value is not None:
            for piece in packed_pieces(value):
                packet.payload.frombytes(piece)
            self._health.counts[f"{self._link.name} kB"] += len(packet.payload) // 1000
        self._publisher.publish(packet)
        return len(packet.payload)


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
        node.create_subscription(Packet, link.topic, self._receive, link.depth)

    def _receive(self, packet: Packet) -> None:
        expected = self._sequence + bool(packet.payload or packet.snapshot)
        if 0 < packet.sequence - expected < _RESTART_GAP:
            self._health.counts[f"{self._link.name} missed"] += packet.sequence - expected
        self.in_step = packet.snapshot or (self.in_step and packet.sequence == expected)
        self._sequence = packet.sequence
        if packet.snapshot:
            self._health.counts["new maps"] += self.epoch not in (NO_EPOCH, packet.epoch)
            self.epoch = packet.epoch
            self._restarted()
        if packet.payload and (self.in_step or self._link.lossy):
            self._unpack(packet)
        if not self.in_step:
            self._requests.publish(UInt64(data=packet.sequence))
        elif packet.partial:
            self._acknowledgements.publish(UInt64(data=packet.sequence))
        self._health.values[f"received {self._link.name}"] = packet.sequence if self.in_step else "waiting"

    def _unpack(self, packet: Packet) -> None:
        try:
            value = unpack(self._link.kind, packet.payload)
        except ValueError as error:
            self._health.fail(self._link.name, f"{self._link.topic} is {error}. Run one release on all machines.")
            return
        self._health.clear(self._link.name)
        self.epoch, self.partial = packet.epoch, packet.partial
        self._deliver(value)
