"""FreeOcc's projection, `1 − Π(1 − a_k)`, as one function that compiles for both the CPU and CUDA.

a_k is the Gaussian's opacity times its mass in the voxel, relative to its mass in the voxel that holds its centre.
With the logistic form of the normal distribution, that ratio is exp(−1.702·gap/σ) on each axis, where gap is the
distance from the centre to the voxel. Sampling only the voxel's centre would leave holes in thin surfaces.
"""

from math import exp

from freeocc_ros.core.arrays import Array

LOGISTIC = 1.702
CUTOFF = 2.0
"""A Gaussian whose exponent is larger adds nothing to a voxel."""

CANDIDATE_COLUMNS = 7
"""Mean relative to the voxel's centre (3), spread (3), both in voxels, and opacity."""


def project_voxel(voxel: int, starts: Array, candidates: Array, probability: Array, strongest: Array) -> None:
    """Gather one voxel's candidates, rows `starts[voxel]` to `starts[voxel + 1]`. No other voxel is written."""
    # Each variable starts from an array's element, because CuPy fixes its type at the first assignment.
    strongest[voxel] = -1
    probability[voxel] = 0.0
    largest = probability[voxel]
    for k in range(starts[voxel], starts[voxel + 1]):
        exponent = LOGISTIC * (
            max(candidates[k, 0] - 0.5, -0.5 - candidates[k, 0], 0.0) / candidates[k, 3]
            + max(candidates[k, 1] - 0.5, -0.5 - candidates[k, 1], 0.0) / candidates[k, 4]
            + max(candidates[k, 2] - 0.5, -0.5 - candidates[k, 2], 0.0) / candidates[k, 5]
        )
        if exponent < CUTOFF:
            alpha = candidates[k, 6]
            if exponent > 0.0:
                alpha = alpha * exp(-exponent)
            probability[voxel] = probability[voxel] + alpha * (1.0 - probability[voxel])
            if alpha > largest:
                largest = alpha
                strongest[voxel] = k
