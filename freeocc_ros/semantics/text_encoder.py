"""The text tower of an open_clip model. Its token table, two thirds of SigLIP2's text weights, stays on disk."""

import functools
import string
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.semantics import model_files
from freeocc_ros.semantics.int8_runtime import in_int8
from freeocc_ros.semantics.tokenizer import load_tokenizer
from freeocc_ros.semantics.transformer import QUICK_GELU, TANH_GELU, Transformer, map_weights

_NO_PUNCTUATION = str.maketrans("_", " ", string.punctuation.replace("_", ""))


class TextEncoder:
    def __init__(self, model: str, exact: bool = False) -> None:
        """`exact` runs it in float32."""
        folder = model_files.download(model)
        path = folder / model_files.WEIGHTS
        config, _ = model_files.read_config(folder)
        try:
            tower = config["text_cfg"]
            self._weights = map_weights(path, visual=False)
            self._length = len(self._weights["positional_embedding"])
            self._ids_of = load_tokenizer(folder / model_files.TOKENIZER, self._length)
        except Exception as error:  # tokenizers raises nothing more specific
            raise model_files.damaged(folder, error) from error
        self._canonical = tower.get("tokenizer_kwargs", {}).get("clean") == "canonicalize"
        epsilon, causal = tower.get("norm_kwargs", {}).get("eps", 1e-5), not tower.get("no_causal_mask", False)
        activation = QUICK_GELU if config.get("quick_gelu", False) else TANH_GELU
        self._tower = Transformer(self._weights, tower.get("heads", 8), epsilon, activation, causal)
        self._run = (
            functools.partial(_text_layers, self._tower)
            if exact
            else in_int8(path, lambda: replace(self._tower, weights=map_weights(path, visual=False)), _text_layers)
        )

    def encode(self, texts: Sequence[str]) -> Array:
        """(N, D) float32 unit vectors, for N > 0 texts."""
        features = np.array([self._embed(tokens) for tokens in self.tokenize(texts)])
        return np.asarray(features / np.linalg.norm(features, axis=1, keepdims=True))

    def tokenize(self, texts: Sequence[str]) -> Array:
        """(N, context length) token ids, padded with 0."""
        tokens = np.zeros((len(texts), self._length), np.int64)
        for row, text in zip(tokens, texts, strict=True):
            cleaned = text.translate(_NO_PUNCTUATION) if self._canonical else text
            ids = self._ids_of(" ".join(cleaned.lower().split()))
            row[: len(ids)] = ids
        return tokens

    def _embed(self, tokens: Array) -> Array:
        # CLIP reads its result at the end-of-text token and never looks past it; SigLIP reads at the last position.
        length = int(tokens.argmax()) + 1 if self._tower.causal else self._length
        state = (
            self._weights["token_embedding.weight"][tokens[:length]] + self._weights["positional_embedding"][:length]
        )
        last = self._run(state[None])[0][0, -1]
        if "text_projection" in self._weights:
            return np.asarray(last @ self._weights["text_projection"])
        return np.asarray(self._tower.linear(last, "text_projection."))


def _text_layers(tower: Any, state: Any) -> list[Any]:
    for block in tower.blocks:
        state = tower.block(state, block)
    return [tower.norm(state, "ln_final.")]
