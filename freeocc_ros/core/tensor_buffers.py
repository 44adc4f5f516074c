"""The safetensors layout, written and read in place. Its library copies every tensor, which a building can't afford."""

import json
import math
from collections.abc import Mapping

import numpy as np

from freeocc_ros.core.arrays import Array

_DTYPES = {"U8": "u1", "F16": "<f2", "F32": "<f4", "I64": "<i8"}


def buffer_pieces(tensors: Mapping[str, Array]) -> list[Array]:
    """The header and the 1D uint8 tensors, in the order of their buffer. Each is aligned as well as its length."""
    ordered = dict(sorted(tensors.items(), key=lambda item: -math.gcd(len(item[1]), 8)))
    entries, start = {}, 0
    for name, data in ordered.items():
        entries[name] = {"dtype": "U8", "shape": [len(data)], "data_offsets": [start, start := start + len(data)]}
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)
    return [np.frombuffer(len(header).to_bytes(8, "little") + header, np.uint8), *ordered.values()]


def tensor_views(buffer: Array) -> dict[str, Array]:
    """The tensors of a uint8 buffer, as views of it."""
    start = 8 + int.from_bytes(buffer[:8].tobytes(), "little")
    entries, data = json.loads(buffer[8:start].tobytes()), buffer[start:]
    entries.pop("__metadata__", None)
    return {
        name: data[slice(*entry["data_offsets"])].view(_DTYPES[entry["dtype"]]).reshape(entry["shape"])
        for name, entry in entries.items()
    }
