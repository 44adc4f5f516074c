"""The text tower of an open_clip model. Its token table, two thirds of SigLIP2's text weights, stays on disk."""

import string
from collections.abc import Sequence

import numpy as np
from tokenizers import Tokenizer

from freeocc_ros.core.arrays import Array
from freeocc_ros.semantics import model_files
from freeocc_ros.semantics.transformer import QUICK_GELU, TANH_GELU, Transformer, map_weights

_BATCH = 8
_NO_PUNCTUATION = str.maketrans("_", " ", string.punctuation.replace("_", ""))


class TextEncoder:
    def __init__(self, model: str) -> None:
        folder = model_files.download(model)
        config, _ = model_files.read_config(folder)
        try:
            tower = config["text_cfg"]
            self._weights = map_weights(folder / model_files.WEIGHTS, visual=False)
            self._length = len(self._weights["positional_embedding"])
            self._tokenizer = Tokenizer.from_file(str(folder / model_files.TOKENIZER))
        except Exception as error:  # tokenizers raises nothing more specific
            raise model_files.damaged(folder, error) from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(self._length)
        self._causal = not tower.get("no_causal_mask", False)
        self._canonical = tower.get("tokenizer_kwargs", {}).get("clean") == "canonicalize"
        epsilon = tower.get("norm_kwargs", {}).get("eps", 1e-5)
        activation = QUICK_GELU if config.get("quick_gelu", False) else TANH_GELU
        self._tower = Transformer(self._weights, tower.get("heads", 8), epsilon, activation)

    def encode(self, texts: Sequence[str]) -> Array:
        """(N, D) float32 unit vectors, for N > 0 texts."""
        features = np.concatenate(
            [self._batch(texts[start : start + _BATCH]) for start in range(0, len(texts), _BATCH)]
        )
        return np.asarray(features / np.linalg.norm(features, axis=1, keepdims=True))

    def tokenize(self, texts: Sequence[str]) -> Array:
        """(N, context length) token ids, padded with 0."""
        tokens = np.zeros((len(texts), self._length), np.int64)
        for row, text in zip(tokens, texts, strict=True):
            cleaned = text.translate(_NO_PUNCTUATION) if self._canonical else text
            ids = self._tokenizer.encode(" ".join(cleaned.lower().split())).ids
            row[: len(ids)] = ids
        return tokens

    def _batch(self, texts: Sequence[str]) -> Array:
        tokens = self.tokenize(texts)
        # CLIP reads its result at the end-of-text token and never looks past it; SigLIP reads at the last position.
        last = tokens.argmax(axis=1) if self._causal else np.full(len(texts), self._length - 1)
        length = int(last.max()) + 1
        state = (
            self._weights["token_embedding.weight"][tokens[:, :length]] + self._weights["positional_embedding"][:length]
        )
        mask = np.triu(np.full((length, length), -np.inf, np.float32), 1) if self._causal else None
        *blocks, final = self._tower.blocks
        for block in blocks:
            state = self._tower.block(state, block, mask)
        state = self._tower.norm(self._tower.block(state, final, mask, (np.arange(len(texts)), last)), "ln_final.")
        if "text_projection" in self._weights:
            return np.asarray(state @ self._weights["text_projection"])
        return np.asarray(self._tower.linear(state, "text_projection."))
