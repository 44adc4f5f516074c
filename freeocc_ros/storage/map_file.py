"""The map file: a signature, the format version and a SHA-256 of the rest, then a MapState as safetensors."""

import hashlib
import struct
from pathlib import Path

from freeocc_ros.core.errors import UserError
from freeocc_ros.core.packing import pack, unpack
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
    body = pack(state)
    with replacing(path) as stream:
        stream.write(_HEADER.pack(SIGNATURE, FORMAT_VERSION, hashlib.sha256(body).digest()))
        stream.write(body)


def load_map(path: Path) -> MapState:
    try:
        with path.open("rb") as stream:
            signature, version, digest = _HEADER.unpack(stream.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
            if signature != SIGNATURE:
                raise UserError(f"{path} is not a map file. Make one with `freeocc map`.")
            if version > FORMAT_VERSION:
                raise UserError(f"{path} has map format {version}, newer than {FORMAT_VERSION}. Upgrade freeocc_ros.")
            body = stream.read()
    except OSError as error:
        raise UserError(f"Cannot read the map {path}: {error.strerror}.") from error
    if version < 1 or hashlib.sha256(body).digest() != digest:
        raise UserError(f"{path} is damaged or cut short: its checksum is wrong. Use another copy of it.")
    try:
        return unpack(MapState, body)
    except ValueError as error:
        raise UserError(f"{path} is damaged: {error}") from error
