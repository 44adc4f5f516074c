"""Refinement as the pipeline and the gaussian node run it. While it is off, it keeps no views and loads no torch."""

import time
from concurrent.futures import Future

from freeocc_ros.core.config import Config
from freeocc_ros.core.frames import Keyframe
from freeocc_ros.core.threads import background_worker
from freeocc_ros.gaussians.stage import GaussianStage
from freeocc_ros.gaussians.state import Appearance, MapState
from freeocc_ros.refinement.looks import appearance_of
from freeocc_ros.refinement.views import TrainingView, ViewStore

_NICENESS = 19


class Refiner:
    """Sets the `appearance` of one map. Call it from the thread that fuses into that map."""

    def __init__(self, config: Config, gaussians: GaussianStage) -> None:
        self._seconds = config.refinement.seconds
        self._gaussians = gaussians
        self._store = ViewStore()
        self._news = self._closed = False
        self._round: Future[Appearance] | None = None
        if self._seconds:
            # Loaded now: on the low-priority thread, an import would hold the interpreter's lock against the map.
            from freeocc_ros.core.devices import torch_device
            from freeocc_ros.refinement.fitting import fit

            self._fit, self._device = fit, torch_device(config.device)
            self._worker = background_worker(_NICENESS)

    def offer(self, keyframe: Keyframe) -> None:
        if self._seconds:
            self._news |= self._store.add(keyframe)

    def refine(self) -> None:
        """One round, here and now."""
        if self._store.views:
            self._gaussians.appearance = self._refined(self._gaussians.state(), self._store.views)

    def poll(self) -> bool:
        """Take in a round that has ended on its own thread, or start one if there are new views. It never waits.

        Returns whether the map has changed.
        """
        if self._round and self._round.done():
            self._gaussians.appearance, self._round = self._round.result(), None
            return True
        if self._news and not self._round:
            self._news = False
            self._round = self._worker.submit(self._refined, self._gaussians.state(), list(self._store.views))
        return False

    def close(self) -> None:
        """Cut short the round under way."""
        self._closed = True

    def _refined(self, state: MapState, views: list[TrainingView]) -> Appearance:
        deadline = time.monotonic() + self._seconds
        looks, refined = self._fit(state, views, self._device, lambda: self._closed or time.monotonic() >= deadline)
        return appearance_of(state, looks, refined)
