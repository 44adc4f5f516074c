"""Reads MCAP and ROS 1 bags from the front, without their index.

A recorder writes the index last, so a power loss leaves none, and rosbags then refuses the file. Here a damaged chunk
is skipped, and of a chunk that was cut off, the whole messages are kept.
"""

import bz2
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import IO, Any, NamedTuple

import lz4.frame

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MCAP_MAGIC = b"\x89MCAP0\r\n"
ROS1_MAGIC = b"#ROSBAG V2.0\n"
MAX_RECORD_BYTES = 1 << 28

_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"zstd": zstd.ZstdDecompressor,
    b"lz4": lz4.frame.LZ4FrameDecompressor,
    b"bz2": bz2.BZ2Decompressor,
}
_DAMAGE = (struct.error, ValueError, KeyError, EOFError, OSError, RuntimeError, zstd.ZstdError)


class Record(NamedTuple):
    topic: str
    type: str
    time: int  # when it was recorded, in nanoseconds
    data: bytes


def salvage(path: Path) -> Iterator[Record]:
    with path.open("rb") as file, suppress(*_DAMAGE):
        if file.read(len(MCAP_MAGIC)) == MCAP_MAGIC:
            yield from _mcap_records(file, {}, {}, in_chunk=False)
        elif file.seek(0) == 0 and file.read(len(ROS1_MAGIC)) == ROS1_MAGIC:
            yield from _ros1_records(file, {}, in_chunk=False)


def unzstd(data: bytes) -> bytes:
    """One compressed message. A damaged one comes out empty."""
    with suppress(*_DAMAGE):
        return _decompress(b"zstd", data)
    return b""


def unzstd_file(source: Path, target: Path) -> None:
    """As much of the file as can be read."""
    with zstd.open(source) as packed, target.open("wb") as plain, suppress(EOFError, zstd.ZstdError):
        while block := packed.read1(1 << 20):
            plain.write(block)


def _mcap_records(
    source: IO[bytes], schemas: dict[int, str], channels: dict[int, tuple[str, str]], in_chunk: bool
) -> Iterator[Record]:
    while True:
        kind, size = _unpack("<BQ", source)
        if kind == 0:  # the zeros that a file system leaves after a crash
            return
        body = BytesIO(data := _read(source, size))
        with suppress(*_DAMAGE):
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
                records = _decompress(compression, _read(body, *_unpack("<Q", body)))
                yield from _mcap_records(BytesIO(records), schemas, channels, in_chunk=True)


def _ros1_records(source: IO[bytes], connections: dict[bytes, tuple[str, str]], in_chunk: bool) -> Iterator[Record]:
    while True:
        header = _fields(_sized(source))
        kind = header[b"op"][0] if header[b"op"] else 0
        (size,) = _unpack("<I", source)
        # A chunk's size is filled in when it is closed, so the last one may claim to be empty.
        data = _read(source, size or (MAX_RECORD_BYTES if kind == 5 else 0))
        with suppress(*_DAMAGE):
            if kind == 7:
                package, _, name = _fields(data)[b"type"].decode().partition("/")
                connections[header[b"conn"]] = header[b"topic"].decode(), f"{package}/msg/{name}"
            elif kind == 2 and len(data) == size:
                seconds, nanoseconds = struct.unpack("<II", header[b"time"])
                yield Record(*connections[header[b"conn"]], seconds * 10**9 + nanoseconds, data)
            elif kind == 5 and not in_chunk:
                records = _decompress(header[b"compression"], data)
                yield from _ros1_records(BytesIO(records), connections, in_chunk=True)


def _fields(header: bytes) -> dict[bytes, bytes]:
    source, fields = BytesIO(header), {}
    while source.tell() < len(header):
        name, value = _sized(source).split(b"=", 1)
        fields[name] = value
    return fields


def _decompress(compression: bytes, data: bytes) -> bytes:
    if compression in (b"", b"none"):
        return data
    # Piece by piece, since LZ4 allocates whatever limit it is given.
    decompressor = _DECOMPRESSORS[compression]()
    pieces = [decompressor.decompress(data, 1 << 22)]
    while pieces[-1] and not decompressor.eof and len(pieces) << 22 < MAX_RECORD_BYTES:
        pieces.append(decompressor.decompress(b"", 1 << 22))
    return b"".join(pieces)


def _unpack(layout: str, source: IO[bytes]) -> tuple[int, ...]:
    return struct.unpack(layout, source.read(struct.calcsize(layout)))


def _sized(source: IO[bytes]) -> bytes:
    return _read(source, *_unpack("<I", source))


def _read(source: IO[bytes], size: int) -> bytes:
    """Up to `size` bytes: a file may end early."""
    if size > MAX_RECORD_BYTES:
        raise ValueError("The record is too large to be real.")
    return source.read(size)
