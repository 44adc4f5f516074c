"""PNG, JPEG and TIFF data to pixels."""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from freeocc_ros.core.arrays import Array
from freeocc_ros.recordings.decoding.encodings import MAX_SIDE, check_size, to_rgb
from freeocc_ros.recordings.losses import BadImageError


def decode_colour_file(data: Array) -> Array:
    """The bytes of an image file to (H, W, 3) RGB."""
    return to_rgb(_decode(data, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION), "bgr8")


def decode_depth_file(data: Array) -> Array:
    """The bytes of an image file to its pixels, as they are stored."""
    return _decode(data, cv2.IMREAD_UNCHANGED)


def read_colour_file(path: Path) -> Array:
    return decode_colour_file(_read(path))


def read_depth_file(path: Path) -> Array:
    return decode_depth_file(_read(path))


def _read(path: Path) -> Array:
    try:
        return np.frombuffer(path.read_bytes(), np.uint8)
    except (OSError, ValueError) as error:
        raise BadImageError(f"Cannot read an image: {error}.") from error


def _decode(data: Array, flags: int) -> Array:
    # OpenCV cannot tell an image's size without allocating it; Pillow reads only the header.
    try:
        check_size(*Image.open(io.BytesIO(data.data), formats=("PNG", "JPEG", "TIFF")).size)
        image = cv2.imdecode(data, flags)
    except Image.DecompressionBombError as error:
        raise BadImageError(f"An image is far beyond the limit of {MAX_SIDE} pixels a side.") from error
    except (OSError, ValueError, cv2.error):
        image = None
    if image is None:
        raise BadImageError("An image is damaged, or is not a PNG, JPEG or TIFF.")
    return image
