"""The layers that both towers of a model are made of, run straight from the memory-mapped checkpoint.

NumPy or, on a GPU, torch runs these lines in float32, and tests hold them to open_clip's output. On a CPU, most of the
work goes to their int8 twins in int8_graph.py.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.tensor_buffers import tensor_views

# Each activation is x·(1 + tanh(x·P(x²)))/2. These are the coefficients of P, highest first.
QUICK_GELU = (0.851,)
TANH_GELU = (0.03567741, 0.79788456)
GELU = (1.88673379e-9, -1.37022541e-7, 4.02686121e-6, -5.56686543e-5, -3.16315444e-5, 0.0363320341, 0.797885278)
"""A fit that meets x·Φ(x) within 1e-7."""


@dataclass(frozen=True)
class Transformer:
    """The weights are NumPy arrays or torch tensors, under open_clip's names. `library` is the module of their kind."""

    weights: dict[str, Any]
    heads: int
    epsilon: float
    activation: tuple[float, ...]
    causal: bool = False  # whether a token attends only to those up to itself
    library: Any = np

    @property
    def blocks(self) -> list[str]:
        """How the names of each block's weights begin."""
        count = sum(name.endswith(".ln_1.weight") for name in self.weights)
        return [f"transformer.resblocks.{index}." for index in range(count)]

    def block(self, state: Any, name: str) -> Any:
        """(N, length, width) tokens through one block."""
        queries, keys, values = self.project(state, name)
        mask = np.triu(np.full((state.shape[1],) * 2, -np.inf, np.float32), 1) if self.causal else None
        state = state + self.linear(self.attend(queries, keys, values, mask), name + "attn.out_proj.")
        return state + self.mlp(self.norm(state, name + "ln_2."), name + "mlp.")

    def project(self, state: Any, name: str) -> list[Any]:
        """A block's queries, keys and values, each (N, heads, length, width / heads)."""
        projected = self.linear(self.norm(state, name + "ln_1."), name + "attn.in_proj_")
        parts = projected.reshape(*state.shape[:2], 3, self.heads, -1)
        return [parts[:, :, index].swapaxes(1, 2) for index in range(3)]

    def attend(self, queries: Any, keys: Any, values: Any, bias: Any = None) -> Any:
        logits = queries * keys.shape[3] ** -0.5 @ keys.swapaxes(2, 3)
        if bias is not None:
            logits += bias
        logits -= self.library.amax(logits, axis=3, keepdims=True)
        attention = self.library.exp(logits, out=logits)
        attended = (attention @ values / attention.sum(axis=3, keepdims=True)).swapaxes(1, 2)
        return attended.reshape(*attended.shape[:2], -1)

    def mlp(self, values: Any, name: str) -> Any:
        hidden = self.linear(values, name + "c_fc.")
        squares = hidden * hidden
        gate = self.library.full_like(hidden, self.activation[0])
        for coefficient in self.activation[1:]:
            gate *= squares
            gate += coefficient
        gate *= hidden
        self.library.tanh(gate, out=gate)
        gate += 1
        gate *= hidden
        gate *= 0.5
        return self.linear(gate, name + "c_proj.")

    def linear(self, values: Any, name: str) -> Any:
        result = values.reshape(-1, values.shape[-1]) @ self.weights[name + "weight"].T
        result += self.weights[name + "bias"]
        return result.reshape(*values.shape[:-1], -1)

    def norm(self, values: Any, name: str) -> Any:
        centred = values - values.mean(axis=-1, keepdims=True)
        centred /= self.library.sqrt((centred * centred).mean(axis=-1, keepdims=True) + self.epsilon)
        return centred * self.weights[name + "weight"] + self.weights[name + "bias"]


def map_weights(path: Path, visual: bool) -> dict[str, Array]:
    """One tower's weights as float32. Only the pages that are used are ever read."""
    tensors = tensor_views(np.asarray(np.memmap(path, np.uint8, "r")))
    return {
        name.removeprefix("text.").removeprefix("visual."): tensor.astype(np.float32, copy=False)
        for name, tensor in tensors.items()
        if name.startswith("visual.") == visual
    }
