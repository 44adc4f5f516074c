"""Saves a changing map again and again, at a cost that follows what changed."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from freeocc_ros.gaussians.stage import GaussianStage
from freeocc_ros.storage.map_file import save_map


class Journal:
    def __init__(self, path: Path, stage: GaussianStage) -> None:
        self.path, self._stage = path, stage

    def prepare(self) -> Callable[[], None]:
        """Copy what is to be saved, and return the job that writes it, which may run on another thread."""
        return partial(save_map, self.path, self._stage.state())
