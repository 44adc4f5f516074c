"""The pixel encodings of `sensor_msgs/Image`."""

import re
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.recordings.losses import BadImageError

RawDecoder = Callable[[Any], Array]
"""An Image's pixels as they are stored, like cv_bridge's `imgmsg_to_cv2`. It raises `BadImageError`."""

MAX_SIDE = 4096

_NAMED = re.compile(r"(mono|rgba?|bgra?|bayer_(?:rggb|bggr|gbrg|grbg))(8|16)")
_GENERIC = re.compile(r"(8U|8S|16U|16S|32S|32F|64F)C([134]?)")
_CHANNELS = {"rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4}
_PACKED = {
    "yuv422": cv2.COLOR_YUV2RGB_UYVY,
    "uyvy": cv2.COLOR_YUV2RGB_UYVY,
    "yuv422_yuy2": cv2.COLOR_YUV2RGB_YUY2,
    "yuyv": cv2.COLOR_YUV2RGB_YUY2,
}
_PLANAR = {"nv12": 1.5, "nv21": 1.5, "nv24": 3.0}  # bytes for each pixel
# OpenCV names a mosaic by its second row and column.
_BAYER = {
    "rggb": cv2.COLOR_BayerBG2RGB,
    "bggr": cv2.COLOR_BayerRG2RGB,
    "gbrg": cv2.COLOR_BayerGR2RGB,
    "grbg": cv2.COLOR_BayerGB2RGB,
}


def check_size(width: int, height: int) -> None:
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE):
        raise BadImageError(f"An image is {width}x{height}, and the limit is 1 to {MAX_SIDE} pixels a side.")


def is_bayer(encoding: str) -> bool:
    return encoding.startswith("bayer") and bool(_NAMED.fullmatch(encoding))


def raw_pixels(image: Any) -> Array:
    """The `RawDecoder` that needs no ROS. The planes of a planar image lie below each other."""
    kind, channels = _layout(image)
    pixel = np.dtype((">" if image.is_bigendian else "<") + kind)
    data = np.frombuffer(image.data, np.uint8)
    height, step, row_bytes = image.height, image.step, image.width * channels * pixel.itemsize
    if image.encoding in _PLANAR:
        height = int(height * _PLANAR[image.encoding])
        step = step if step * height <= len(data) else image.width  # some count all the planes in a step
    if step < row_bytes or len(data) < step * height:
        raise BadImageError(f"A {image.width}x{image.height} {image.encoding} image has too few bytes.")
    rows = data[: step * height].reshape(height, step)
    if image.encoding == "nv24":  # its rows of chroma are twice as long
        chroma = rows[image.height :].reshape(image.height, -1)[:, : 2 * row_bytes]
        return np.dstack([rows[: image.height, :row_bytes], chroma.reshape(image.height, -1, 2)])
    pixels = np.ascontiguousarray(rows[:, :row_bytes]).view(pixel).astype(kind, copy=False)
    return pixels if channels == 1 else pixels.reshape(height, image.width, channels)


def pixels_of(image: Any, decoder: RawDecoder) -> Array:
    """The decoder gets only what every release of cv_bridge knows."""
    _layout(image)
    known = _NAMED.fullmatch(image.encoding) or image.encoding in ("16UC1", "32FC1")
    return decoder(image) if known else raw_pixels(image)


def to_rgb(pixels: Array, encoding: str) -> Array:
    """(H, W, 3) uint8, in memory of its own. Channels with no names are in OpenCV's order."""
    if encoding in _PACKED:
        return cv2.cvtColor(pixels, _PACKED[encoding])
    if encoding == "nv24":  # OpenCV has no 4:4:4 in video range, so this stretches it
        full = (pixels[..., [0, 2, 1]] - np.array([16, 128, 128])) * 255 / (219, 224, 224) + (0.5, 128.5, 128.5)
        return cv2.cvtColor(np.ascontiguousarray(full.clip(0, 255), np.uint8), cv2.COLOR_YCrCb2RGB)
    if encoding in _PLANAR:
        return cv2.cvtColor(pixels, cv2.COLOR_YUV2RGB_NV12 if encoding == "nv12" else cv2.COLOR_YUV2RGB_NV21)
    if is_bayer(encoding):
        return cv2.cvtColor(_eight_bits(pixels, False), _BAYER[encoding[6:10]])
    if pixels.ndim == 2:
        return cv2.cvtColor(_eight_bits(pixels, True), cv2.COLOR_GRAY2RGB)
    pixels = _eight_bits(pixels, False)
    if encoding.startswith("rgb"):
        return pixels.copy() if pixels.shape[2] == 3 else cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB)
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGB)


def _eight_bits(pixels: Array, grey: bool) -> Array:
    """Infrared has no white level, so its bright parts set one. Colour has 8, 10, 12 or 16 bits, or is 0 to 1."""
    if pixels.dtype == np.uint8:
        return pixels
    levels = np.nan_to_num(pixels.clip(0, 1e30) if pixels.dtype.kind == "f" else pixels).astype(np.float32)
    if grey:
        white = max(float(np.quantile(levels[::4, ::4], 0.99)), 1e-6)
    else:
        white = next((full for full in (1, 255, 1023, 4095) if levels.max() <= full), 65535)
    return np.asarray(np.rint(levels.clip(0, white) * (255 / white)), np.uint8)


def _layout(image: Any) -> tuple[str, int]:
    """The NumPy type of a channel, and how many there are."""
    check_size(image.width, image.height)
    encoding = image.encoding
    if named := _NAMED.fullmatch(encoding):
        return f"u{int(named[2]) // 8}", _CHANNELS.get(named[1], 1)
    if generic := _GENERIC.fullmatch(encoding):
        return {"U": "u", "S": "i", "F": "f"}[generic[1][-1]] + str(int(generic[1][:-1]) // 8), int(generic[2] or 1)
    if encoding not in _PACKED and encoding not in _PLANAR:
        raise BadImageError(
            f"Images encoded as {encoding[:40]!r} are not read. Use rgb8, and 16UC1 or 32FC1 for depth."
        )
    if encoding != "nv24" and (image.width % 2 or (encoding in _PLANAR and image.height % 2)):
        raise BadImageError(
            f"A {encoding} image cannot be {image.width}x{image.height}: pairs of pixels share a colour."
        )
    return "u1", 2 if encoding in _PACKED else 1
