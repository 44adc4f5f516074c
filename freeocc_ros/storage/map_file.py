"""The map file: a header with a checksum, then a MapState and any amendments to it, each as safetensors."""

import hashlib
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.packing import packed_pieces, unpack
from freeocc_ros.core.paging import pager
from freeocc_ros.gaussians.state import MapState
from freeocc_ros.storage.files import check_writable, flush_to_disk, replacing
from freeocc_ros.storage.legacy.migration import load_legacy_map

FORMAT_VERSION = 3
SIGNATURE = b"FREEOCC\n"
_HEADER = struct.Struct("<8sQ32sQ")
_LENGTH_BYTES = 8


@dataclass(frozen=True)
class Seal:
    """What a file's header says of its body."""

    length: int = 0
    digest: Any = field(default_factory=hashlib.sha256)  # a copy of it can go on

    @property
    def header(self) -> bytes:
        return _HEADER.pack(SIGNATURE, FORMAT_VERSION, self.digest.digest(), self.length)


def is_map_file(path: Path) -> bool:
    return _starts_with(path, SIGNATURE)


def has_seal(path: Path, seal: Seal) -> bool:
    return _starts_with(path, seal.header)


def check_target(path: Path) -> None:
    """A map may replace a map or an empty file, and nothing else."""
    check_writable(path)
    if path.exists() and path.stat().st_size and not is_map_file(path):
        raise UserError(f"{path} exists and is not a map file, so it was left alone. Choose another name.")


def save_map(path: Path, state: MapState) -> None:
    check_target(path)
    with replacing(path) as stream:
        _append(stream, Seal(), state)


def load_map(path: Path) -> MapState:
    try:
        with path.open("rb") as stream:
            signature, version, digest, length = _HEADER.unpack(stream.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
            if signature != SIGNATURE:
                raise UserError(f"{path} is not a map file. Make one with `freeocc map`.")
            if version > FORMAT_VERSION:
                raise UserError(f"{path} has map format {version}, newer than {FORMAT_VERSION}. Upgrade freeocc_ros.")
            if version < FORMAT_VERSION:
                return load_legacy_map(path)
            start, size = _HEADER.size, stream.seek(0, os.SEEK_END)
            body, found = pager.zeros((max(min(length, size - start), 0),), np.dtype("u1")), hashlib.sha256()
            stream.seek(start)
            for part in pager.in_parts(len(body)):
                stream.readinto(body[part].data)
                found.update(body[part].data)
    except OSError as error:
        raise UserError(f"Cannot read the map {path}: {error.strerror}.") from error
    if version < 1 or found.digest() != digest or len(body) != length:
        raise UserError(f"{path} is damaged or cut short: its checksum is wrong. Use another copy of it.")
    try:
        return unpack(MapState, next(_records(body)))
    except (ValueError, LookupError) as error:
        raise UserError(f"{path} is damaged: {error}") from error


def _starts_with(path: Path, start: bytes) -> bool:
    try:
        with path.open("rb") as stream:
            return stream.read(len(start)) == start
    except OSError:
        return False


def _append(stream: BinaryIO, seal: Seal, record: MapState) -> Seal:
    """The header takes the record in only once it is on the disk, so a crash leaves the file as it was."""
    pieces, digest = packed_pieces(record), seal.digest.copy()
    length = sum(map(len, pieces))
    stream.seek(_HEADER.size + seal.length)
    prefix, padding = length.to_bytes(_LENGTH_BYTES, "little"), bytes(-length % _LENGTH_BYTES)
    for piece in (memoryview(prefix), *pieces, memoryview(padding)):
        for part in pager.in_parts(len(piece)):
            digest.update(piece[part])
            stream.write(piece[part])
    seal = Seal(stream.tell() - _HEADER.size, digest)
    flush_to_disk(stream)
    stream.seek(0)
    stream.write(seal.header)
    return seal


def _records(body: Array) -> Iterator[Array]:
    while len(body):
        end = _LENGTH_BYTES + int.from_bytes(body[:_LENGTH_BYTES].tobytes(), "little")
        yield body[_LENGTH_BYTES:end]
        body = body[end + -end % _LENGTH_BYTES :]
