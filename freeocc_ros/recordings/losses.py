"""Frames that could not be used, and why."""

import logging
from collections import Counter

from freeocc_ros.core.errors import UserError

log = logging.getLogger(__name__)


class BadImageError(UserError):
    """One image is unusable. The next may be fine."""


class BadPoseError(UserError):
    """One pose is unusable."""


class Losses:
    """Counts by cause. Each cause is logged when it first occurs."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    @property
    def total(self) -> int:
        return self.counts.total()

    def add(self, cause: str, detail: str = "", count: int = 1) -> None:
        if count <= 0:
            return
        if cause not in self.counts:
            log.warning("Skipping frames with %s. %s", cause, detail)
        self.counts[cause] += count

    def __str__(self) -> str:
        return ", ".join(f"{count} with {cause}" for cause, count in self.counts.most_common())


class NotReadyError(Exception):
    """Something that a frame needs is missing. Unless that is hopeless, it may still come."""

    def __init__(self, cause: str, advice: str, hopeless: bool = False) -> None:
        self.cause, self.advice, self.hopeless = cause, advice, hopeless
