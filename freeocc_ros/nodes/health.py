"""A node's line on /diagnostics."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

from freeocc_ros.core.errors import UserError

log = logging.getLogger(__name__)


class Health:
    """Counts with their rates, plain values, and whatever is wrong at present."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.values: dict[str, object] = {}
        self.backlogs: list[Callable[[], int]] = []  # each tells how much work is still to do
        self._problems: dict[str, tuple[bytes, str]] = {}
        self._slowest: dict[str, float] = {}
        self._reported: Counter[str] = Counter()
        self._reported_at = time.monotonic()
        self._process = psutil.Process()

    def warn(self, subject: str, message: str, level: bytes = DiagnosticStatus.WARN) -> None:
        """Stands until `clear`, and is logged as it begins."""
        if subject not in self._problems:
            log.log(logging.WARNING if level == DiagnosticStatus.WARN else logging.ERROR, "%s", message)
        self._problems[subject] = level, message

    def note(self, subject: str, message: str) -> None:
        """A warning that has been logged elsewhere."""
        self._problems[subject] = DiagnosticStatus.WARN, message

    def fail(self, subject: str, message: str) -> None:
        self.warn(subject, message, DiagnosticStatus.ERROR)

    def clear(self, subject: str) -> None:
        self._problems.pop(subject, None)

    def delay(self, name: str, seconds: float) -> None:
        """The longest since the last report is shown."""
        self._slowest[name] = max(seconds, self._slowest.get(name, 0.0))

    @contextmanager
    def timing(self, what: str) -> Iterator[None]:
        """Count and time one piece of work."""
        start = time.monotonic()
        yield
        self.counts[what] += 1
        self.delay(what, time.monotonic() - start)

    @contextmanager
    def attempting(self, what: str) -> Iterator[None]:
        """`timing`, for work whose UserError is reported and counted while the node goes on."""
        try:
            with self.timing(what):
                yield
        except UserError as error:
            self.counts[f"{what} failed"] += 1
            self.fail(what, str(error))
        else:
            self.clear(what)

    def status(self, name: str) -> DiagnosticStatus:
        now = time.monotonic()
        values = {**self.values, "memory MB": round(self._process.memory_info().rss / 1e6), "pid": self._process.pid}
        values["pending"] = sum(backlog() for backlog in self.backlogs)
        # Copies, since another thread may be reporting.
        counts, slowest, problems = self.counts.copy(), self._slowest.copy(), list(self._problems.values())
        for what, count in counts.items():
            values[what] = count
            values[f"{what}/s"] = round((count - self._reported[what]) / (now - self._reported_at), 1)
        values |= {f"{what} ms": round(1000 * seconds, 1) for what, seconds in slowest.items()}
        self._reported, self._reported_at, self._slowest = counts, now, {}
        return DiagnosticStatus(
            name=name,
            hardware_id=name.rpartition("/")[0],
            level=max((level for level, _ in problems), default=DiagnosticStatus.OK),
            message=" ".join(message for _, message in problems) or "OK",
            values=[KeyValue(key=key, value=str(value)) for key, value in sorted(values.items())],
        )
