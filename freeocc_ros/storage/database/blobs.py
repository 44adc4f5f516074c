"""Arrays as blobs."""

import sys
from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ZstdError = zstd.ZstdError


class Compressor:
    """For one thread."""

    def __init__(self) -> None:
        self._zstd = zstd.ZstdCompressor(level=1)

    def compress(self, data: bytes) -> bytes:
        return self._zstd.compress(data, self._zstd.FLUSH_FRAME) if data else b""

    def records(self, records: Array) -> bytes:
        """The first byte of every record, then the second and so on, since bytes in the same place are alike."""
        return self.compress(records.view(np.uint8).reshape(-1, records.itemsize).T.tobytes())


def decompress(blob: bytes) -> bytes:
    return zstd.decompress(blob) if blob else b""


def record_bytes(blob: bytes, dtype: np.dtype[Any]) -> Array:
    """(N, itemsize) uint8, of what `Compressor.records` was given."""
    return np.frombuffer(decompress(blob), np.uint8).reshape(dtype.itemsize, -1).T


def records(blob: bytes, dtype: np.dtype[Any]) -> Array:
    return record_bytes(blob, dtype).copy().view(dtype)[:, 0]


def from_floats(values: Array | None, dtype: str = "<f8") -> bytes:
    return b"" if values is None else np.asarray(values, dtype).tobytes()


def to_floats(blob: bytes, *shape: int, dtype: str = "<f8") -> Array:
    return np.frombuffer(blob, dtype).reshape(shape).copy()


def block_keys(blocks: Array) -> Array:
    """(N, 3) block coordinates, each as one number."""
    return np.asarray(blocks @ np.array([1 << 42, 1 << 21, 1]))
