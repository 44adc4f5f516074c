"""How well a text fits each segment, on a scale that means the same for every text.

Raw cosines differ from surface to surface and from model to model. So a text's cosine is measured against those of the
background vocabulary on the same segment, in their standard deviations.
"""

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.query.vocabulary import Vocabulary

_STANDING = 3.3  # above the vocabulary's mean, for a score of a half
_RIVALRY = 0.7  # what is lost for each deviation behind the vocabulary's best word
_DOUBT_VOXELS = 1.0  # a thing of n voxels loses this over √n
_STEEPNESS = 1.2


class Background:
    """How the vocabulary fits some segments: the measure for any other text."""

    def __init__(self, features: Array, vocabulary: Vocabulary) -> None:
        cosines = features @ vocabulary.embeddings.T
        self._mean, self._best, spreads = cosines.mean(axis=1), cosines.max(axis=1), cosines.std(axis=1)
        # A faint feature has a small spread of its own, against which noise would stand out.
        self._spread = np.maximum(spreads, max(float(np.median(spreads)) if len(spreads) else 0.0, 1e-6))

    def standings(self, cosines: Array, segments: Array | slice = slice(None)) -> Array:
        """How far cosines with a text, one for each of `segments`, stand above the vocabulary's mean."""
        return np.asarray((cosines - self._mean[segments]) / self._spread[segments])

    def shortfalls(self, cosines: Array) -> Array:
        """What they lose for falling short of its best word."""
        return np.asarray(_RIVALRY * np.maximum(self._best - cosines, 0) / self._spread)


def score(fit: Array | float, voxels: Array | float) -> Array:
    """A standing less its shortfall, as 0..1."""
    return np.asarray(1 / (1 + np.exp(-_STEEPNESS * (fit - _DOUBT_VOXELS / np.sqrt(voxels) - _STANDING))))
