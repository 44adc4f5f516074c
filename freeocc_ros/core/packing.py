"""Dataclasses of arrays as bytes, for the map file and for the topics between nodes. Nothing is pickled."""

import dataclasses
import functools
import json
import types
import typing
from typing import Any, TypeVar

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.tensor_buffers import buffer_pieces, tensor_views

Value = TypeVar("Value")

_LAYOUT = "layout"
_field_types = functools.cache(typing.get_type_hints)


def pack(value: object) -> bytes:
    """A safetensors buffer. Fields may be arrays, JSON values, dataclasses, optional ones or lists of them."""
    return b"".join(packed_pieces(value))


def packed_pieces(value: object) -> list[memoryview]:
    """What `pack` joins. The arrays are not copied."""
    tensors: dict[str, Array] = {}
    layout = json.dumps(_describe(value, tensors))
    return [piece.data for piece in buffer_pieces({**tensors, _LAYOUT: np.frombuffer(layout.encode(), np.uint8)})]


def unpack(kind: type[Value], packed: bytes | Array) -> Value:
    """The inverse of `pack`. Arrays are views of a writable buffer. Raises ValueError if it holds no such value."""
    try:
        tensors = tensor_views(np.frombuffer(packed, np.uint8))
        return typing.cast(Value, _rebuild(kind, json.loads(tensors[_LAYOUT].tobytes()), tensors))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"not a packed {kind.__name__}: {error}") from error


def _describe(value: Any, tensors: dict[str, Array]) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: _describe(getattr(value, field.name), tensors) for field in dataclasses.fields(value)}
    if isinstance(value, list):
        return [_describe(item, tensors) for item in value]
    if isinstance(value, np.ndarray):
        name = str(len(tensors))
        tensors[name] = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        return {"tensor": name, "dtype": dtype_to_descr(value.dtype), "shape": value.shape}
    return value.item() if isinstance(value, np.generic) else value


def _rebuild(kind: Any, layout: Any, tensors: dict[str, Array]) -> Any:
    if layout is None:
        return None
    if typing.get_origin(kind) in (types.UnionType, typing.Union):
        kind = typing.get_args(kind)[0]
    if dataclasses.is_dataclass(kind) and isinstance(kind, type):
        return kind(**{name: _rebuild(_field_types(kind)[name], item, tensors) for name, item in layout.items()})
    if typing.get_origin(kind) is list:
        return [_rebuild(typing.get_args(kind)[0], item, tensors) for item in layout]
    if kind == Array:
        array = tensors[layout["tensor"]].view(_dtype(layout["dtype"])).reshape(layout["shape"])
        return np.require(array, requirements=["ALIGNED", "WRITEABLE"])  # or Numba would compile for a new type
    return layout


def _dtype(description: Any) -> np.dtype[Any]:
    if isinstance(description, str):
        return np.dtype(description)
    # The description drops the aligned flag, without which Numba takes the records for another type.
    padded = descr_to_dtype([tuple(field) for field in description])
    aligned = np.dtype([(name, padded[name]) for name in padded.names or ()], align=True)
    return aligned if aligned == padded else padded
