"""How well a text fits each segment, on a scale that means the same for every text."""

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.query import colours
from freeocc_ros.query.instances import Instance, connect
from freeocc_ros.query.sectors import Sector
from freeocc_ros.query.vocabulary import Vocabulary

FOUND_ABOVE = 0.5
_PART_ABOVE = 0.4


class Background:
    """How the vocabulary fits the segments of one sector: the yardstick for any other text."""

    def __init__(self, sector: Sector, vocabulary: Vocabulary) -> None:
        self.sector = sector
        self.cosines = sector.segments.features @ vocabulary.embeddings.T
        self._mean, self._spread = self.cosines.mean(axis=1), np.maximum(self.cosines.std(axis=1), 1e-6)
        self._best = self.cosines.max(axis=1)

    def scores(self, cosines: Array) -> Array:
        """(S,) cosines with a text, as scores in 0..1."""
        standing = (cosines - self._mean) / self._spread
        lead = (cosines - self._best) / self._spread
        return np.asarray(1 / (1 + np.exp(-2 * np.minimum(standing - 3.0, 2 * (lead + 0.5)))))

    def find(self, embedding: Array, colour: str | None, voxel: float) -> list[Instance]:
        segments = self.sector.segments
        scores = self.scores(segments.features @ embedding)
        if not (scores > FOUND_ABOVE).any():
            return []
        if colour:
            fitting = np.bincount(segments.members, colours.are(colour, segments.voxels["colour"]))
            scores = scores * (fitting / segments.sizes > 0.3)
        groups = connect(self.sector, np.where(scores > _PART_ABOVE, 0, -1))
        found = []
        for group in np.unique(groups[scores > FOUND_ABOVE]):
            rows = np.flatnonzero((groups == group)[segments.members])
            if self.sector.inside[rows].mean() > 0.2 and len(rows) > 2:
                found.append(Instance(float(scores[groups == group].max()), segments.voxels.take(rows), voxel))
        return found
