"""Sorting segments into a closed list of classes."""

import numpy as np

from freeocc_ros.core.arrays import Array

_CONVINCING = 0.4  # of the way from a class's usual cosine to its best one


def classify(cosines: Array) -> Array:
    """The class of each segment, from the (S, C) cosines of a whole map.

    The highest cosine decides where it is convincing. On plain surfaces it seldom is: a faint spill from some vivid
    thing nearby beats a class that never scores high. There each class is judged on its own range instead, by the
    log-likelihood ratio between its best cosine and its usual one.
    """
    usual, best = np.median(cosines, axis=0), cosines.max(axis=0)
    span, highest = best - usual, cosines.argmax(axis=1)
    convincing = cosines.max(axis=1) >= (usual + _CONVINCING * span)[highest]
    return np.asarray(np.where(convincing, highest, (span * (cosines - (usual + best) / 2)).argmax(axis=1)))
