"""Stored depth to metres, with a guard against depth that would make a wrong map."""

from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.recordings.losses import BadImageError

_SAMPLE_STEP = 16
_MIN_SAMPLES = 16
_FIX = "Set input.depth_unit to the metres per stored unit, such as 0.001 for millimetres."


class ImplausibleDepthError(BadImageError):
    """Either the unit is wrong, or this one view is unusual."""


@dataclass(frozen=True)
class DepthUnit:
    """Metres per stored unit. By their formats' rules, float images hold metres."""

    of_integers: float = 0.001
    given: float = 0.0  # by the user: it holds for every pixel type, and is not doubted

    def metres(self, stored: Array) -> Array:
        """(H, W) float32, and 0 where there is no reading."""
        if stored.ndim != 2 or stored.dtype.itemsize < 2:
            raise BadImageError(
                "Depth was saved with 8 bits or as a colour picture, which loses the distances. "
                "Record it as 16-bit or float: the raw or /compressedDepth topic, or 16-bit PNG."
            )
        unit = self.given or (1.0 if stored.dtype.kind == "f" else self.of_integers)
        with np.errstate(invalid="ignore", over="ignore"):
            depth = stored.astype(np.float32, order="C")
            depth *= np.float32(unit)
        if stored.dtype.kind == "u" and stored.dtype.itemsize == 2:
            # Drivers saturate what is out of range.
            if stored.max() == 0xFFFF:
                depth[stored == 0xFFFF] = 0.0
        else:
            depth[~((depth > 0.0) & (depth < np.inf))] = 0.0
        if not self.given:
            _check(depth[::_SAMPLE_STEP, ::_SAMPLE_STEP], stored[::_SAMPLE_STEP, ::_SAMPLE_STEP])
        return depth


def _check(depth: Array, stored: Array) -> None:
    readings = np.sort(depth[depth > 0.0])
    if len(readings) < _MIN_SAMPLES:
        return
    near, median = readings[len(readings) // 10], readings[len(readings) // 2]
    if near > 10.0 or median < 0.1:
        raise ImplausibleDepthError(f"The median depth is {median:.4g} m, so its unit looks wrong. {_FIX}")
    if stored.dtype.kind == "u":
        levels = stored[depth > 0.0]
        stretched = not ((levels % 257).any() and (levels % 256).any())
        if levels.max() < 256 or (stretched and len(np.unique(levels)) > 8):
            raise ImplausibleDepthError(
                "Depth seems squeezed to 8 bits. Record it with 16, or set input.depth_unit to use it as it is."
            )
