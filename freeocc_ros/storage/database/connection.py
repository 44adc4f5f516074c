"""Opens a map's database, and minds the rollback journal that lies beside it while an autosave is being written."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from freeocc_ros.storage.files import first_bytes

_PATIENCE_S = 30.0  # for another process to finish reading or writing
_JOURNAL_STARTS = b"", bytes(8), bytes.fromhex("d9d505f920a163d7")


def connect(path: Path) -> sqlite3.Connection:
    """It never creates the file, and only reads one that can't be written. Transactions are the caller's to begin."""
    path = path.resolve()
    # SQLite would take a user's file of such a name for its own, and delete it.
    namesake = _beside(path, "-wal").exists() or _start_of(_beside(path, "-journal")) not in (None, *_JOURNAL_STARTS)
    uri = f"{path.as_uri()}?{'immutable=1' if namesake and path.stat().st_size else 'mode=rw'}"
    return sqlite3.connect(uri, timeout=_PATIENCE_S, isolation_level=None, uri=True)


def journal_of(path: Path) -> Path | None:
    journal = _beside(path.resolve(), "-journal")
    return journal if _start_of(journal) in _JOURNAL_STARTS else None


def settle_journal(path: Path) -> None:
    """Before a file is replaced: what a crash has left would be rolled back into the new one."""
    if journal := journal_of(path):
        with suppress(sqlite3.Error), closing(connect(path)) as connection:
            connection.execute("PRAGMA user_version")
        journal.unlink(missing_ok=True)


def _start_of(journal: Path) -> bytes | None:
    with suppress(OSError):
        return first_bytes(journal, 8)
    return None


def _beside(path: Path, ending: str) -> Path:
    return path.with_name(path.name + ending)
