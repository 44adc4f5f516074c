"""Saves a changing map again and again, at a cost that follows what changed."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from freeocc_ros.gaussians.stage import GaussianStage
from freeocc_ros.gaussians.state import Appearance, MapChanges, MapState, TrackingState
from freeocc_ros.storage.amendments import amendment
from freeocc_ros.storage.map_file import Seal, amend_map, has_seal, save_map

_MOST_GROWTH = 4 / 3
"""Once amendments have made the file this much longer, it is written afresh."""


class Journal:
    """One stage's file. Each job must have ended before the next is prepared."""

    def __init__(self, path: Path, stage: GaussianStage) -> None:
        self.path, self._stage = path, stage
        self._seal: Seal | None = None  # unset until a job succeeds, since the stage forgets what it has handed over
        self._longest = 0.0
        self._tracking = TrackingState()  # this and the next: as in the file
        self._appearance: Appearance | None = None

    def prepare(self) -> Callable[[], None]:
        """Copy what is to be saved, and return the job that writes it, which may run on another thread."""
        seal, self._seal = self._seal, None
        if seal and seal.length <= self._longest and has_seal(self.path, seal):
            job = partial(self._amend, seal, self._stage.unsaved())
        else:
            job = partial(self._rewrite, self._stage.state())
        self._stage.mark_saved()
        return job

    def _rewrite(self, state: MapState) -> None:
        self._seal = save_map(self.path, state)
        self._longest = _MOST_GROWTH * self._seal.length
        self._tracking, self._appearance = state.tracking, state.appearance

    def _amend(self, seal: Seal, changes: MapChanges) -> None:
        self._seal = amend_map(self.path, seal, amendment(changes, self._tracking, self._appearance))
        self._tracking, self._appearance = changes.changed.tracking, changes.changed.appearance
