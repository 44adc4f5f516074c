"""Takes the things in motion out of a view, since the encoder spreads a thing's features over all that is around it."""

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array

HIDDEN = np.float32(-1)
"""The depth under the mask. Unlike 0, which means that there is nothing to see, it leaves the surface behind unseen."""

_RIM = 0.015  # of the image's height: a thing's colour reaches past its depth
_FILL_STRIDE = 8


def widened(moving: Array) -> Array:
    side = 2 * max(1, round(_RIM * len(moving))) + 1
    return np.asarray(cv2.dilate(moving.astype(np.uint8), np.ones((side, side), np.uint8)) > 0)


def painted_out(colour: Array, mask: Array) -> Array:
    """The surroundings run smoothly into the mask: a flat fill would leave a silhouette to recognise."""
    size = tuple(max(1, side // _FILL_STRIDE) for side in mask.shape[::-1])
    holes = cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0
    small = cv2.resize(np.where(mask[..., None], np.uint8(128), colour), size, interpolation=cv2.INTER_AREA)
    fill = cv2.resize(cv2.inpaint(small, holes.view(np.uint8), 3, cv2.INPAINT_TELEA), mask.shape[::-1])
    return np.where(mask[..., None], fill, colour)
