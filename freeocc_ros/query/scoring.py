"""How well a text fits each segment, on a scale that means the same for every text.

Raw cosines differ from surface to surface and from model to model. So a text's cosine is measured against those of the
background vocabulary on the same segment, in their standard deviations.
"""

import math

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.query.vocabulary import Vocabulary

_EVEN_Z = 3.3  # above the vocabulary's mean, for a score of a half
_RIVALRY = 0.7  # what is lost for each deviation behind the vocabulary's best word
_DOUBT_VOXELS = 1.0  # a thing of n voxels loses this over √n
_STEEPNESS = 1.2
_SHELL = {"wall", "floor", "ceiling", "door", "doorway", "window", "window blinds", "baseboard", "beam", "pillar"}
_SHELL |= {"ceiling light", "carpet", "tiles"}  # what every room has
_CROP_WEIGHT, _USUAL_CROP, _BEST_CROP = 0.25, 3.0, 6.0
_ASIDE = 2.0  # what a crop's fit loses where the object is next to nothing in it
_EVIDENCE_WEIGHT, _USUAL_EVIDENCE, _AMPLE_EVIDENCE = 0.5, 4.5, 20.0


class Background:
    """How the vocabulary fits some segments: the measure for any other text."""

    def __init__(self, features: Array, vocabulary: Vocabulary) -> None:
        cosines = features @ vocabulary.embeddings.T
        self._mean, self._best, spreads = cosines.mean(axis=1), cosines.max(axis=1), cosines.std(axis=1)
        # A faint feature has a small spread of its own, against which noise would stand out.
        self._spread = np.maximum(spreads, max(float(np.median(spreads)) if len(spreads) else 0.0, 1e-6))
        shell = cosines[:, [name in _SHELL for name in vocabulary.names]].max(axis=1, initial=-1)
        self.contents = np.clip((self._best - shell) / self._spread - 0.5, 0, 1)  # how surely each is none of those

    def z_scores(self, cosines: Array, segments: Array | slice = slice(None)) -> Array:
        """How far cosines with a text, one for each of `segments`, stand above the vocabulary's mean."""
        return np.asarray((cosines - self._mean[segments]) / self._spread[segments])

    def fits(self, cosines: Array, unrivalled: bool) -> Array:
        """Z-scores, less what they lose for falling short of the best word.

        To "something to sit on", the word "chair" is an answer and not a rival.
        """
        shortfalls = np.maximum(self._best - cosines, 0) / self._spread
        return np.asarray(self.z_scores(cosines) - (0 if unrivalled else _RIVALRY) * shortfalls)


def score(fit: Array | float, voxels: Array | float = math.inf) -> Array:
    """A z-score less its shortfall, as 0..1."""
    return np.asarray(1 / (1 + np.exp(-_STEEPNESS * (fit - _DOUBT_VOXELS / np.sqrt(voxels) - _EVEN_Z))))


def object_fit(fit: float, evidence: float, crop_fits: Array, framings: Array) -> float:
    """The fit of an object's surface, with what speaks for or against it.

    `evidence` is its area times views times tokens per metre. `framings` say, from 0 to 1, how well it fills each crop.
    """
    if len(framings):
        worse = 1 - framings / max(float(framings.max()), 1e-6)
        fit += _CROP_WEIGHT * (float(np.clip((crop_fits - _ASIDE * worse).max(), 0, _BEST_CROP)) - _USUAL_CROP)
    return fit + _EVIDENCE_WEIGHT * math.log(min(max(evidence, 1e-3), _AMPLE_EVIDENCE) / _USUAL_EVIDENCE)


def lowered(value: float, loss: float) -> float:
    """A score whose fit is less by `loss`."""
    return float(value / (value + (1 - value) * np.exp(_STEEPNESS * loss)))
