"""Which of a run's earlier autosaves may go. One that is the only copy of a map never does."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from freeocc_ros.storage.files import fingerprint

log = logging.getLogger(__name__)

SPARES_KEPT = 3
_MOST_GROWTH = 1.05


@dataclass
class _Copy:
    """A file that a map was loaded from or saved as."""

    path: Path
    fingerprint: object

    @property
    def holds(self) -> bool:
        return self.fingerprint == fingerprint(self.path)


class Retention:
    """An autosave is a spare if it is empty, or if its map has hardly grown since it was loaded or saved by name."""

    def __init__(self) -> None:
        self._spares: list[tuple[Path, _Copy | None]] = []
        self._copies: dict[Path, _Copy] = {}
        self._present: tuple[_Copy, int] | None = None  # of the running map, and how many Gaussians it had then

    def loaded(self, path: Path, gaussians: int) -> None:
        if path not in self._copies or not self._copies[path].holds:
            self._copies[path] = _Copy(path, fingerprint(path))
        self._present = self._copies[path], gaussians

    def saved(self, path: Path, gaussians: int) -> None:
        if self._present and self._present[0].path == path:  # a later state of the same map
            self._present[0].fingerprint = fingerprint(path)
        self.loaded(path, gaussians)

    def retire(self, autosave: Path, gaussians: int) -> None:
        """The running map, which has this autosave, is being replaced."""
        present, self._present = self._present, None
        if not gaussians:
            self._spares.append((autosave, None))
        elif present and gaussians <= _MOST_GROWTH * present[1]:
            self._spares.append((autosave, present[0]))

    def prune(self) -> None:
        while len(self._spares) > SPARES_KEPT:
            autosave, copy = self._spares.pop(0)
            if copy is None or copy.holds:
                with suppress(OSError):
                    autosave.unlink()
                    log.info("Deleted %s, %s.", autosave, f"a spare of {copy.path}" if copy else "which was empty")
