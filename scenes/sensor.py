"""What a RealSense D435i makes of a perfect image."""

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera

NOISE_GROWTH = 0.0038  # depth's standard deviation over z², in 1/m
MIN_RANGE = 0.17
MAX_RANGE = 10.0
COLOUR_FROM_DEPTH = np.array([[1.0, 0, 0, 0.015], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])

_FOCAL_BASELINE = 21.0  # pixel metres: disparity is this over the depth
_DISPARITY_STEP = 1 / 32
_NOISE_GRAIN = 16  # pixels of a 640-wide image over which the stereo matcher's error is shared
_EDGE_JUMP = 0.08  # of the depth
_EDGE_LOST, _EDGE_FLYING = 0.4, 0.2  # shares of the pixels at a jump
_COLOUR_NOISE = 2.0  # grey levels


def d435i(width: int = 640, height: int = 480) -> Camera:
    """The colour camera. Every mode sees 43 degrees from top to bottom."""
    focal = 1.27 * height
    return Camera(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)


def d435i_depth(width: int = 848, height: int = 480) -> Camera:
    """The depth camera, which sees 58 degrees from top to bottom."""
    focal = 0.9 * height
    return Camera(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)


def noisy_depth(depth: Array, rng: np.random.Generator) -> Array:
    """Whole millimetres, as float32 metres with 0 for no reading."""
    z = np.where(depth > 0, depth, np.float32(2 * MAX_RANGE))
    around = np.ones((3, 3), np.uint8)
    near, far = cv2.erode(z, around), cv2.dilate(z, around)
    # A slope, however steep, has this pixel midway between its neighbours. A jump does not.
    edge = np.flatnonzero(np.abs(far + near - 2 * z) > _EDGE_JUMP * near)
    fate = rng.random(len(edge))
    flying = edge[(fate < _EDGE_FLYING) & (far.flat[edge] < MAX_RANGE)]
    z.flat[flying] = rng.uniform(near.flat[flying], far.flat[flying])

    disparity = _FOCAL_BASELINE / z + NOISE_GROWTH * _FOCAL_BASELINE * _blotches(depth.shape, rng)
    z = _FOCAL_BASELINE / (np.rint(disparity / _DISPARITY_STEP) * _DISPARITY_STEP)
    z.flat[edge[fate > 1 - _EDGE_LOST]] = 0
    z[(z < MIN_RANGE) | (z > MAX_RANGE)] = 0
    return np.asarray(np.rint(z * 1000) / 1000, np.float32)


def noisy_colour(colour: Array, rng: np.random.Generator) -> Array:
    grain = _COLOUR_NOISE * rng.standard_normal((*colour.shape[:2], 1), np.float32)
    return np.asarray(np.clip(colour + (grain + 0.5), 0, 255), np.uint8)


def exposed(colour: Array, settled: float) -> Array:
    """The image while auto-exposure opens up: nearly black at `settled` 0, and unchanged from 1."""
    return np.asarray(cv2.convertScaleAbs(colour, alpha=0.1 ** max(1 - settled, 0.0)))


def _blotches(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Smooth noise of unit variance."""
    height, width = shape
    grain = max(1, round(_NOISE_GRAIN * width / 640))
    coarse = rng.standard_normal((height // grain + 2, width // grain + 2), np.float32)
    field = cv2.resize(coarse, None, fx=grain, fy=grain, interpolation=cv2.INTER_CUBIC)
    top, left = rng.integers(grain, size=2)
    return np.asarray(field[top : top + height, left : left + width] / field.std())
