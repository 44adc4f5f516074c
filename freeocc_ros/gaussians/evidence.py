"""What hits and misses do to a Gaussian. Two tallies answer two questions.

Its log-odds say whether the thing is still there: hits raise them, and see-throughs lower them until it is pruned.
Its support says whether the surface is in this very voxel, or only its noise: every view that looks at it votes by
1/σ². An outvoted Gaussian is in doubt, which makes its voxel unknown and never free.
"""

from typing import Any

import numpy as np

from freeocc_ros.core.jit import inlined

HIT = 1.0
MISS = 1.0
CEILING = 2.0
"""Three see-throughs take a Gaussian from here to below the floor, however long it has stood."""
FLOOR = -0.85

VOTES_KEPT = 6.0
"""Support stays within this many votes of the view at hand, so that it can follow a change."""
DISSENT = 1.2
NOISY_GROWTH = 0.0015
"""Looking at a Gaussian without hitting it is DISSENT votes against it from a rough sensor, half of that from one
with this much noise, and none from an exact one, whose every hit is true."""
DOUBTFUL_OPACITY = 0.31
"""Just enough to keep a voxel from being free."""


@inlined
def dissent(view: Any) -> Any:
    return DISSENT * view["noise_growth"] ** 4 / (view["noise_growth"] ** 4 + NOISY_GROWTH**4)


@inlined
def vote_for(gaussian: Any, vote: float) -> None:
    gaussian["support"] = max(gaussian["support"], min(gaussian["support"] + vote, VOTES_KEPT * vote))


@inlined
def vote_against(gaussian: Any, vote: float) -> None:
    gaussian["support"] = min(gaussian["support"], max(gaussian["support"] - vote, -VOTES_KEPT * vote))


@inlined
def opacity(gaussian: Any) -> Any:
    believed = np.float32(1.0) / (np.float32(1.0) + np.exp(-gaussian["log_odds"]))
    return believed if gaussian["support"] > 0.0 else min(believed, np.float32(DOUBTFUL_OPACITY))
