"""Image and CompressedImage messages to pixels."""

import struct
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.recordings.decoding.image_files import check_size, decode_colour_file, decode_depth_file
from freeocc_ros.recordings.losses import BadImageError

RawDecoder = Callable[[Any], Array]
"""An Image's pixels as they are stored, like cv_bridge's `imgmsg_to_cv2`. It raises `BadImageError`."""

# encoding: (pixel type, channels, OpenCV's conversion to RGB)
_ENCODINGS: dict[str, tuple[str, int, int | None]] = {
    "rgb8": ("u1", 3, None),
    "bgr8": ("u1", 3, cv2.COLOR_BGR2RGB),
    "8UC3": ("u1", 3, cv2.COLOR_BGR2RGB),
    "rgba8": ("u1", 4, cv2.COLOR_RGBA2RGB),
    "bgra8": ("u1", 4, cv2.COLOR_BGRA2RGB),
    "8UC4": ("u1", 4, cv2.COLOR_BGRA2RGB),
    "mono8": ("u1", 1, cv2.COLOR_GRAY2RGB),
    "8UC1": ("u1", 1, cv2.COLOR_GRAY2RGB),
    "yuv422": ("u1", 2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": ("u1", 2, cv2.COLOR_YUV2RGB_YUY2),
    "mono16": ("u2", 1, None),
    "16UC1": ("u2", 1, None),
    "32FC1": ("f4", 1, None),
}
_DEPTH_HEADER = struct.Struct("<iff")
_PNG_MAGIC = b"\x89PNG"


def raw_pixels(image: Any) -> Array:
    """The `RawDecoder` that needs no ROS."""
    kind, channels, _ = _layout(image)
    pixel = np.dtype((">" if image.is_bigendian else "<") + kind)
    data = np.frombuffer(image.data, np.uint8)
    row_bytes = image.width * channels * pixel.itemsize
    if image.step < row_bytes or len(data) < image.step * image.height:
        raise BadImageError(f"A {image.width}x{image.height} {image.encoding} image has too few bytes.")
    rows = np.ascontiguousarray(data[: image.step * image.height].reshape(image.height, image.step)[:, :row_bytes])
    pixels = rows.view(pixel).astype(kind, copy=False)
    return pixels if channels == 1 else pixels.reshape(image.height, image.width, channels)


def decode_colour(message: Any, decoder: RawDecoder = raw_pixels) -> Array:
    """(H, W, 3) RGB, in memory of its own."""
    if hasattr(message, "format"):
        colour = decode_colour_file(np.frombuffer(message.data, np.uint8))
        # The format ends with the layout that the sender gave to OpenCV, which took it for BGR.
        swapped = message.format.partition("compressed")[2].strip().startswith("rgb")
        return cv2.cvtColor(colour, cv2.COLOR_BGR2RGB) if swapped else colour
    kind, channels, conversion = _layout(message)
    if kind != "u1" or (channels == 2 and message.width % 2):
        raise BadImageError(f"The colour topic holds {message.encoding} images. Check input.colour_topic.")
    pixels = decoder(message)
    return pixels.copy() if conversion is None else cv2.cvtColor(pixels, conversion)


def decode_depth(message: Any, decoder: RawDecoder = raw_pixels) -> Array:
    """The stored depth: integers in the camera's unit, or floats."""
    if not hasattr(message, "format"):
        _layout(message)
        return decoder(message)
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


def _layout(image: Any) -> tuple[str, int, int | None]:
    check_size(image.width, image.height)
    if image.encoding not in _ENCODINGS:
        raise BadImageError(f"Images encoded as {image.encoding[:40]!r} are not read. Use {', '.join(_ENCODINGS)}.")
    return _ENCODINGS[image.encoding]
