"""A model's text side: embeddings of what is asked, and the vocabularies."""

import functools

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config.semantics import SemanticsConfig
from freeocc_ros.query.grammar import ROOM
from freeocc_ros.query.phrases import Thing, singular
from freeocc_ros.query.vocabulary import Vocabulary, shipped_vocabulary, things_and_rooms, vocabulary_for
from freeocc_ros.semantics.text_encoder import TextEncoder

_REMEMBERED_TEXTS = 4096
_MOST_NAMES = 100
_SYNONYM = 0.9  # cosine between two texts
_CLASS_TEMPLATES = ("a {}", "there is a {} in the room")


class Language:
    """The default model is not loaded until a text outside its vocabulary is asked."""

    def __init__(self, model: str) -> None:
        self.model = model
        default = model == SemanticsConfig().model
        words = shipped_vocabulary() if default else vocabulary_for(self._encoder)
        self.background, self.room_kinds = things_and_rooms(words)
        self._last_words = {singular(name).split()[-1] for name in self.background.names}
        self.vocabulary = self.background  # with the namer's words
        self._known = {
            Thing(singular(name)).prompt: row for name, row in zip(words.names, words.embeddings, strict=True)
        }
        self.embed = functools.lru_cache(_REMEMBERED_TEXTS)(self._embed)

    @functools.cached_property
    def _encoder(self) -> TextEncoder:
        return TextEncoder(self.model)

    def warm_up(self) -> None:
        """The first text also reads the weights from disk."""
        self._encoder.encode(["a thing"])

    def names_a_room(self, thing: Thing) -> bool:
        """By its last word, or else if it means nearly the same as a kind of room, and no thing comes nearer."""
        if thing.is_description or thing.noun.split()[-1] in self._last_words:
            return False
        if ROOM.search(thing.noun) or thing.noun in self.room_kinds.names:
            return True
        if any(thing.noun.startswith(f"{kind.split()[0]} ") for kind in self.room_kinds.names):  # "kitchen counter"
            return False
        text = self.embed(Thing(thing.noun).prompt)
        nearest_thing = (self.background.embeddings @ text).max()
        return bool((self.room_kinds.embeddings @ text).max() > max(nearest_thing, _SYNONYM))

    def embed_classes(self, names: list[str]) -> Array:
        """(N, D). A second wording evens out the quirks of each; it takes too long for answers."""
        sums = np.array([sum(self.embed(template.format(name)) for template in _CLASS_TEMPLATES) for name in names])
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))

    def learn(self, names: list[str]) -> None:
        """Add the namer's words to `vocabulary`, which is the same object until they change."""
        known = set(map(singular, self.background.names))
        added = [name for name in dict.fromkeys(map(singular, names)) if name not in known][:_MOST_NAMES]
        if self.vocabulary.names != self.background.names + added:
            embeddings = [self.background.embeddings, *(self.embed(Thing(name).prompt) for name in added)]
            self.vocabulary = Vocabulary(self.background.names + added, np.vstack(embeddings))

    def _embed(self, prompt: str) -> Array:
        return np.asarray(self._known[prompt] if prompt in self._known else self._encoder.encode([prompt])[0])
