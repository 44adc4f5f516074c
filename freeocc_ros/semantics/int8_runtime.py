"""Runs a tower's layers in int8 by ONNX Runtime, which picks AMX, VNNI, AVX2 or NEON kernels for the CPU at hand."""

import hashlib
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.paging import cache_folder
from freeocc_ros.semantics.transformer import Transformer

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or importing it would report to its makers

import onnxruntime

logger = logging.getLogger(__name__)

Layers = Callable[[Any, Any], list[Any]]
"""From a Transformer and a (1, length, width) state to some results."""

_GRAPH_VERSION = 2  # raise it when int8_graph.py or any Layers change


def in_int8(weights: Path, load: Callable[[], Transformer], layers: Layers) -> Callable[[Array], list[Array]]:
    """The graph is kept on disk. `load` maps the weights anew, so that they leave memory once they are rounded."""
    status = weights.stat()
    key = f"{weights.resolve()} {status.st_size} {status.st_mtime_ns} {layers.__qualname__} {_GRAPH_VERSION}"
    path = cache_folder() / f"tower-{hashlib.sha256(os.fsencode(key)).hexdigest()[:16]}.onnx"
    try:
        session = _session(str(path))
    except Exception:  # missing or damaged; the runtime's errors share no base class
        from freeocc_ros.semantics.int8_graph import trace

        session = _session(_kept(trace(load(), layers), path))
    return lambda state: list(session.run(None, {"state": state}))


def _kept(model: bytes, path: Path) -> str | bytes:
    """A session holds on to bytes, and so gets a path if there can be one."""
    partial = path.with_suffix(f".{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(model)
        return str(partial.replace(path))
    except OSError as error:
        logger.warning("The model's int8 weights can't be kept: %s", error)
        if partial.exists():
            partial.unlink()
        return model


def _session(model: str | bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ.get("OPENBLAS_NUM_THREADS") or len(os.sched_getaffinity(0)))
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
