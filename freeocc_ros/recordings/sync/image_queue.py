"""Image messages that wait for their partner or their pose."""

import math
from bisect import bisect_left
from typing import Any

_MAX_MESSAGES = 300
_MAX_BYTES = 300_000_000


class ImageQueue:
    """Sorted by header stamp."""

    def __init__(self) -> None:
        self.stamps: list[float] = []
        self.messages: list[Any] = []
        self._bytes = 0

    @property
    def crowded(self) -> bool:
        return len(self.stamps) > _MAX_MESSAGES or self._bytes > _MAX_BYTES

    @property
    def newest(self) -> float:
        return self.stamps[-1] if self.stamps else -math.inf

    def add(self, stamp: float, message: Any) -> bool:
        """False if an image with this stamp is already here."""
        index = bisect_left(self.stamps, stamp)
        if self.stamps[index : index + 1] == [stamp]:
            return False
        self.stamps.insert(index, stamp)
        self.messages.insert(index, message)
        self._bytes += len(message.data)
        return True

    def drop_oldest(self) -> None:
        self._drop(0)

    def keep_near(self, stamp: float, seconds: float) -> None:
        """Drop what lies further from a stamp, on either side, and the oldest while it is crowded."""
        while self.stamps and (self.stamps[0] < stamp - seconds or self.crowded):
            self._drop(0)
        while self.newest > stamp + seconds:
            self._drop(-1)

    def _drop(self, index: int) -> None:
        del self.stamps[index]
        self._bytes -= len(self.messages.pop(index).data)
