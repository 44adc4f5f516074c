"""Measures how noisy a depth image really is, so that one set of defaults suits both clean and rough sensors."""

from statistics import NormalDist

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import DepthNoise
from freeocc_ros.core.jit import compiled_in_place

_SPACING = 16
"""Pixels between the points of a sample: stereo noise is alike within a matching window."""
_NEAREST_M = 1.5
"""Closer than this, the shapes of things outweigh the noise."""
_FEWEST_SAMPLES = 40
_SAMPLE_STEP = 23
_QUANTILE = 0.28
_QUANTILE_IN_SIGMAS = NormalDist().inv_cdf(0.5 + _QUANTILE / 2) * np.sqrt(6)  # of the magnitude of a second difference
_LEAST_GROWTH = 0.1
_MOST_GROWTH = 3.0
"""The measured growth stays within these multiples of the sensor's stated one."""

LARGEST_SIGMA_M = 0.15
"""Estimated depth that is less sure than this neither marks nor clears space."""
_COVERED = 0.75
_OUTLYING = 2.5
"""A view's noise covers this share of its estimates. Those that are this many times worse still are dropped."""


def measure_noise(depth: Array, stated: DepthNoise) -> DepthNoise:
    """Inverse depth is linear across a plane, and its noise is the same at all ranges: that noise is `growth`."""
    bends = np.empty(depth.size // _SAMPLE_STEP**2 + sum(depth.shape), np.float32)
    count = _sample_bends(depth, bends)
    if count < _FEWEST_SAMPLES:
        return stated
    rank = int(_QUANTILE * count)
    growth = float(np.partition(bends[:count], rank)[rank]) / _QUANTILE_IN_SIGMAS
    return DepthNoise(stated.base, min(max(growth, _LEAST_GROWTH * stated.growth), _MOST_GROWTH * stated.growth))


def trusted_depth(depth: Array, variance: Array, stated: DepthNoise) -> tuple[Array, DepthNoise]:
    """The pixels that are sure enough to fuse, and the noise that describes them."""
    kept = (depth > 0) & (variance <= LARGEST_SIGMA_M**2)
    sample = np.s_[::4, ::4]
    growths = np.sqrt(variance[sample][kept[sample]]) / depth[sample][kept[sample]] ** 2
    growth = max(float(np.quantile(growths, _COVERED)), _LEAST_GROWTH * stated.growth) if len(growths) else 0.0
    kept &= variance <= _OUTLYING**2 * (stated.base**2 + np.square(growth * depth * depth))
    return np.where(kept, depth, np.float32(0)), DepthNoise(stated.base, growth)


@compiled_in_place
def _sample_bends(depth: Array, bends: Array) -> int:
    count = 0
    for v in range(0, depth.shape[0], _SAMPLE_STEP):
        for u in range(_SPACING, depth.shape[1] - _SPACING, _SAMPLE_STEP):
            left, middle, right = depth[v, u - _SPACING], depth[v, u], depth[v, u + _SPACING]
            if min(left, middle, right) > _NEAREST_M:
                bends[count] = abs(1.0 / left - 2.0 / middle + 1.0 / right)
                count += 1
    return count
