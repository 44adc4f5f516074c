"""A model's text side: embeddings of what is asked, and the vocabularies."""

import functools

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config.semantics import SemanticsConfig
from freeocc_ros.query.phrases import Thing, singular
from freeocc_ros.query.vocabulary import Vocabulary, shipped_vocabulary, vocabulary_for
from freeocc_ros.semantics.text_encoder import TextEncoder

_REMEMBERED_TEXTS = 4096
_MOST_NAMES = 100
_CLASS_TEMPLATES = ("a {}", "there is a {} in the room")


class Language:
    """The default model is not loaded until a text outside its vocabulary is asked."""

    def __init__(self, model: str) -> None:
        self.model = model
        default = model == SemanticsConfig().model
        self.background = self._grown = shipped_vocabulary() if default else vocabulary_for(self._encoder)
        self._known = {
            Thing(name).prompt: row for name, row in zip(self.background.names, self.background.embeddings, strict=True)
        }
        self.embed = functools.lru_cache(_REMEMBERED_TEXTS)(self._embed)

    @functools.cached_property
    def _encoder(self) -> TextEncoder:
        return TextEncoder(self.model)

    def warm_up(self) -> None:
        """The first text also reads the weights from disk."""
        self._encoder.encode(["a thing"])

    def embed_classes(self, names: list[str]) -> Array:
        """(N, D). A second wording evens out the quirks of each; it takes too long for answers."""
        sums = np.array([sum(self.embed(template.format(name)) for template in _CLASS_TEMPLATES) for name in names])
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))

    def grown(self, names: list[str]) -> Vocabulary:
        """The background vocabulary and the namer's words. It is the same object until they change."""
        known = set(map(singular, self.background.names))
        added = [name for name in dict.fromkeys(map(singular, names)) if name not in known][:_MOST_NAMES]
        if self._grown.names != self.background.names + added:
            embeddings = [self.background.embeddings, *(self.embed(Thing(name).prompt) for name in added)]
            self._grown = Vocabulary(self.background.names + added, np.vstack(embeddings))
        return self._grown

    def _embed(self, prompt: str) -> Array:
        return np.asarray(self._known[prompt] if prompt in self._known else self._encoder.encode([prompt])[0])
