"""Stamps that cannot be believed: wild ones among good ones, and those that repeat."""

from collections import deque
from collections.abc import Callable, Collection
from typing import Any

from freeocc_ros.recordings.sync.messages import stamp_of

STEP_BACK_S = 0.2
REPEATS = "Different images have the same stamp. The stamps have lost their decimals, or the driver does not set them."

_WITNESSES = 3  # images in a row that make a jump a change of the clock
_MOST_HELD = 2000
_LONGEST_PAUSE_S = 60.0


class JumpFilter:
    """After an image whose stamp jumps, all messages wait until the next images show whether the clock did too."""

    def __init__(self, image_topics: Collection[str], on_wild: Callable[[str], None]) -> None:
        self._topics, self._on_wild = image_topics, on_wild
        self._last: dict[str, tuple[float, float]] = {}  # the stamp and the step to it, by topic
        self._held: list[tuple[str, Any]] = []

    def add(self, topic: str, message: Any) -> list[tuple[str, Any]]:
        """The messages that may go on, in the order in which they came."""
        self._held.append((topic, message))
        if len(self._held) > 1 and topic != self._held[0][0] and len(self._held) < _MOST_HELD:
            return []
        return self._release(final=len(self._held) >= _MOST_HELD)

    def flush(self) -> list[tuple[str, Any]]:
        return self._release(final=True)

    def _release(self, final: bool) -> list[tuple[str, Any]]:
        done = []
        while self._held:
            topic, message = self._held[0]
            wild = topic in self._topics and self._is_wild(topic, stamp_of(message), final)
            if wild is None:
                break
            del self._held[0]
            if wild:
                self._on_wild(topic)
            else:
                done.append((topic, message))
        return done

    def _is_wild(self, topic: str, stamp: float, final: bool) -> bool | None:
        """None until that is known."""
        last, step = self._last.get(topic, (stamp, 0.0))
        if not -STEP_BACK_S <= stamp - last <= max(STEP_BACK_S, 3.0 * min(step, 1.0)):
            later = [stamp_of(message) for name, message in self._held[1:] if name == topic][: _WITNESSES - 1]
            if any(last < other < stamp or stamp < last < other for other in later):
                return True
            if len(later) < _WITNESSES - 1 and not final:
                return None
            if not later and not 0.0 < stamp - last < _LONGEST_PAUSE_S:
                return True
        self._last[topic] = stamp, abs(stamp - last) or step
        return False


class LeapFilter:
    """Drops the first pose after a leap ahead in time. If that is wild, tf2 would refuse all the rest as too old."""

    def __init__(self) -> None:
        self._recent: dict[str, deque[float]] = {}

    def passes(self, source: str, stamp: float) -> bool:
        recent = self._recent.setdefault(source, deque([stamp], maxlen=2))
        passed = any(stamp - other < _LONGEST_PAUSE_S / 2 for other in recent)
        recent.append(stamp)
        return passed


class Repeats:
    """How often an image has the stamp of the one before it, without being a copy of it."""

    def __init__(self) -> None:
        self.count = 0
        self._last: dict[str, Any] = {}
        self._recent = deque([False] * 18, maxlen=60)

    @property
    def habitual(self) -> bool:
        return 3 * sum(self._recent) > len(self._recent)

    def add(self, topic: str, image: Any) -> None:
        last, self._last[topic] = self._last.get(topic), image
        repeated = last is not None and stamp_of(last) == stamp_of(image) and bytes(last.data) != bytes(image.data)
        self.count += repeated
        self._recent.append(repeated)
