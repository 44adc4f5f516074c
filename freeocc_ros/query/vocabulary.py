"""The background vocabulary and its embeddings. Run this module to renew those shipped for the default model."""

import hashlib
import io
import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.cache import cache_folder, keep
from freeocc_ros.core.config.semantics import SemanticsConfig
from freeocc_ros.query.phrases import Thing
from freeocc_ros.semantics.text_encoder import TextEncoder

logger = logging.getLogger(__name__)

_THINGS = Path(__file__).with_suffix(".txt")
_ROOMS = Path(__file__).with_name("room_kinds.txt")
_SHIPPED = Path(__file__).with_suffix(".npz")
_SAME_MODEL = 0.98  # cosine between a stored embedding and a fresh one


@dataclass(frozen=True, eq=False)
class Vocabulary:
    names: list[str]
    embeddings: Array  # (N, D) float32


def shipped_vocabulary() -> Vocabulary:
    return _read(_SHIPPED)


def things_and_rooms(words: Vocabulary) -> tuple[Vocabulary, Vocabulary]:
    count = len(_lines(_THINGS))
    return Vocabulary(words.names[:count], words.embeddings[:count]), Vocabulary(
        words.names[count:], words.embeddings[count:]
    )


def vocabulary_for(encoder: TextEncoder) -> Vocabulary:
    """Stored embeddings are recognised by their first one, so they serve under whatever name the model is loaded."""
    names = _read_names()
    probe = _embed(encoder, names[:1])[0]
    digest = hashlib.sha256(probe.astype(np.float16).tobytes()).hexdigest()[:16]
    cached = cache_folder() / f"vocabulary-{digest}.npz"
    for stored in map(_read, filter(Path.is_file, (_SHIPPED, cached))):
        first = stored.embeddings[0]
        if stored.names == names and first.shape == probe.shape and first @ probe > _SAME_MODEL:
            return stored
    logger.warning("Embedding the background vocabulary for this model; this happens once.")
    vocabulary = Vocabulary(names, _embed(encoder, names).astype(np.float16).astype(np.float32))
    _save(vocabulary, cached)
    return vocabulary


def _read_names() -> list[str]:
    return _lines(_THINGS) + _lines(_ROOMS)


def _lines(path: Path) -> list[str]:
    return [line for line in path.read_text(encoding="utf-8").splitlines() if line and not line.startswith("#")]


def _embed(encoder: TextEncoder, names: list[str]) -> Array:
    return encoder.encode([Thing(name).prompt for name in names])


def _read(path: Path) -> Vocabulary:
    with np.load(path) as stored:
        return Vocabulary(stored["names"].tolist(), stored["embeddings"].astype(np.float32))


def _save(vocabulary: Vocabulary, path: Path) -> None:
    content = io.BytesIO()
    np.savez_compressed(content, names=vocabulary.names, embeddings=vocabulary.embeddings.astype(np.float16))
    keep(path, content.getvalue())


if __name__ == "__main__":
    _save(Vocabulary(_read_names(), _embed(TextEncoder(SemanticsConfig().model, exact=True), _read_names())), _SHIPPED)
