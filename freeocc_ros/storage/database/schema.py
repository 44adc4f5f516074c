"""The tables, and the layout of their blobs. docs/map-file.md describes them; a change here is a new format."""

import sqlite3
import struct
import zlib
from typing import Any

import numpy as np

FORMAT_VERSION = 3
APPLICATION_ID = b"FOCC"
VERSION_BYTES, APPLICATION_BYTES = slice(60, 64), slice(68, 72)  # in SQLite's header
PAGE_BYTES = 4096
FRAMES_PER_ROW = 256

Row = tuple[Any, ...]
"""The values of a table's columns, key first, without the checksum."""

_SQL_TYPES = {int: "INTEGER", float: "REAL", str: "TEXT", bytes: "BLOB"}
_INTEGER, _REAL = struct.Struct("<q").pack, struct.Struct("<d").pack
# SQLite drops the sign of a zero.
_AS_BYTES: dict[type, Any] = {
    int: _INTEGER,
    float: lambda value: _REAL(value + 0.0),
    str: str.encode,
    bytes: memoryview,
}


class Table:
    def __init__(self, name: str, key_length: int, /, **columns: type) -> None:
        self.name, self.key_length = name, key_length
        self.columns, self.key = ", ".join(columns), ", ".join(list(columns)[:key_length])
        typed = ", ".join(f"{column} {_SQL_TYPES[kind]}" for column, kind in columns.items())
        self.definition = f"CREATE TABLE {name} (checksum INTEGER, {typed}, UNIQUE ({self.key}))"
        self._encoders = [_AS_BYTES[kind] for kind in columns.values()]
        self._seed = zlib.crc32(name.encode())

    def checksum(self, row: Row) -> int:
        checksum = self._seed
        for encode, value in zip(self._encoders, row, strict=True):
            checksum = zlib.crc32(encode(value), checksum)
        return checksum


HEADERS = Table("header", 1, format=int, json=str), Table("header_copy", 1, format=int, json=str)
TEXTS = Table("texts", 1, name=str, json=str)
PARTS = Table("parts", 1, id=int, position=bytes)
SUBMAPS = Table(
    "submaps", 2, part=int, id=int, anchor=bytes, trail=bytes, observed_free=bytes, earlier_anchor=bytes,
    earlier_free=bytes,
)  # fmt: skip
BLOCKS = Table("blocks", 4, part=int, x=int, y=int, z=int, gaussians=bytes, free_stamp=float, free_evidence=bytes)
PATCHES = Table("patches", 1, id=int, weight=float, scale=float, code=bytes)
CROPS = Table("crops", 1, id=int, patches=bytes, boxes=bytes, scale=float, code=bytes, picture=bytes)
KEYFRAMES = Table("keyframes", 1, id=int, part=int, submap=int, pose=bytes, view=int)
VIEWS = Table(
    "views", 1, id=int, width=int, height=int, fx=float, fy=float, cx=float, cy=float, grey=bytes, depth=bytes
)
EDGES = Table("edges", 2, first=int, second=int, information=bytes)
TRAJECTORY = Table("trajectory", 1, id=int, frames=bytes)
ANNOTATIONS = Table("annotations", 1, id=int, kind=str, text=str, part=int, submap=int, json=str, feature=bytes)
DERIVED = Table("derived", 2, name=str, number=int, data=bytes)
APPEARANCE = Table("appearance", 1, id=int, submap=int, anchor=bytes, splats=bytes)

CONTENTS = (
    TEXTS,
    ANNOTATIONS,
    PARTS,
    SUBMAPS,
    BLOCKS,
    PATCHES,
    CROPS,
    KEYFRAMES,
    VIEWS,
    EDGES,
    TRAJECTORY,
    APPEARANCE,
    DERIVED,
)

GAUSSIAN_FIELDS = [
    ("last_seen", "<f8"),
    ("mean", "<f4", 3),
    ("covariance", "<f4", 6),
    ("weight", "<f4"),
    ("log_odds", "i1"),
    ("support", "<f4"),
    ("closest", "<f4"),
    ("submap", "<i4"),
    ("patch", "<i4"),
    ("colour", "u1", 3),
]
STORED_GAUSSIAN = np.dtype([("voxel", "u1", 3), *GAUSSIAN_FIELDS])
STORED_MASK = np.dtype([("block", "<i4", 3), ("bits", "<u8", 8)])
STORED_FRAME = np.dtype([("stamp", "<f8"), ("part", "<i8"), ("submap", "<i8"), ("pose", "<f8", (3, 4))])
STORED_SPLAT = np.dtype([("parameters", "<f4", 14), ("fused_colour", "u1", 3)])


def create_tables(connection: sqlite3.Connection) -> None:
    """They all fit the first page, which is therefore the same in every map but for a few counts."""
    connection.execute(f"PRAGMA page_size = {PAGE_BYTES}")
    connection.execute("PRAGMA auto_vacuum = NONE")
    connection.execute(f"PRAGMA application_id = {int.from_bytes(APPLICATION_ID, 'big')}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    for table in (*HEADERS, *CONTENTS):
        connection.execute(table.definition)
