"""The summary that a map file holds. This module loads no compiled code, which alone would take a second."""

import sqlite3
from contextlib import ExitStack, suppress
from pathlib import Path

from freeocc_ros.core.config import Config
from freeocc_ros.storage.database.salvage import RowReader
from freeocc_ros.storage.database.schema import FORMAT_VERSION, VERSION_BYTES
from freeocc_ros.storage.files import first_bytes

_LAYOUT = 1  # rises with any change to what a summary says


def settings_key(config: Config) -> str:
    return f"{_LAYOUT} {config.robot.model_dump_json()}"


def stored_summary(path: Path, config: Config, as_json: bool) -> str | None:
    """None if there is none for these settings, or if the file has changed since it was written whole."""
    with suppress(OSError, ValueError, LookupError, sqlite3.Error), ExitStack() as cleanup:
        if first_bytes(path, VERSION_BYTES.stop)[VERSION_BYTES] != FORMAT_VERSION.to_bytes(4, "big"):
            return None
        file = RowReader(path, cleanup)
        blobs = file.derived("summary")
        if blobs and blobs[0].decode() == settings_key(config) and file.is_intact():
            return blobs[1 if as_json else 2].decode()
    return None
