"""The text tower of an open_clip model, run by NumPy straight from the memory-mapped checkpoint.

Importing torch and open_clip takes longer than all the rest of a query from a cold start, and the tower is one plain
transformer. Its token table, two thirds of SigLIP2's text weights, stays on disk. Tests hold it to open_clip's output.
"""

import string
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.tensor_buffers import tensor_views
from freeocc_ros.semantics import model_files

_BATCH = 8
_NO_PUNCTUATION = str.maketrans("_", " ", string.punctuation.replace("_", ""))


class TextEncoder:
    def __init__(self, model: str) -> None:
        folder = model_files.download(model)
        config, _ = model_files.read_config(folder)
        try:
            tower = config["text_cfg"]
            self._weights = _map_weights(folder / model_files.WEIGHTS)
            self._length = len(self._weights["positional_embedding"])
            self._tokenizer = Tokenizer.from_file(str(folder / model_files.TOKENIZER))
        except Exception as error:  # tokenizers raises nothing more specific
            raise model_files.damaged(folder, error) from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(self._length)
        self._layers, self._heads = tower.get("layers", 12), tower.get("heads", 8)
        self._causal = not tower.get("no_causal_mask", False)
        self._canonical = tower.get("tokenizer_kwargs", {}).get("clean") == "canonicalize"
        self._epsilon = tower.get("norm_kwargs", {}).get("eps", 1e-5)
        self._quick_gelu = config.get("quick_gelu", False)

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
        mask = np.triu(np.full((length, length), -np.inf if self._causal else 0.0, np.float32), 1)
        for layer in range(self._layers):
            block = f"transformer.resblocks.{layer}."
            attended = self._attend(self._linear(self._norm(state, block + "ln_1."), block + "attn.in_proj_"), mask)
            if layer == self._layers - 1:
                state, attended = (values[np.arange(len(texts)), last] for values in (state, attended))
            state += self._linear(attended, block + "attn.out_proj.")
            hidden = self._gelu(self._linear(self._norm(state, block + "ln_2."), block + "mlp.c_fc."))
            state += self._linear(hidden, block + "mlp.c_proj.")
        state = self._norm(state, "ln_final.")
        if "text_projection" in self._weights:
            return np.asarray(state @ self._weights["text_projection"])
        return self._linear(state, "text_projection.")

    def _attend(self, projected: Array, mask: Array) -> Array:
        count, length, _ = projected.shape
        queries, keys, values = projected.reshape(count, length, 3, self._heads, -1).transpose(2, 0, 3, 1, 4)
        logits = queries @ keys.swapaxes(2, 3) * keys.shape[3] ** -0.5 + mask
        attention = np.exp(logits - logits.max(axis=3, keepdims=True))
        attended = attention @ values / attention.sum(axis=3, keepdims=True)
        return np.asarray(attended.swapaxes(1, 2).reshape(count, length, -1))

    def _linear(self, values: Array, name: str) -> Array:
        result = values.reshape(-1, values.shape[-1]) @ self._weights[name + "weight"].T
        result += self._weights[name + "bias"]
        return np.asarray(result.reshape(*values.shape[:-1], -1))

    def _norm(self, values: Array, name: str) -> Array:
        centred = values - values.mean(axis=-1, keepdims=True)
        centred /= np.sqrt(np.square(centred).mean(axis=-1, keepdims=True) + self._epsilon)
        return np.asarray(centred * self._weights[name + "weight"] + self._weights[name + "bias"])

    def _gelu(self, x: Array) -> Array:
        inner = 0.851 * x if self._quick_gelu else x * (0.79788456 + 0.03567741 * x * x)
        return np.asarray(0.5 * x * (1 + np.tanh(inner)))


def _map_weights(path: Path) -> dict[str, Array]:
    tensors = tensor_views(np.asarray(np.memmap(path, np.uint8, "r")))
    return {
        name.removeprefix("text."): tensor.astype(np.float32, copy=False)
        for name, tensor in tensors.items()
        if not name.startswith(("visual.", "logit_"))
    }
