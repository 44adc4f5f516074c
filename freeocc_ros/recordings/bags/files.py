"""A bag as one stream of messages, however it is split and compressed. It needs no `metadata.yaml`."""

import logging
import re
import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from freeocc_ros.core.errors import UserError
from freeocc_ros.recordings.bags.storage import IndexedStorage, SqliteStorage, Storage, is_ros1
from freeocc_ros.recordings.decoding.compression import ZSTD_MAGIC, unzstd, unzstd_file
from freeocc_ros.recordings.sync.topics import IMAGE, TF

log = logging.getLogger(__name__)

_TIME = r"_[0-9]{4}(?:[_-][0-9]{2}){5}"
_ENDING = r"(?P<kind>\.mcap|\.db3|\.bag)(?:\.zstd|\.active)?"
_FILE_NAMES = (
    re.compile(r"(?P<part>[0-9]+)_(?P<bag>.+)" + _TIME + _ENDING),  # newer rosbag2's
    re.compile(r"(?P<bag>[^.].*?)(?:_(?P<part>[0-9]+))?" + _ENDING),
)


class Bag:
    def __init__(self, path: Path, files: list[Path]) -> None:
        self.path = path
        self.is_ros1 = is_ros1(files[0])
        self._storages = [self._open(file, first=file == files[0]) for file in files]
        self.counts: Counter[str] = sum((storage.counts for storage in self._storages), Counter())
        types = {name: kind for storage in self._storages for name, kind in storage.types.items()}
        # {topic: type}, of those with messages. ROS 1 once had another name for the type of /tf.
        self.topics = {name: TF if kind == "tf/msg/tfMessage" else kind for name, kind in types.items()}
        self.topics = {name: kind for name, kind in self.topics.items() if self.counts[name]}
        if not self.topics:
            cause = "is unreadable: it is damaged, or no bag" if self.damaged else "is empty: it holds no messages"
            raise UserError(f"{path} {cause}. Record it again with `ros2 bag record`.")

    @property
    def damaged(self) -> bool:
        return any(storage.damaged for storage in self._storages)

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        """The topic, the record time in nanoseconds and the serialised bytes of each message."""
        for storage in self._storages:
            if any(storage.counts[topic] for topic in topics):
                for topic, _, time, data in storage.records(topics):
                    # No CDR message starts like a zstd frame.
                    yield topic, time, unzstd(data) if not self.is_ros1 and data.startswith(ZSTD_MAGIC) else data

    def deserialise(self, topic: str, data: bytes) -> Any | None:
        """A message of a standard type, or None if it is damaged."""
        store, kind, view = _typestore(self.is_ros1), self.topics[topic], memoryview(data)
        # Newer RealSense Viewers append a float to each image.
        for attempt in (view, view[:-4]) if self.is_ros1 and kind == IMAGE else (view,):
            try:
                return (store.deserialize_ros1 if self.is_ros1 else store.deserialize_cdr)(attempt, kind)
            except (SerdeError, IndexError, OverflowError):
                continue
        return None

    def promised(self, topic: str) -> int:
        """How many messages were recorded, which in a damaged bag is more than are left."""
        folder = self.path if self.path.is_dir() else self.path.parent
        try:
            notes = yaml.safe_load((folder / "metadata.yaml").read_bytes())["rosbag2_bagfile_information"]
            counts = {row["topic_metadata"]["name"]: row["message_count"] for row in notes["topics_with_message_count"]}
            return max(int(counts[topic]), self.counts[topic])
        except (OSError, yaml.YAMLError, LookupError, TypeError, ValueError, OverflowError, RecursionError):
            return self.counts[topic]

    def _open(self, file: Path, first: bool) -> Storage:
        if file.suffix == ".zstd":
            scratch = Path(tempfile.mkdtemp(prefix="freeocc-"))
            weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
            unzstd_file(file, scratch / file.stem)
            file = scratch / file.stem
        file.open("rb").close()  # a file that may not be read is not a damaged one
        return SqliteStorage(file) if file.suffix == ".db3" else IndexedStorage(file, keep_open=first)


def open_bag(path: Path) -> Bag:
    """Open a bag by its folder, or by any of its files."""
    try:
        return Bag(path, _files(path))
    except OSError as error:
        raise UserError(f"Cannot read {error.filename or path}: {error.strerror}.") from error


def _files(path: Path) -> list[Path]:
    folder = path if path.is_dir() or not path.exists() else path.parent
    bags: dict[tuple[str, str], dict[int, Path]] = {}
    # Reversed, so that a file wins over its compressed copy.
    for file in sorted(folder.iterdir(), reverse=True):
        if (name := _parse_name(file)) and file.is_file():
            bags.setdefault((name["bag"], name["kind"]), {})[int(name["part"] or -1)] = file
    if path != folder and path.name != "metadata.yaml":
        if not (name := _parse_name(path)):
            raise UserError(f"{path} is not a bag (.mcap, .db3 or .bag), nor a dataset folder.")
        # Numbered files belong together only in a bag's own folder.
        if not name["part"] or not ((folder / "metadata.yaml").exists() or _is_named(folder, name["bag"])):
            return [path]
        bags = {key: parts for key, parts in bags.items() if key == (name["bag"], name["kind"])}
    if not bags and (sequences := sorted(each.name for each in folder.glob("seq-*") if each.is_dir())):
        raise UserError(f"{folder} holds the sequences {', '.join(sequences[:12])}. Name one of them.")
    if not bags:
        raise UserError(
            f"{folder} holds no bag (.mcap, .db3 or .bag), and no images in a known layout, such as color/ and depth/."
        )
    if len(bags) > 1:
        names = ", ".join(sorted(parts[min(parts)].name for parts in bags.values())[:8])
        raise UserError(f"{folder} holds several bags: {names}. Name one of them.")
    (parts,) = bags.values()
    if len(parts) > 1:
        log.info("Reading the %d files of %s as one bag.", len(parts), folder)
    return [parts[number] for number in sorted(parts)]


def _is_named(folder: Path, bag: str) -> bool:
    return bool(re.fullmatch(re.escape(bag) + f"(?:{_TIME})?", folder.resolve().name))


def _parse_name(file: Path) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(file.name) for pattern in _FILE_NAMES)), None)


@cache
def _typestore(ros1: bool) -> Typestore:
    """The types that are read here are the same in every distribution, so a bag needs no definitions of its own."""
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    if ros1:
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF))
    return store
