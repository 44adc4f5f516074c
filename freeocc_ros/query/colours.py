"""Colour words, checked against the map itself: a token is too coarse to tell which of two cups is the red one."""

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array

LEAST_SHARE = 0.3
"""Of an object's voxels, for it to be of a colour."""

_VIVID, _PALE = (0.3, 1.0), (0.0, 0.3)
_ANY_HUE, _LIT = (0, 360), (0.15, 1.0)

# Hue in degrees, saturation and value. The ranges overlap, since lighting shifts colours and people disagree.
COLOURS = {
    "red": ((335, 380), (0.4, 1.0), _LIT),
    "orange": ((12, 45), (0.45, 1.0), (0.5, 1.0)),
    "yellow": ((38, 72), _VIVID, (0.35, 1.0)),
    "green": ((65, 180), (0.18, 1.0), (0.1, 1.0)),
    "blue": ((180, 262), _VIVID, _LIT),
    "purple": ((250, 320), (0.25, 1.0), _LIT),
    "pink": ((295, 375), (0.15, 0.75), (0.55, 1.0)),
    "brown": ((5, 50), (0.2, 1.0), (0.1, 0.8)),
    "white": (_ANY_HUE, _PALE, (0.55, 1.0)),
    "grey": (_ANY_HUE, _PALE, (0.2, 0.85)),
    "gray": (_ANY_HUE, _PALE, (0.2, 0.85)),
    "black": (_ANY_HUE, (0.0, 1.0), (0.0, 0.35)),
}


def are(colour: str, rgb: Array) -> Array:
    """Which of (N, 3) uint8 colours, N > 0, go by this name."""
    hue, saturation, value = cv2.cvtColor(rgb[None].astype(np.float32) / 255, cv2.COLOR_RGB2HSV)[0].T
    (first, last), (palest, purest), (darkest, brightest) = COLOURS[colour]
    shaded = (palest <= saturation) & (saturation <= purest) & (darkest <= value) & (value <= brightest)
    return np.asarray(((hue - first) % 360 <= last - first) & shaded)
