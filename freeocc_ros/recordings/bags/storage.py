"""One file of a bag: MCAP, ROS 1 or SQLite. Damage ends or interrupts the messages, and never raises."""

import logging
import sqlite3
import weakref
from abc import ABC, abstractmethod
from array import array
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from rosbags import rosbag1, rosbag2

from freeocc_ros.recordings.bags.salvage import Record, salvage

log = logging.getLogger(__name__)

# A damaged row may hold a value of any type.
_SQLITE_DAMAGE = (sqlite3.Error, TypeError, UnicodeDecodeError, MemoryError)


def is_ros1(path: Path) -> bool:
    return path.name.endswith((".bag", ".bag.active", ".bag.zstd"))


class Storage(ABC):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.types: dict[str, str] = {}  # by topic
        self.counts: Counter[str] = Counter()
        self.damaged = False

    @abstractmethod
    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """The messages of some topics, in the order of their recording."""

    def _note_damage(self, error: Exception) -> None:
        if not self.damaged and self.counts.total():
            log.warning("%s is cut off or damaged, so only its intact part is read. (%s)", self.path.name, error)
        self.damaged = True


class IndexedStorage(Storage):
    """MCAP and ROS 1: through rosbags for as long as that works, and from there on by salvage.

    A damaged file makes rosbags raise errors of every kind, hence the broad catches.
    """

    def __init__(self, path: Path, keep_open: bool) -> None:
        """`keep_open` is for a file that is read several times: each opening parses its whole index."""
        super().__init__(path)
        self._indexed, self._keep_open = True, keep_open
        self._idle: list[Any] = []
        weakref.finalize(self, _close_all, self._idle)
        try:
            with self._reader() as reader:
                for connection in reader.connections:
                    self.types[connection.topic] = connection.msgtype
                    self.counts[connection.topic] += connection.msgcount
        except Exception as error:
            self._indexed = False
            for record in salvage(path):
                self.types[record.topic] = record.type
                self.counts[record.topic] += 1
            self._note_damage(error)

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        delivered: Counter[str] = Counter()
        if self._indexed:
            try:
                with self._reader() as reader:
                    # To rosbags, an empty selection means everything.
                    if connections := [connection for connection in reader.connections if connection.topic in topics]:
                        for connection, time, data in reader.messages(connections):
                            delivered[connection.topic] += 1
                            yield Record(connection.topic, connection.msgtype, time, data)
                return
            except Exception as error:
                self._note_damage(error)
        for record in salvage(self.path):
            delivered[record.topic] -= 1
            if record.topic in topics and delivered[record.topic] < 0:
                yield record

    @contextmanager
    def _reader(self) -> Iterator[Any]:
        if self._idle:
            reader = self._idle.pop()
        else:
            reader = (rosbag1 if is_ros1(self.path) else rosbag2).Reader(self.path)
            reader.open()
        try:
            yield reader
        finally:
            if self._keep_open:
                self._idle.append(reader)
            else:
                reader.close()


def _close_all(readers: list[Any]) -> None:
    for reader in readers:
        reader.close()


class SqliteStorage(Storage):
    """Read directly, since rosbags refuses a database that is cut off, and ignores its write-ahead log."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._names: dict[int, str] = {}
        rows = array("q")
        try:
            with self._database() as database:
                for key, name, kind in database.execute("SELECT id, name, type FROM topics"):
                    self._names[key], self.types[str(name)] = str(name), str(kind)
                for row in database.execute("SELECT id, topic_id, timestamp FROM messages"):
                    rows += array("q", row)
                    self.counts[self._names.get(row[1], "")] += 1
        except _SQLITE_DAMAGE as error:
            self._note_damage(error)
        # Sorted here, since the database's own index of times may be among the pages that are lost.
        table = np.array(rows, np.int64).reshape(-1, 3)
        self._rows = table[np.argsort(table[:, 2], kind="stable")]

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        keys = [key for key, name in self._names.items() if name in topics]
        with self._database() as database:
            for row in self._rows[np.isin(self._rows[:, 1], keys)]:
                number, key, time = row.tolist()
                try:
                    (data,) = database.execute("SELECT data FROM messages WHERE id = ?", (number,)).fetchone()
                    record = Record(self._names[key], self.types[self._names[key]], time, b"" + data)
                except _SQLITE_DAMAGE as error:
                    self._note_damage(error)
                else:
                    yield record

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        has_log = self.path.with_name(self.path.name + "-wal").exists()
        address = f"{self.path.resolve().as_uri()}?{'mode=ro' if has_log else 'immutable=1'}"
        with closing(sqlite3.connect(address, uri=True, check_same_thread=False)) as database:
            # Nothing is written. This only makes SQLite accept a file that is shorter than its header says.
            database.execute("PRAGMA writable_schema = ON")
            yield database
