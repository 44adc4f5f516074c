"""Reads MCAP and ROS 1 bags from the front, without their index.

A recorder writes the index last, so a power loss leaves none, and rosbags then refuses the file. Here a damaged chunk
is skipped, and of a chunk that was cut off, the whole messages are kept.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import IO, NamedTuple

from freeocc_ros.recordings.decoding.compression import DAMAGE, MAX_RECORD_BYTES, decompress

MCAP_MAGIC = b"\x89MCAP0\r\n"
ROS1_MAGIC = b"#ROSBAG V2.0\n"


class Record(NamedTuple):
    topic: str
    type: str
    time: int  # when it was recorded, in nanoseconds
    data: bytes


def salvage(path: Path) -> Iterator[Record]:
    with path.open("rb") as file, suppress(*DAMAGE):
        if file.read(len(MCAP_MAGIC)) == MCAP_MAGIC:
            yield from _mcap_records(file, {}, {}, in_chunk=False)
        elif file.seek(0) == 0 and file.read(len(ROS1_MAGIC)) == ROS1_MAGIC:
            yield from _ros1_records(file, {}, in_chunk=False)


def _mcap_records(
    source: IO[bytes], schemas: dict[int, str], channels: dict[int, tuple[str, str]], in_chunk: bool
) -> Iterator[Record]:
    while True:
        kind, size = _unpack("<BQ", source)
        if kind == 0:  # the zeros that a file system leaves after a crash
            return
        body = BytesIO(data := _read(source, size))
        with suppress(*DAMAGE):
            if kind == 3:
                (schema,) = _unpack("<H", body)
                schemas[schema] = _sized(body).decode()
            elif kind == 4:
                channel, schema = _unpack("<HH", body)
                channels[channel] = _sized(body).decode(), schemas[schema]
            elif kind == 5 and len(data) == size:
                channel, _, time, _ = _unpack("<HIQQ", body)
                yield Record(*channels[channel], time, body.read())
            elif kind == 6 and not in_chunk:
                body.seek(28)
                compression = _sized(body)
                records = decompress(compression, _read(body, *_unpack("<Q", body)))
                yield from _mcap_records(BytesIO(records), schemas, channels, in_chunk=True)


def _ros1_records(source: IO[bytes], connections: dict[bytes, tuple[str, str]], in_chunk: bool) -> Iterator[Record]:
    while True:
        header = _fields(_sized(source))
        kind = header[b"op"][0] if header[b"op"] else 0
        (size,) = _unpack("<I", source)
        # A chunk's size is filled in when it is closed, so the last one may claim to be empty.
        data = _read(source, size or (MAX_RECORD_BYTES if kind == 5 else 0))
        with suppress(*DAMAGE):
            if kind == 7:
                package, _, name = _fields(data)[b"type"].decode().partition("/")
                connections[header[b"conn"]] = header[b"topic"].decode(), f"{package}/msg/{name}"
            elif kind == 2 and len(data) == size:
                seconds, nanoseconds = struct.unpack("<II", header[b"time"])
                yield Record(*connections[header[b"conn"]], seconds * 10**9 + nanoseconds, data)
            elif kind == 5 and not in_chunk:
                records = decompress(header[b"compression"], data)
                yield from _ros1_records(BytesIO(records), connections, in_chunk=True)


def _fields(header: bytes) -> dict[bytes, bytes]:
    source, fields = BytesIO(header), {}
    while source.tell() < len(header):
        name, value = _sized(source).split(b"=", 1)
        fields[name] = value
    return fields


def _unpack(layout: str, source: IO[bytes]) -> tuple[int, ...]:
    return struct.unpack(layout, source.read(struct.calcsize(layout)))


def _sized(source: IO[bytes]) -> bytes:
    return _read(source, *_unpack("<I", source))


def _read(source: IO[bytes], size: int) -> bytes:
    """Up to `size` bytes: a file may end early."""
    if size > MAX_RECORD_BYTES:
        raise ValueError("The record is too large to be real.")
    return source.read(size)
