"""How hits and see-throughs move a Gaussian's log-odds. Its opacity is their sigmoid."""

from typing import Any

from freeocc_ros.core.jit import inlined

HIT = 1.0
MISS = 1.0
CEILING = 2.0
"""Three clear see-throughs take a Gaussian from here to below the floor, however long it has stood."""
FLOOR = -0.85
"""A Gaussian is pruned below this."""
DOUBTFUL = -0.6
"""Where a Gaussian starts if it may be only the noise of a better known surface: neither occupied nor free."""

TRUSTED_NOISE = 0.25
"""In voxels. A reading with this much noise carries half the evidence of an exact one."""


@inlined
def trust(variance: float, voxel: float) -> Any:
    return 1.0 / (1.0 + variance / (TRUSTED_NOISE * voxel) ** 2)
