"""The one folder in which the running suite reads and writes maps."""

import fcntl
import os
import zlib
from pathlib import Path
from typing import BinaryIO

from freeocc_ros.core.config.live import LiveConfig
from freeocc_ros.core.errors import UserError
from freeocc_ros.nodes.launching.suite import new_run_name
from freeocc_ros.storage.files import writing

_LONGEST_PATH = 1024
_LONGEST_NAME = 255


class RunInUseError(UserError):
    pass


class MapFolder:
    """A run's autosaves are numbered: each reset or load starts the next file."""

    def __init__(self, config: LiveConfig) -> None:
        ros_home = Path(os.environ.get("ROS_HOME") or "~/.ros")
        self.root = Path(config.map_dir or ros_home / "freeocc").expanduser().resolve()
        self._run = config.run or new_run_name()
        self._autosaves = self.root / "autosave"
        self._lock: BinaryIO | None = None
        numbers = [path.stem.removeprefix(f"{self._run}.") for path in self._autosaves.glob(f"{self._run}.*.freeocc")]
        self._number = max((int(number) for number in numbers if number.isdecimal()), default=0)

    @property
    def autosave(self) -> Path:
        return self._autosaves / f"{self._run}.{self._number}.freeocc"

    def start_next_autosave(self) -> None:
        self._number += 1

    def claim_run(self) -> None:
        """Keep other processes from this run's autosaves, until this one ends. Each run locks one byte of a file."""
        if self._lock:
            return
        with writing(self._autosaves):
            self._autosaves.mkdir(parents=True, exist_ok=True)
            lock = (self._autosaves / ".lock").open("ab")
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, zlib.crc32(self._run.encode()))
            except (BlockingIOError, PermissionError) as error:
                raise RunInUseError(
                    f"Another suite has the run '{self._run}' in {self.root}. Stop it, or set another live.run."
                ) from error
        self._lock = lock

    def find(self, name: str) -> Path:
        """A map that whoever started the nodes has named, anywhere or in this folder."""
        path = Path(name).expanduser()
        return self.root / path if not path.exists() and (self.root / path).exists() else path

    def locate_target(self, name: str) -> Path:
        """`locate`, for a map that is to be saved."""
        if (path := self.locate(name)).is_relative_to(self._autosaves):
            raise UserError(f"{self._autosaves} is kept for autosaves. Choose another name.")
        return path

    def locate(self, name: str) -> Path:
        """Anyone on the network can name a path, so it must lie inside the folder, with its links followed."""
        try:
            path = (self.root / Path(name).expanduser()).resolve()
        except (OSError, RuntimeError, ValueError) as error:
            raise UserError(f"That is no usable path: {error}.") from error
        if len(name) > _LONGEST_PATH or any(len(os.fsencode(part)) > _LONGEST_NAME for part in path.parts):
            raise UserError(f"A path may be {_LONGEST_PATH} bytes long, and each name in it {_LONGEST_NAME}.")
        if any(step.is_symlink() for step in (path, *path.parents)):  # `resolve` leaves a loop of links as it is
            raise UserError(f"That is no usable path: '{name}' leads through a loop of links.")
        if self.root not in path.parents or (path.exists() and not path.is_file()):
            raise UserError(f"'{name}' is not a file inside {self.root}. Name one there, or set live.map_dir.")
        return path
