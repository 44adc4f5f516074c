"""Saves a changing map again and again, at a cost that follows what changed."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from freeocc_ros.core.errors import UserError
from freeocc_ros.gaussians.stage import GaussianStage
from freeocc_ros.gaussians.state import MapChanges, MapState
from freeocc_ros.storage.database.connection import connect
from freeocc_ros.storage.database.writer import MapWriter
from freeocc_ros.storage.files import fingerprint, writing
from freeocc_ros.storage.map_file import write_whole


class Autosave:
    """One stage's file. Each job must have ended before the next is prepared."""

    def __init__(self, path: Path, stage: GaussianStage) -> None:
        self.path, self._stage = path, stage
        self._writer = MapWriter()
        self._written: object = None  # the file's fingerprint; unset until a job succeeds, since the stage forgets

    def prepare(self) -> Callable[[], None]:
        """Copy what is to be saved, and return the job that writes it, which may run on another thread."""
        written, self._written = self._written, None
        if written and written == fingerprint(self.path):
            job = partial(self._update, written, self._stage.unsaved())
        else:
            job = partial(self._rewrite, self._stage.state())
        self._stage.mark_saved()
        return job

    def _rewrite(self, state: MapState) -> None:
        self._writer = MapWriter()
        write_whole(self.path, state, self._writer)
        self._written = fingerprint(self.path)

    def _update(self, written: object, changes: MapChanges) -> None:
        with writing(self.path), closing(connect(self.path)) as connection:
            if written != fingerprint(self.path):
                raise UserError(f"{self.path} was replaced during a save.")
            # A page that kept its old rows could, through a damaged pointer, pass them for the present ones.
            connection.execute("PRAGMA secure_delete = ON")
            self._writer.write(connection, changes)
        self._written = fingerprint(self.path)
