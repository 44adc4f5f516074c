"""What is here: each segment's best word, counted and coloured."""

import colorsys
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph

from freeocc_ros.core.arrays import Array
from freeocc_ros.query.answers import Entry
from freeocc_ros.query.scoring import Background, score
from freeocc_ros.query.sectors import Sector
from freeocc_ros.query.surface import Links
from freeocc_ros.query.vocabulary import Vocabulary

UNNAMED_COLOUR = (128, 128, 128)

_LISTED_ABOVE = 0.68  # hundreds of words are tried at once, so each must do better than a lone query
_PART = 0.65  # of the best z-score in a piece; below it lies the background that the thing spills onto
_FEWEST_VOXELS = 8


@dataclass(frozen=True)
class Naming:
    """Of one sector."""

    cells: Array  # (V, 3) of the voxels that have a name
    words: Array  # (V,) indices into the vocabulary


def name_things(sector: Sector, background: Background, vocabulary: Vocabulary) -> Naming:
    segments = sector.segments
    if not len(segments.sizes):
        return Naming(np.zeros((0, 3), np.int32), np.zeros(0, np.int64))
    cosines = segments.features @ vocabulary.embeddings.T
    words = cosines.argmax(axis=1)
    pieces = _connect(segments.links, words)
    sizes = np.bincount(pieces, segments.sizes)
    z_scores, peaks = background.z_scores(cosines.max(axis=1)), np.zeros(len(sizes))
    np.maximum.at(peaks, pieces, z_scores)
    means = np.bincount(pieces, segments.sizes * z_scores) / sizes
    sure = (score((means + peaks) / 2, sizes) > _LISTED_ABOVE) & (sizes >= _FEWEST_VOXELS)
    named = sector.inside & (sure[pieces] & (z_scores >= _PART * peaks[pieces]))[segments.members]
    return Naming(segments.voxels["cell"][named], words[segments.members[named]])


def list_things(namings: list[Naming], vocabulary: Vocabulary, counts: Mapping[str, int]) -> list[Entry]:
    """Largest first."""
    voxels = np.bincount(np.concatenate([np.zeros(0, int), *(naming.words for naming in namings)]))
    names = ((vocabulary.names[word], int(voxels[word])) for word in np.argsort(-voxels, kind="stable"))
    return [Entry(name, counts[name], size, colour_of(name)) for name, size in names if name in counts]


def colour_of(name: str) -> tuple[int, int, int]:
    """The same for a name in every map."""
    hue, _, saturation, value = (byte / 255 for byte in zlib.crc32(name.encode()).to_bytes(4, "big"))
    red, green, blue = colorsys.hsv_to_rgb(hue, 0.45 + 0.5 * saturation, 0.65 + 0.35 * value)
    return round(255 * red), round(255 * green), round(255 * blue)


def _connect(links: Links, words: Array) -> Array:
    """Number the groups of touching segments that have the same word."""
    same = words[links.first] == words[links.second]
    graph = scipy.sparse.csr_matrix((links.contacts[same], (links.first[same], links.second[same])), (len(words),) * 2)
    return np.asarray(scipy.sparse.csgraph.connected_components(graph, directed=False)[1])
