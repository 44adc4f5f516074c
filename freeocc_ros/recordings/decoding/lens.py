"""Calibrations, from CameraInfo messages and from ROS calibration files."""

import difflib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from freeocc_ros.core.camera import Camera
from freeocc_ros.core.errors import UserError
from freeocc_ros.recordings.decoding.encodings import MAX_SIDE
from freeocc_ros.recordings.losses import BadImageError

HOW_TO_CALIBRATE = (
    "Set input.camera_info to a ROS calibration file with image_width, image_height and "
    "`camera_matrix: {data: [fx, 0, cx, 0, fy, cy, 0, 0, 1]}`, or to a text file with that 3x3 matrix. "
    "A folder may hold one as camera_info.yaml or intrinsics.txt."
)
_FISHEYE_MODELS = ("equidistant", "fisheye", "kannala brandt4")
_COEFFICIENT_COUNTS = (4, 5, 8, 12, 14)
_KEYS = ("image_width", "image_height", "camera_matrix", "distortion_model", "distortion_coefficients")
MAX_FILE_BYTES = 100_000


@dataclass(frozen=True)
class Lens:
    """A camera whose images may be distorted. A width of 0 means that it fits whatever size they have."""

    camera: Camera
    distortion: tuple[float, ...] = ()  # in OpenCV's order
    fisheye: bool = False

    def fitted(self, image_width: int, image_height: int) -> "Lens":
        """The lens of an image of this size, which may be a scaled copy of the calibrated one."""
        camera = self.camera
        if not camera.width or not camera.height:
            camera = replace(camera, width=image_width, height=image_height)
        same_shape = abs(image_width * camera.height / (image_height * camera.width) - 1.0) < 0.02
        if not (same_shape and 0 <= camera.cx < camera.width and 0 <= camera.cy < camera.height):
            raise BadImageError(
                f"The intrinsics ({camera.width}x{camera.height}, centre {camera.cx:g}, {camera.cy:g}) "
                f"do not fit a {image_width}x{image_height} image. {HOW_TO_CALIBRATE}"
            )
        if (camera.width, camera.height) != (image_width, image_height):
            camera = camera.resized(image_width, image_height)
        return replace(self, camera=camera)


def make_lens(source: str, width: int, height: int, matrix: Any, distortion: Any = (), model: str = "") -> Lens:
    """A checked lens. The matrix has three rows, and three or four columns."""
    k = np.asarray(matrix, np.float64).reshape(3, -1)
    coefficients = np.asarray(distortion, np.float64).ravel()
    if not (0 <= width <= MAX_SIDE and 0 <= height <= MAX_SIDE):
        raise UserError(f"{source} is for {width}x{height} images, and the limit is {MAX_SIDE} pixels a side.")
    fx, fy = float(k[0, 0]), float(k[1, 1])
    if not (np.isfinite(k).all() and np.isfinite(coefficients).all() and 2.0 < min(fx, fy) <= max(fx, fy) < 1e6):
        raise UserError(f"{source} holds no usable calibration (fx {fx:g}, fy {fy:g} pixels). {HOW_TO_CALIBRATE}")
    camera = Camera(width, height, fx, fy, float(k[0, 2]), float(k[1, 2]))
    if model.lower() in _FISHEYE_MODELS:
        return Lens(camera, (*coefficients.tolist(), 0.0, 0.0, 0.0, 0.0)[:4], fisheye=True)
    if not coefficients.any():
        return Lens(camera)
    if len(coefficients) not in _COEFFICIENT_COUNTS:
        raise UserError(f"{source} has {len(coefficients)} distortion coefficients; plumb_bob has 5.")
    return Lens(camera, tuple(coefficients.tolist()))


def lens_from_message(info: Any, topic: str, rectified: bool) -> Lens:
    """The lens in a CameraInfo. `k` and `d` describe raw images, and `p` rectified ones."""
    k, d, p = (info.k, info.d, info.p) if hasattr(info, "k") else (info.K, info.D, info.P)
    if rectified and p[0]:
        lens = make_lens(topic, info.width, info.height, p)
    else:
        lens = make_lens(topic, info.width, info.height, k, d, info.distortion_model)
    full, roi = lens.camera, info.roi
    x_bin, y_bin = info.binning_x or 1, info.binning_y or 1
    width, height = (roi.width or full.width) // x_bin, (roi.height or full.height) // y_bin
    cx, cy = (full.cx - roi.x_offset) / x_bin, (full.cy - roi.y_offset) / y_bin
    return replace(lens, camera=Camera(width, height, full.fx / x_bin, full.fy / y_bin, cx, cy))


def read_lens(path: Path) -> Lens:
    """The lens in a file as ROS's camera_calibration writes it."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UserError(f"{path} is no calibration file: the limit is {MAX_FILE_BYTES} bytes.")
        settings = yaml.safe_load(path.read_bytes())
        _check_keys(path, settings)
        matrix = _numbers(settings["camera_matrix"])
        if len(matrix) != 9:
            raise ValueError(f"camera_matrix has {len(matrix)} numbers instead of 9")
        size = int(settings["image_width"]), int(settings["image_height"])
        distortion = _numbers(settings.get("distortion_coefficients") or [])
        model = settings.get("distortion_model")
        return make_lens(str(path), *size, matrix, distortion, model if isinstance(model, str) else "")
    except KeyError as error:
        raise UserError(f"{path} has no {error}. {HOW_TO_CALIBRATE}") from error
    except (OSError, yaml.YAMLError, TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise UserError(f"Cannot read the calibration in {path}: {cause}. {HOW_TO_CALIBRATE}") from error


def _check_keys(path: Path, settings: Any) -> None:
    """Other keys are ignored, but a misspelt one would quietly lose the distortion."""
    if not isinstance(settings, dict):
        raise ValueError("it does not hold `name: value` lines")
    absent = [key for key in _KEYS if key not in settings]
    for key in settings:
        for meant in difflib.get_close_matches(str(key).lower(), absent, 1, 0.8):
            raise UserError(f"{path} has the key '{key}'. Did you mean '{meant}'?")


def _numbers(matrix: Any) -> list[float]:
    return [float(value) for value in (matrix["data"] if isinstance(matrix, dict) else matrix)]
