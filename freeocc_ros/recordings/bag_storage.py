"""One file of a bag: MCAP, ROS 1 or SQLite. Damage ends or interrupts the messages, and never raises."""

import logging
import sqlite3
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2

from freeocc_ros.recordings.bag_salvage import Record, salvage

log = logging.getLogger(__name__)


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

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._indexed = True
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

    def _reader(self) -> Any:
        return (rosbag1 if self.path.suffix == ".bag" else rosbag2).Reader(self.path)


class SqliteStorage(Storage):
    """Read directly, since rosbags refuses a database that is cut off, and ignores its write-ahead log."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._names: dict[int, str] = {}
        for key, name, kind in self._rows("SELECT id, name, type FROM topics"):
            self._names[key], self.types[str(name)] = str(name), str(kind)
        for (key,) in self._rows("SELECT topic_id FROM messages"):
            self.counts[self._names.get(key, "")] += 1

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        wanted = {key: name for key, name in self._names.items() if name in topics}
        keys = ", ".join("?" * len(wanted))
        # An index of times would be among the pages that are lost, but rows were also added as they came.
        order = "id" if self.damaged else "timestamp"
        query = f"SELECT topic_id, timestamp, data FROM messages WHERE topic_id IN ({keys}) ORDER BY {order}"
        for key, time, data in self._rows(query, *wanted):
            if key in wanted and isinstance(data, bytes):
                yield Record(wanted[key], self.types[wanted[key]], time, data)

    def _rows(self, query: str, *values: int) -> Iterator[Any]:
        has_log = self.path.with_name(self.path.name + "-wal").exists()
        address = f"{self.path.resolve().as_uri()}?{'mode=ro' if has_log else 'immutable=1'}"
        try:
            with closing(sqlite3.connect(address, uri=True, check_same_thread=False)) as database:
                # Nothing is written. This only makes SQLite accept a file that is shorter than its header says.
                database.execute("PRAGMA writable_schema = ON")
                yield from database.execute(query, values)
        except (sqlite3.Error, UnicodeDecodeError, MemoryError) as error:
            self._note_damage(error)
