"""A Transformer's layers as an ONNX graph whose large products are in int8. It needs no calibration images.

A few channels of a transformer's activations are far larger than the rest, and rounding on their scale ruins the
others. So each product x·Wᵀ is computed as (x·H)·(W·H)ᵀ, where H is an orthogonal, block-diagonal Hadamard matrix that
spreads those channels over their block. Each row of W is rounded on its own scale, and so is each token inside an MLP,
where a few tokens dwarf the rest.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import scipy.linalg
from onnx import helper, numpy_helper

from freeocc_ros.core.arrays import Array
from freeocc_ros.semantics.transformer import GELU, QUICK_GELU, TANH_GELU, Transformer

_BLOCK = 32
_LARGEST_CODE = 127
_ACTIVATIONS = {GELU: "Gelu", TANH_GELU: "FastGelu", QUICK_GELU: "QuickGelu"}
_RUNTIME_OPERATORS = {"DynamicQuantizeMatMul", "MatMulIntegerToFloat", "MultiHeadAttention", *_ACTIVATIONS.values()}


@dataclass(frozen=True)
class _Value:
    graph: "_Graph"
    name: str

    def __add__(self, other: "_Value") -> "_Value":
        return self.graph.node("Add", self, other)


def trace(tower: Transformer, layers: Callable[[Any, Any], list[Any]]) -> bytes:
    """The model that does to a (1, length, width) `state` what `layers(tower, state)` does."""
    graph = _Graph(tower)
    outputs = layers(graph, _Value(graph, "state"))
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, "length", None]) for name in names]
        for names in (["state"], [value.name for value in outputs])
    ]
    body = helper.make_graph(graph.nodes, "tower", ends[0], ends[1], graph.constants)
    versions = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return bytes(helper.make_model(body, opset_imports=versions, ir_version=8).SerializeToString())


class _Graph:
    """Has the layers of a Transformer, but notes them down."""

    def __init__(self, tower: Transformer) -> None:
        self._tower, self.blocks = tower, tower.blocks
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> _Value:
        return self._outputs(1, operator, *inputs, **attributes)[0]

    def block(self, state: _Value, name: str) -> _Value:
        projected = self.linear(self.norm(state, name + "ln_1."), name + "attn.in_proj_")
        parts = self._outputs(3, "Split", projected, axis=2)
        attended = self.node(
            "MultiHeadAttention", *parts, num_heads=self._tower.heads, unidirectional=self._tower.causal
        )
        state += self.linear(attended, name + "attn.out_proj.")
        return state + self.mlp(self.norm(state, name + "ln_2."), name + "mlp.")

    def mlp(self, values: _Value, name: str) -> _Value:
        hidden = self.node(_ACTIVATIONS[self._tower.activation], self.linear(values, name + "c_fc."))
        return self.linear(hidden, name + "c_proj.", by_token=True)

    def norm(self, values: _Value, name: str) -> _Value:
        weight, bias = (self._tower.weights[name + kind] for kind in ("weight", "bias"))
        return self.node("LayerNormalization", values, weight, bias, epsilon=self._tower.epsilon)

    def linear(self, values: _Value, name: str, by_token: bool = False) -> _Value:
        weight, bias = (self._tower.weights[name + kind] for kind in ("weight", "bias"))
        width = weight.shape[1]
        block = math.gcd(width, _BLOCK)
        rotation = (scipy.linalg.hadamard(block) / math.sqrt(block)).astype(np.float32)
        weight = (weight.reshape(-1, block) @ rotation).reshape(weight.shape)
        # AVX2 adds neighbouring products in 16 bits, which 255·(w₀ + w₁) must not overflow.
        reach = np.maximum(np.abs(weight).max(axis=1), np.abs(weight[:, ::2] + weight[:, 1::2]).max(axis=1))
        steps = np.maximum(reach, 1e-12) / _LARGEST_CODE
        weight_codes = np.rint(weight / steps[:, None]).astype(np.int8).T

        values = self.node("MatMul", self.node("Reshape", values, np.array([-1, block])), rotation)
        values = self.node("Reshape", values, np.array([1, -1, width]))
        if not by_token:
            return self.node("DynamicQuantizeMatMul", values, weight_codes, steps, np.int8(0), bias)
        peaks = self.node("ReduceMax", self.node("Abs", values), axes=[2])
        step, zero = np.float32(1 / _LARGEST_CODE), np.uint8(128)
        codes = self.node("QuantizeLinear", self.node("Div", values, peaks), step, zero)
        products = self.node("MatMulIntegerToFloat", codes, weight_codes, step, steps, zero)
        return self.node("Add", self.node("Mul", products, peaks), bias)

    def _outputs(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[_Value]:
        names = [value.name if isinstance(value, _Value) else self._constant(value) for value in inputs]
        outputs = [f"{operator}_{len(self.nodes)}_{index}" for index in range(count)]
        domain = "com.microsoft" if operator in _RUNTIME_OPERATORS else ""
        self.nodes.append(helper.make_node(operator, names, outputs, domain=domain, **attributes))
        return [_Value(self, name) for name in outputs]

    def _constant(self, values: Array) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(values), f"constant_{len(self.constants)}"))
        return str(self.constants[-1].name)
