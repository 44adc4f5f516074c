"""Brings colour and depth onto one undistorted pixel grid."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.poses import Pose
from freeocc_ros.recordings.decoding.lens import Lens


@dataclass(frozen=True)
class Rig:
    """A colour camera and a depth camera."""

    colour: Lens
    depth: Lens
    colour_from_depth: Pose | None = None  # None where they share an optical frame

    @classmethod
    def of(cls, colour: Lens, depth: Lens, colour_from_depth: Pose) -> "Rig":
        return cls(colour, depth, None if coincide(colour_from_depth) else colour_from_depth)

    def undistorted(self, depth: Array) -> tuple[Camera, Array]:
        """The depth camera's whole view."""
        lens = self.depth.fitted(depth.shape[1], depth.shape[0])
        # Blending depths would invent surfaces between an edge and its background.
        return lens.camera, _warp(depth, lens, lens.camera, cv2.INTER_NEAREST)

    def align(self, colour: Array, depth: Array | None) -> tuple[Camera, Array, Array | None]:
        """Both images as one pinhole camera in the colour frame sees them, no larger than the depth image is wide."""
        colour_lens = self.colour.fitted(colour.shape[1], colour.shape[0])
        camera = colour_lens.camera
        if depth is not None:
            whole, depth = self.undistorted(depth)
            if self.colour_from_depth is None:
                camera = whole
            else:
                from freeocc_ros.recordings.decoding.registration import register  # loads Numba

                camera = _no_wider_than(camera, depth.shape[1])
                depth = register(depth, whole, self.colour_from_depth, camera)
        return camera, _resample_colour(colour, colour_lens, camera), depth


def coincide(colour_from_depth: Pose) -> bool:
    return bool(np.abs(colour_from_depth - np.eye(4)).max() < 1e-6)


def _no_wider_than(camera: Camera, width: int) -> Camera:
    if camera.width <= width:
        return camera
    return camera.resized(width, max(1, round(camera.height * width / camera.width)))


def _resample_colour(colour: Array, lens: Lens, target: Camera) -> Array:
    # Warping reads only four pixels, so a much finer image is averaged down first.
    while lens.camera.fx > 1.9 * target.fx and min(colour.shape[:2]) >= 128:
        size = lens.camera.width // 2, lens.camera.height // 2
        colour, lens = cv2.resize(colour, size, interpolation=cv2.INTER_LINEAR), lens.fitted(*size)
    return _warp(colour, lens, target, cv2.INTER_LINEAR)


def _warp(image: Array, lens: Lens, target: Camera, interpolation: int) -> Array:
    if lens == Lens(target):
        return image
    whole, fraction = _source_pixels(lens, target, interpolation == cv2.INTER_NEAREST)
    # Where there is no source pixel, depth has no reading and colour repeats its border.
    border = cv2.BORDER_CONSTANT if image.ndim == 2 else cv2.BORDER_REPLICATE
    return cv2.remap(image, whole, fraction, interpolation, borderMode=border)


@lru_cache(maxsize=4)
def _source_pixels(lens: Lens, target: Camera, nearest: bool) -> tuple[Array, Array]:
    model = cv2.fisheye if lens.fisheye else cv2
    distortion = np.array(lens.distortion or (0.0,) * 4)
    size = target.width, target.height
    x, y = model.initUndistortRectifyMap(lens.camera.matrix, distortion, np.eye(3), target.matrix, size, cv2.CV_32FC1)
    return cv2.convertMaps(x, y, cv2.CV_16SC2, nninterpolation=nearest)
