"""Image and CompressedImage messages to pixels."""

import struct
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.recordings.decoding.compression import DAMAGE, ZSTD_MAGIC, decompress
from freeocc_ros.recordings.decoding.encodings import RawDecoder, is_bayer, pixels_of, raw_pixels, to_rgb
from freeocc_ros.recordings.decoding.image_files import decode_colour_file, decode_depth_file
from freeocc_ros.recordings.losses import BadImageError

_DEPTH_HEADER = struct.Struct("<iff")
_ZSTD_HEADER = struct.Struct("<IIBII")  # height, width, is_bigendian, step, and the length of the encoding's name
_PNG_MAGIC = b"\x89PNG"


def decode_colour(message: Any, decoder: RawDecoder = raw_pixels) -> Array:
    """(H, W, 3) RGB, in memory of its own."""
    if not hasattr(message, "format"):
        return to_rgb(pixels_of(message, decoder), message.encoding)
    if message.format == "zstd":
        return decode_colour(_unpacked(message))
    # The format starts with the camera's encoding, and ends with the one given to OpenCV, which took it for BGR.
    encoding, given = message.format.partition(";")[0], message.format.partition("compressed")[2].strip()
    colour = decode_colour_file(np.frombuffer(message.data, np.uint8))
    if is_bayer(encoding) and given in ("", encoding):
        return to_rgb(np.ascontiguousarray(colour[..., 0]), encoding)
    return cv2.cvtColor(colour, cv2.COLOR_BGR2RGB) if given.startswith("rgb") else colour


def decode_depth(message: Any, decoder: RawDecoder = raw_pixels) -> Array:
    """The stored depth: integers in the camera's unit, or floats."""
    if not hasattr(message, "format"):
        return pixels_of(message, decoder)
    if message.format == "zstd":
        return raw_pixels(_unpacked(message))
    data = np.frombuffer(message.data, np.uint8)
    if "compressedDepth" not in message.format or data[:4].tobytes() == _PNG_MAGIC:
        return decode_depth_file(data)
    payload = data[_DEPTH_HEADER.size :]
    if "rvl" in message.format:
        from freeocc_ros.recordings.decoding.rvl import decode_rvl  # loads Numba

        stored = decode_rvl(payload)
    else:
        stored = decode_depth_file(payload)
    if not message.format.startswith("32F") or stored.dtype != np.uint16:
        return stored
    _, scale, offset = _DEPTH_HEADER.unpack_from(data.data)
    with np.errstate(all="ignore"):
        return np.where(stored > 0, np.float32(scale) / (stored - np.float32(offset)), np.float32(0.0))


def _unpacked(message: Any) -> Any:
    """The Image in a `/zstd` message. Despite its name, Jazzy's plugin compresses with gzip."""
    data = bytes(message.data)
    try:
        height, width, big_endian, step, length = _ZSTD_HEADER.unpack_from(data)
        start = _ZSTD_HEADER.size + length
        encoding, packed = data[_ZSTD_HEADER.size : start].decode(), data[start:]
        pixels = decompress(b"zstd" if packed.startswith(ZSTD_MAGIC) else b"gzip", packed)
    except DAMAGE as error:
        raise BadImageError("A /zstd image is damaged.") from error
    return SimpleNamespace(
        height=height, width=width, is_bigendian=big_endian, step=step, encoding=encoding, data=pixels
    )
