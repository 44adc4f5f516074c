"""Pairs colour and depth messages as they arrive."""

import math
from collections import deque
from typing import Any

from freeocc_ros.core.frames import SAME_SHOT_S
from freeocc_ros.recordings.losses import NotReadyError
from freeocc_ros.recordings.sync.association import MAX_OFFSET_S, nearest, partner
from freeocc_ros.recordings.sync.image_queue import ImageQueue
from freeocc_ros.recordings.sync.topics import Topics


class Synchroniser:
    """Depth leads: each depth image is one frame, at its stamp. Without depth, colour leads."""

    def __init__(self, topics: Topics) -> None:
        self.lead_topic = topics.depth or topics.colour
        self._topics = topics
        self._lead, self._colour = ImageQueue(), ImageQueue()
        self._newest: dict[str, float] = {}
        self._done = deque([-math.inf], maxlen=16)  # the latest stamps, as rivals for a colour image

    @property
    def crowded(self) -> bool:
        return self._lead.crowded or self._colour.crowded

    def newest(self, topic: str) -> float:
        return self._newest.get(topic, -math.inf)

    def add(self, topic: str, stamp: float, image: Any) -> bool:
        """False if the image repeats a stamp, or comes after its turn."""
        self._newest[topic] = max(stamp, self.newest(topic))
        if topic != self.lead_topic:
            return self._colour.add(stamp, image)
        return stamp > self._done[-1] and self._lead.add(stamp, image)

    def next_stamp(self) -> float | None:
        return self._lead.stamps[0] if self._lead.stamps else None

    def next_pair(self, may_wait: bool) -> tuple[Any, Any | None]:
        """The next frame's colour and depth. Raises `NotReadyError` while a better match may come, or if none did."""
        lead, stamp, colours = self._lead.messages[0], self._lead.stamps[0], self._colour.stamps
        if not self._topics.depth:
            return lead, None
        offset = colours[nearest(colours, stamp)] - stamp if colours else math.inf
        rival_may_come = SAME_SHOT_S < offset <= MAX_OFFSET_S and self._lead.stamps[-1] < stamp + offset - SAME_SHOT_S
        settled = abs(offset) <= SAME_SHOT_S or (self.newest(self._topics.colour) >= stamp and not rival_may_come)
        index = partner(stamp, [*self._done, *self._lead.stamps[:16]], colours)
        if index is not None and (settled or not may_wait):
            return self._colour.messages[index], lead
        advice = ""
        if abs(offset) > MAX_OFFSET_S and colours:
            advice = (
                f"The stamps of colour and depth are {abs(offset):.2f} s apart, and the limit is {MAX_OFFSET_S} s. "
                "Give both one clock; for a RealSense, set enable_sync:=true."
            )
        raise NotReadyError("no colour image near their stamp", advice, hopeless=settled)

    def advance(self) -> None:
        self._done.append(self._lead.stamps[0])
        self._lead.drop_oldest()
        # The newest stays, as evidence of how far apart the streams are.
        while len(self._colour.stamps) > 1 and self._colour.stamps[0] < self._done[-1] - MAX_OFFSET_S:
            self._colour.drop_oldest()

    def trim(self) -> None:
        """Bound the colour images that pile up while depth is silent."""
        while self._colour.crowded:
            self._colour.drop_oldest()
