"""The container: a header with a checksum, then records, each a safetensors buffer that describes itself.

The header is the signature, the version, the body's SHA-256 and, from format 2 on, the body's length. Format 1's body
is one record. In format 2 each record has its length before it, and is padded to a multiple of 8 bytes.
"""

import hashlib
import json
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.paging import pager
from freeocc_ros.core.tensor_buffers import tensor_views

SIGNATURE = b"FREEOCC\n"
_HEADER = struct.Struct("<8sQ32sQ")
_LENGTH_BYTES = 8

Record = SimpleNamespace
"""Fields under the names that they had when the file was written."""


def read_records(path: Path) -> list[Record]:
    with path.open("rb") as stream:
        _, version, digest, length = _HEADER.unpack(stream.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
        start, size = _HEADER.size, stream.seek(0, os.SEEK_END)
        if version == 1:
            start -= _LENGTH_BYTES
            length = size - start
        body, found = pager.zeros((max(min(length, size - start), 0),), np.dtype("u1")), hashlib.sha256()
        stream.seek(start)
        for part in pager.in_parts(len(body)):
            stream.readinto(body[part].data)
            found.update(body[part].data)
    if version not in (1, 2) or found.digest() != digest or len(body) != length:
        raise ValueError("its checksum is wrong, or it is cut short")
    return [unpack(buffer) for buffer in ([body] if version == 1 else _buffers(body))]


def unpack(buffer: Array) -> Record:
    """The tensor `layout` is JSON, in which each array is `{"tensor", "dtype", "shape"}`."""
    tensors = tensor_views(buffer)

    def rebuild(fields: dict[str, Any]) -> Array | Record:
        if "tensor" not in fields:
            return Record(**fields)
        kind = fields["dtype"]
        dtype = np.dtype(kind) if isinstance(kind, str) else descr_to_dtype([tuple(field) for field in kind])
        array = tensors[fields["tensor"]].view(dtype).reshape(fields["shape"])
        return np.require(array, requirements=["ALIGNED", "WRITEABLE"])

    record: Record = json.loads(tensors["layout"].tobytes(), object_hook=rebuild)
    return record


def _buffers(body: Array) -> Iterator[Array]:
    while len(body):
        end = _LENGTH_BYTES + int.from_bytes(body[:_LENGTH_BYTES].tobytes(), "little")
        yield body[_LENGTH_BYTES:end]
        body = body[end + -end % _LENGTH_BYTES :]
