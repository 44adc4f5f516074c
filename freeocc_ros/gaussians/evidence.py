"""What hits and misses do to a Gaussian. Two tallies answer two questions.

Its log-odds say whether the thing is still there: hits raise them, and see-throughs lower them until it is pruned.
Its support says whether the surface is in this very voxel, or only its noise: every view that looks at it votes by
1/σ². An outvoted Gaussian is in doubt, which makes its voxel unknown and never free.
"""

from typing import Any

import numpy as np

from freeocc_ros.core.jit import inlined
from freeocc_ros.map.splats import CERTAIN

HIT = 1
MISS = 1
CEILING = 2
"""Three see-throughs take a Gaussian from here to below the floor, however long it has stood."""
FLOOR = 0

VOTES_KEPT = np.float32(6.0)
"""Support stays within this many votes of the view at hand, so that it can follow a change."""
MISS_WEIGHT = 1.2
NOISY_GROWTH = 0.0015
"""Looking at a Gaussian without hitting it is MISS_WEIGHT votes against it from a rough sensor, half of that from one
with this much noise, and none from an exact one, whose every hit is true."""
DOUBTFUL_OPACITY = 0.2
"""Enough to keep a voxel from being free, and too little for all three of its Gaussians to make it occupied."""
_OPACITIES = (CERTAIN / (1.0 + np.exp(-np.arange(CEILING + 1)))).astype(np.uint16)


@inlined
def miss_weight(view: Any) -> Any:
    return np.float32(MISS_WEIGHT / (1.0 + (NOISY_GROWTH / view["noise_growth"]) ** 4))


@inlined
def vote_for(gaussian: Any, vote: float) -> None:
    gaussian["support"] = max(gaussian["support"], min(gaussian["support"] + vote, VOTES_KEPT * vote))


@inlined
def vote_against(gaussian: Any, vote: float) -> None:
    gaussian["support"] = min(gaussian["support"], max(gaussian["support"] - vote, -VOTES_KEPT * vote))


@inlined
def opacity(gaussian: Any) -> Any:
    """The logistic function of its log-odds, in a splat's unit."""
    believed = _OPACITIES[min(max(gaussian["log_odds"], 0), CEILING)]
    return believed if gaussian["support"] > 0.0 else np.uint16(DOUBTFUL_OPACITY * CERTAIN)
