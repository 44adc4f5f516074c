"""Harder versions of a real recording, whose true poses still hold."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from freeocc_ros.core.frames import Frame

_PATCH_M = 0.6


def backwards(frames: list[Frame]) -> list[Frame]:
    return [replace(frame, stamp=2 * frames[-1].stamp - frame.stamp, imu=None) for frame in frames[::-1]]


def cut(frames: list[Frame]) -> list[Frame]:
    """Without 8% of the frames, from the middle on."""
    return frames[: len(frames) // 2] + frames[len(frames) * 58 // 100 :]


def dimmed(frames: list[Frame]) -> list[Frame]:
    """The second half has a fifth of the light."""
    half = len(frames) // 2
    return frames[:half] + [replace(frame, colour=frame.colour // 5) for frame in frames[half:]]


def shaded(frames: list[Frame]) -> list[Frame]:
    """The left half of every image has an eighth of the light."""
    width = frames[0].camera.width
    shade = np.where(np.arange(width) < width // 2, 8, 1).astype(np.uint8)[:, None]
    return [replace(frame, colour=frame.colour // shade) for frame in frames]


def patched(frames: list[Frame]) -> list[Frame]:
    """For the middle half of the time, a chequered board rides along in a fifth of the view."""
    height, width = frames[0].depth.shape
    board = np.zeros((height, width), bool)
    board[height // 2 :, width // 16 : width * 7 // 16] = True
    squares = np.random.default_rng(0).integers(0, 255, (40, 53, 3), np.uint8)
    squares = cv2.resize(squares, (width, height), interpolation=cv2.INTER_NEAREST)

    def with_board(frame: Frame) -> Frame:
        colour = np.where(board[..., None], squares, frame.colour)
        return replace(frame, colour=colour, depth=np.where(board, np.float32(_PATCH_M), frame.depth))

    start, stop = len(frames) // 4, 3 * len(frames) // 4
    return [*frames[:start], *map(with_board, frames[start:stop]), *frames[stop:]]


DEGRADATIONS: dict[str, Callable[[list[Frame]], list[Frame]]] = {
    "as recorded": lambda frames: frames,
    "every second frame": lambda frames: frames[::2],
    "backwards": backwards,
    "a stretch cut out": cut,
    "second half dim": dimmed,
    "left half dark": shaded,
    "a patch pasted in": patched,
}
