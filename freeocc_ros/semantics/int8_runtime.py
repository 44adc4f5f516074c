"""Runs a tower's layers in int8 by ONNX Runtime, which picks AMX, VNNI, AVX2 or NEON kernels for the CPU at hand."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.cache import cache_path, keep
from freeocc_ros.semantics.transformer import Transformer

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or importing it would report to its makers

import onnxruntime

Layers = Callable[[Any, Any], list[Any]]
"""From a Transformer and a (1, length, width) state to some results."""

_GRAPH_VERSION = 2  # raise it when int8_graph.py or any Layers change


def in_int8(weights: Path, load: Callable[[], Transformer], layers: Layers) -> Callable[[Array], list[Array]]:
    """The graph is kept on disk. `load` maps the weights anew, so that they leave memory once they are rounded."""
    path = cache_path(weights, f"{layers.__qualname__} {_GRAPH_VERSION}", ".onnx")
    try:
        session = _session(str(path))
    except Exception:  # missing or damaged; the runtime's errors share no base class
        from freeocc_ros.semantics.int8_graph import trace

        model = trace(load(), layers)
        session = _session(str(path) if keep(path, model) else model)  # a session would hold on to the bytes
    return lambda state: list(session.run(None, {"state": state}))


def _session(model: str | bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ.get("OPENBLAS_NUM_THREADS") or len(os.sched_getaffinity(0)))
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
