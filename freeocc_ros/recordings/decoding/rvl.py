"""RVL, the run-length and variable-length code of `/compressedDepth`."""

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled_in_place, inlined
from freeocc_ros.recordings.decoding.encodings import check_size
from freeocc_ros.recordings.losses import BadImageError


def decode_rvl(data: Array) -> Array:
    """Bytes that hold the width, the height and the code, to (H, W) uint16."""
    words = data[: len(data) // 4 * 4].copy().view("<u4")
    if len(words) > 2:
        width, height = int(words[0]), int(words[1])
        check_size(width, height)
        pixels = np.zeros(width * height, np.uint16)
        if _expand(words[2:], pixels):
            return pixels.reshape(height, width)
    raise BadImageError("An RVL depth image is damaged.")


@inlined
def _number(words: Array, nibble: int) -> tuple[int, int]:
    """The number that starts at this nibble, or -1 if it is broken, and the nibble after it."""
    value = 0
    for shift in range(0, 33, 3):
        if nibble >= 8 * len(words):
            break
        group = np.int64(words[nibble >> 3]) >> (28 - 4 * (nibble & 7))
        nibble += 1
        value |= int(group & 7) << shift
        if not group & 8:
            return value, nibble
    return -1, nibble


@compiled_in_place
def _expand(words: Array, pixels: Array) -> bool:
    nibble = done = previous = 0
    while done < len(pixels):
        zeros, nibble = _number(words, nibble)
        readings, nibble = _number(words, nibble)
        if zeros < 0 or readings < 0 or done + zeros + readings > len(pixels):
            return False
        done += zeros
        for _ in range(readings):
            zigzag, nibble = _number(words, nibble)
            if zigzag < 0:
                return False
            previous = (previous + ((zigzag >> 1) ^ -(zigzag & 1))) & 0xFFFF
            pixels[done] = previous
            done += 1
    return True
