"""Compressed bytes, unpacked up to a limit."""

import bz2
import struct
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import lz4.frame

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
MAX_RECORD_BYTES = 1 << 28
DAMAGE = (struct.error, ValueError, KeyError, EOFError, OSError, RuntimeError, zlib.error, zstd.ZstdError)
"""What damaged bytes can raise."""

_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"zstd": zstd.ZstdDecompressor,
    b"lz4": lz4.frame.LZ4FrameDecompressor,
    b"bz2": bz2.BZ2Decompressor,
}


def decompress(compression: bytes, data: bytes) -> bytes:
    if compression in (b"", b"none"):
        return data
    if compression == b"gzip":
        return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(data, MAX_RECORD_BYTES)
    # Piece by piece, since LZ4 allocates whatever limit it is given.
    decompressor = _DECOMPRESSORS[compression]()
    pieces = [decompressor.decompress(data, 1 << 22)]
    while pieces[-1] and not decompressor.eof and len(pieces) << 22 < MAX_RECORD_BYTES:
        pieces.append(decompressor.decompress(b"", 1 << 22))
    return b"".join(pieces)


def unzstd(data: bytes) -> bytes:
    """One compressed message. A damaged one comes out empty."""
    with suppress(*DAMAGE):
        return decompress(b"zstd", data)
    return b""


def unzstd_file(source: Path, target: Path) -> None:
    """As much of the file as can be read."""
    with zstd.open(source) as packed, target.open("wb") as plain, suppress(EOFError, zstd.ZstdError):
        while block := packed.read1(1 << 20):
            plain.write(block)
