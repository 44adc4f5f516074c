"""What is here: each segment's best word, counted and coloured."""

import colorsys
import zlib
from collections import Counter
from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.query.answers import Entry
from freeocc_ros.query.instances import connect
from freeocc_ros.query.scoring import FOUND_ABOVE, Background
from freeocc_ros.query.vocabulary import Vocabulary

UNNAMED_COLOUR = (128, 128, 128)
_FEWEST_VOXELS = 4


@dataclass(frozen=True)
class Naming:
    """Of one sector."""

    cells: Array  # (V, 3) of the voxels that have a name
    words: Array  # (V,) indices into the vocabulary
    counts: Counter[int]  # objects, by word


def name_things(background: Background, vocabulary: Vocabulary) -> Naming:
    sector, segments = background.sector, background.sector.segments
    cosines = segments.features @ vocabulary.embeddings.T
    words = np.where(background.scores(cosines.max(axis=1)) > FOUND_ABOVE, cosines.argmax(axis=1), -1)
    groups = connect(sector, words)
    sizes, inside = np.bincount(groups, segments.sizes), np.bincount(groups[segments.members], sector.inside)
    words[sizes[groups] < _FEWEST_VOXELS] = -1
    counted = words[np.unique(groups, return_index=True)[1]][2 * inside > sizes]
    named = sector.inside & (words[segments.members] >= 0)
    return Naming(
        segments.voxels["cell"][named], words[segments.members[named]], Counter(counted[counted >= 0].tolist())
    )


def list_things(namings: list[Naming], vocabulary: Vocabulary) -> list[Entry]:
    """Largest first."""
    counts = sum((naming.counts for naming in namings), Counter[int]())
    voxels = np.bincount(np.concatenate([np.zeros(0, int), *(naming.words for naming in namings)]))
    return [
        Entry(vocabulary.names[word], max(1, counts[word]), int(voxels[word]), colour_of(vocabulary.names[word]))
        for word in np.argsort(-voxels, kind="stable")[: np.count_nonzero(voxels)].tolist()
    ]


def colour_of(name: str) -> tuple[int, int, int]:
    """The same for a name in every map."""
    hue, _, saturation, value = (byte / 255 for byte in zlib.crc32(name.encode()).to_bytes(4, "big"))
    red, green, blue = colorsys.hsv_to_rgb(hue, 0.45 + 0.5 * saturation, 0.65 + 0.35 * value)
    return round(255 * red), round(255 * green), round(255 * blue)
