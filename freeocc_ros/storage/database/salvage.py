"""Reads the rows whose checksums hold, however the rest of the file has fared."""

import json
import os
import shutil
import sqlite3
import struct
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from freeocc_ros.storage.database.connection import connect, journal_of
from freeocc_ros.storage.database.schema import CONTENTS, DERIVED, HEADERS, PAGE_BYTES, Row, Table, create_tables

_PAGE_COUNT = slice(28, 32)


class RowReader:
    """One snapshot of a file, until `cleanup` closes. Where rows are missing, it tries again in a mended copy."""

    def __init__(self, path: Path, cleanup: ExitStack) -> None:
        self.lost: dict[Table, tuple[int, int]] = {}  # so many rows, of so many
        self._path, self._cleanup = path, cleanup
        self._original = self._open(path)
        found = (row for table in HEADERS for row in self._intact(table, count=1, last_rowid=1))
        self.header: dict[str, Any] | None = json.loads(next(found, (None, "null"))[1])

    def rows(self, table: Table) -> Iterator[Row]:
        """In no particular order."""
        count, last_rowid = self.header["rows"][table.name] if self.header else (0, 0)
        missing = count
        for row in self._intact(table, count, last_rowid):
            missing -= 1
            yield row
        if missing > 0:
            self.lost[table] = missing, count

    def is_intact(self) -> bool:
        for table in CONTENTS:
            deque(self.rows(table), maxlen=0)
        return not self.lost

    def derived(self, name: str) -> list[bytes] | None:
        """None unless all of it is there."""
        found, query = [], f"SELECT checksum, {DERIVED.columns} FROM derived WHERE name = ? ORDER BY number"
        with _until_damage():
            found = [row[3] for row in self._original.execute(query, (name,)) if _holds(DERIVED, row[0], row[1:])]
        return found if self.header and len(found) == self.header["derived"].get(name) else None

    def _intact(self, table: Table, count: int, last_rowid: int) -> Iterator[Row]:
        seen = set[Row]()
        for checksum, *values in self._candidates(table, last_rowid, lambda: len(seen) < count):
            row = tuple(values)
            if _holds(table, checksum, row) and (key := row[: table.key_length]) not in seen:
                seen.add(key)
                yield row

    def _candidates(self, table: Table, last_rowid: int, lacking: Callable[[], bool]) -> Iterator[Row]:
        with _until_damage():
            yield from self._original.execute(f"SELECT checksum, {table.columns} FROM {table.name}")
        # A scan ends at a broken page, so the next starts a row further on.
        start, query = 1, f"SELECT rowid, checksum, {table.columns} FROM {table.name} WHERE rowid >= ?"
        while start <= last_rowid and lacking():
            copy = self._mended
            with _until_damage():
                for rowid, *row in copy.execute(query, (start,)):
                    start = rowid if start < rowid <= last_rowid else start
                    yield tuple(row)
                return
            start += 1

    def _open(self, path: Path) -> sqlite3.Connection:
        connection = self._cleanup.enter_context(closing(connect(path)))
        for statement in ("PRAGMA trusted_schema = OFF", "PRAGMA cell_size_check = ON", "BEGIN"):
            with _until_damage():
                connection.execute(statement)
        return connection

    @cached_property
    def _mended(self) -> sqlite3.Connection:
        """A copy with the first page of a new map, and with whole pages. SQLite refuses a file without either."""
        folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="freeocc-")))
        with closing(sqlite3.connect(folder / "new", isolation_level=None)) as new:
            new.execute("PRAGMA synchronous = OFF")
            create_tables(new)
        first_page = bytearray((folder / "new").read_bytes()[:PAGE_BYTES])
        first_page[_PAGE_COUNT] = bytes(4)  # it then goes by the file's size
        if journal := journal_of(self._path):  # a crash's, which a read-only medium keeps from being rolled back
            shutil.copyfile(journal, folder / "copy-journal")
        with shutil.copyfile(self._path, folder / "copy").open("r+b") as stream:
            stream.write(first_page)
            stream.write(bytes(-stream.seek(0, os.SEEK_END) % PAGE_BYTES))
        return self._open(folder / "copy")


def _holds(table: Table, checksum: object, row: Row) -> bool:
    try:
        return table.checksum(row) == checksum
    except (TypeError, struct.error):  # a value has changed its type
        return False


@contextmanager
def _until_damage() -> Iterator[None]:
    try:
        yield
    except (
        sqlite3.DatabaseError,
        MemoryError,
        UnicodeDecodeError,
    ) as error:  # the last two, from garbled sizes and names
        if "is locked" in str(error):
            raise
