"""How far a ray that met nothing is known to be empty. Past the sensor's own range, a wall may stand."""

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.frames import NO_RETURN_M
from freeocc_ros.gaussians.depth_view import TEXEL

_TRUSTED = 0.95  # of the range, since the farthest reading is also the noisiest


class SensorRange:
    """The range is at least that of the farthest reading so far. Some sensors end at a depth, others at a distance."""

    def __init__(self, stated: float) -> None:
        self._depth = self._distance = stated

    def split(self, camera: Camera, depth: Array) -> tuple[Array, Array]:
        """The readings, and the depth up to which each ray is empty."""
        sample = depth[::TEXEL]  # less than a texel clears nothing
        if (farthest := float(sample.max())) < NO_RETURN_M:
            self._depth, self._distance = max(self._depth, farthest), max(self._distance, farthest)
            return depth, depth
        missed = depth >= NO_RETURN_M
        readings = np.where(missed, np.float32(0), depth)
        x, y = np.meshgrid(np.arange(camera.width) - camera.cx, np.arange(camera.height) - camera.cy, sparse=True)
        lengths = np.sqrt(np.float32(1) + np.square(x / camera.fx, dtype="f4") + np.square(y / camera.fy, dtype="f4"))
        self._depth = max(self._depth, float(readings.max()))
        self._distance = max(self._distance, float((readings * lengths).max()))
        return readings, np.where(missed, _TRUSTED * np.minimum(self._depth, self._distance / lengths), depth)
