"""Stored depth to metres, with a guard against depth that would make a wrong map."""

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import NO_RETURN_M
from freeocc_ros.recordings.losses import BadImageError

_SAMPLE_STEP = 16
_MIN_SAMPLES = 16
_FIX = "Set input.depth_unit to the metres per stored unit, such as 0.001 for millimetres."


class ImplausibleDepthError(BadImageError):
    """Either the unit is wrong, or this one view is unusual."""


class DepthUnit:
    """Metres per stored unit. By their formats' rules, float images hold metres."""

    def __init__(self, of_integers: float = 0.001, given: float = 0.0) -> None:
        """A `given` unit holds for every pixel type, and is not doubted."""
        self._of_integers, self._given = of_integers, given
        self._saw_room = False  # after a view of ordinary depth, a very near one is an obstacle and no wrong unit

    def of(self, stored: Array) -> float:
        return self._given or (1.0 if stored.dtype.kind == "f" else self._of_integers)

    def metres(self, stored: Array) -> Array:
        """(H, W) float32, 0 where there is no reading, and `NO_RETURN_M` for +inf."""
        if stored.ndim != 2 or stored.dtype.itemsize < 2:
            raise BadImageError(
                "Depth was saved with 8 bits or as a colour picture, which loses the distances. "
                "Record it as 16-bit or float: the raw or /compressedDepth topic, or 16-bit PNG."
            )
        with np.errstate(invalid="ignore", over="ignore"):
            depth = stored.astype(np.float32, order="C")
            depth *= np.float32(self.of(stored))
        if stored.dtype.kind == "u" and stored.dtype.itemsize == 2:
            # Drivers saturate what is out of range.
            if stored.max() == 0xFFFF:
                depth[stored == 0xFFFF] = 0.0
        else:
            depth[~((depth > 0.0) & (depth < np.inf))] = 0.0
        if not self._given:
            self._check(depth[::_SAMPLE_STEP, ::_SAMPLE_STEP], stored[::_SAMPLE_STEP, ::_SAMPLE_STEP])
        if stored.dtype.kind == "f":
            depth[stored == np.inf] = NO_RETURN_M
        return depth

    def _check(self, depth: Array, stored: Array) -> None:
        readings, levels = np.sort(depth[depth > 0.0]), stored[depth > 0.0]
        if len(readings) < _MIN_SAMPLES:
            return
        nearest, median = readings[len(readings) // 100], readings[len(readings) // 2]
        if (nearest > 4.0 and median > 10.0) or (median < 0.1 and not self._saw_room):
            raise ImplausibleDepthError(f"The median depth is {median:.4g} m, so its unit looks wrong. {_FIX}")
        if stored.dtype.kind == "u":
            stretched = not ((levels % 257).any() and (levels % 256).any()) and len(np.unique(levels)) > 8
            if stretched or (levels.max() < 256 and not self._saw_room):
                raise ImplausibleDepthError(
                    "Depth seems squeezed to 8 bits. Record it with 16, or set input.depth_unit to use it as it is."
                )
        if median > 0.6:
            self._saw_room = True
