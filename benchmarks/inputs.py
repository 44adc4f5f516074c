"""Frames for the benchmarks, held in memory so that decoding is not timed."""

import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from freeocc_ros.core.config import Config
from freeocc_ros.core.frames import DepthNoise, Frame
from freeocc_ros.recordings.opening import open_recording

_TUM_UNITS_PER_M = 5000
_BLOTCH_PIXELS = 8
_EDGE_JUMP = 0.1
_FLYING_SHARE = 0.3


def read_frames(folder: Path) -> list[Frame]:
    return [frame for frame in open_recording(folder, Config().input).frames() if frame.map_pose is not None]


def roughen(depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Clean depth as a D435i would measure it: blotchy error that grows with range², and flying pixels at edges."""
    coarse = rng.standard_normal(np.array(depth.shape) // _BLOTCH_PIXELS)
    blotches = cv2.resize(coarse, depth.shape[::-1], interpolation=cv2.INTER_CUBIC)
    front, back = (operation(depth, None) for operation in (cv2.erode, cv2.dilate))
    flies = (front > 0) & (back - front > _EDGE_JUMP * depth) & (rng.random(depth.shape) < _FLYING_SHARE)
    measured = np.where(flies, rng.uniform(front, back), depth)
    return np.maximum(measured + DepthNoise().growth * measured**2 * blotches / blotches.std(), 0).astype(np.float32)


def noisy_frames(frames: list[Frame]) -> list[Frame]:
    rng = np.random.default_rng(0)
    return [replace(frame, depth=roughen(frame.depth, rng)) for frame in frames]


def write_noisy_copy(folder: Path, copy: Path) -> Path:
    """The same TUM folder, with the depth of `noisy_frames`."""
    shutil.copytree(folder, copy, copy_function=shutil.copyfile)
    rng = np.random.default_rng(0)
    for path in sorted((copy / "depth").iterdir()):
        depth = cv2.imread(str(path), cv2.IMREAD_UNCHANGED).astype(np.float32) / _TUM_UNITS_PER_M
        cv2.imwrite(str(path), np.minimum(roughen(depth, rng) * _TUM_UNITS_PER_M, 65535).astype(np.uint16))
    return copy
