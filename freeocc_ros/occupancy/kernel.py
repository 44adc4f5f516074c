"""FreeOcc's projection, `1 − Π(1 − a_k)`, as scalar functions that compile for both the CPU and CUDA.

a_k is the Gaussian's opacity times its mass in the voxel, relative to its mass in the voxel that holds its centre.
With the logistic form of the normal distribution, that ratio is exp(−1.702·gap/σ) on each axis, where gap is the
distance from the centre to the voxel. Sampling only the voxel's centre would leave holes in thin surfaces.
"""

from math import exp
from typing import Any

from numpy import float32, int32, uint32

from freeocc_ros.map.splats import CERTAIN, REACH_SIGMAS, SUBVOXELS

OCCUPIED_ABOVE = 0.5
FREE_BELOW = 0.19
"""A voxel that was observed free and has a probability between the two is in doubt, and so unknown."""

UNKNOWN, FREE, OCCUPIED = range(3)
"""The values of the layer `state`."""

INDEX_BITS = 11
"""A source names a splat: its block's number among the neighbours, then its index in these bits."""

_LOGISTIC = 1.702
_OCCUPIED_ABOVE, _FREE_BELOW = int(OCCUPIED_ABOVE * CERTAIN), int(FREE_BELOW * CERTAIN)


def gap_in_sigmas(position: Any, spread: Any, voxel: Any) -> Any:
    """On one axis, from a splat's centre to a voxel that is counted from the corner of the splat's block."""
    above = int32(position) - int32(voxel) * int32(SUBVOXELS)
    return float32(max(above - int32(SUBVOXELS), -above, int32(0))) / float32(spread)


def alpha_of(opacity: Any, sigmas: Any) -> Any:
    """a_k, in the unit of opacity, where `sigmas` is the sum of the gaps."""
    share = float32(exp(float32(-_LOGISTIC) * sigmas)) if sigmas < float32(REACH_SIGMAS) else float32(0.0)
    return float32(opacity) * share


def after(transmittance: Any, alpha: Any) -> Any:
    """Π(1 − a_k), with one more."""
    return transmittance * (float32(1.0) - alpha * float32(1.0 / CERTAIN))


def rank_of(alpha: Any, neighbour: Any, index: Any) -> Any:
    """The splat of the highest rank gives a voxel its colour, point and feature. The low 16 bits are its source."""
    return uint32(uint32(alpha) << uint32(16) | uint32(neighbour) << uint32(INDEX_BITS) | uint32(index))


def probability_of(transmittance: Any) -> Any:
    return int32((float32(1.0) - transmittance) * float32(CERTAIN) + float32(0.25))


def state_of(probability: Any, observed_free: Any) -> Any:
    clear = FREE if observed_free and probability <= _FREE_BELOW else UNKNOWN
    return OCCUPIED if probability > _OCCUPIED_ABOVE else clear


SHARED: list[Any] = [gap_in_sigmas, alpha_of, after, rank_of, probability_of, state_of]
