"""The map file: a signature, the format version and a SHA-256 of the rest, then a MapState as safetensors."""

import hashlib
import struct
from pathlib import Path

import numpy as np

from freeocc_ros.core.errors import UserError
from freeocc_ros.core.packing import packed_pieces, unpack
from freeocc_ros.core.paging import pager
from freeocc_ros.gaussians.state import MapState
from freeocc_ros.storage.files import check_writable, replacing

FORMAT_VERSION = 1
SIGNATURE = b"FREEOCC\n"
_HEADER = struct.Struct("<8sQ32s")


def is_map_file(path: Path) -> bool:
    try:
        with path.open("rb") as stream:
            return stream.read(len(SIGNATURE)) == SIGNATURE
    except OSError:
        return False


def check_target(path: Path) -> None:
    """A map may replace a map or an empty file, and nothing else."""
    check_writable(path)
    if path.exists() and path.stat().st_size and not is_map_file(path):
        raise UserError(f"{path} exists and is not a map file, so it was left alone. Choose another name.")


def save_map(path: Path, state: MapState) -> None:
    check_target(path)
    digest = hashlib.sha256()
    with replacing(path) as stream:
        stream.seek(_HEADER.size)
        for piece in packed_pieces(state):
            for part in pager.in_parts(len(piece)):
                digest.update(piece[part])
                stream.write(piece[part])
        stream.seek(0)
        stream.write(_HEADER.pack(SIGNATURE, FORMAT_VERSION, digest.digest()))


def load_map(path: Path) -> MapState:
    try:
        with path.open("rb") as stream:
            signature, version, digest = _HEADER.unpack(stream.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
            if signature != SIGNATURE:
                raise UserError(f"{path} is not a map file. Make one with `freeocc map`.")
            if version > FORMAT_VERSION:
                raise UserError(f"{path} has map format {version}, newer than {FORMAT_VERSION}. Upgrade freeocc_ros.")
            body, found = pager.zeros((max(path.stat().st_size - _HEADER.size, 0),), np.dtype("u1")), hashlib.sha256()
            for part in pager.in_parts(len(body)):
                stream.readinto(body[part].data)
                found.update(body[part].data)
    except OSError as error:
        raise UserError(f"Cannot read the map {path}: {error.strerror}.") from error
    if version < 1 or found.digest() != digest:
        raise UserError(f"{path} is damaged or cut short: its checksum is wrong. Use another copy of it.")
    try:
        return unpack(MapState, body)
    except ValueError as error:
        raise UserError(f"{path} is damaged: {error}") from error
