"""The map's features. A patch is a small piece of one surface, whose Gaussians share one embedding."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled

_LARGEST_CODE = 127


@dataclass(frozen=True)
class Crop:
    """An encoded view, or a close-up from one. With no patches, it clears the crop of its id."""

    id: int
    patches: Array = field(default_factory=lambda: np.zeros(0, np.int32))  # (P,) the ids of those that it shows
    boxes: Array = field(default_factory=lambda: np.zeros((0, 4), np.uint8))  # left, top, right, bottom of each, of 255
    code: Array = field(default_factory=lambda: np.zeros(0, np.int8))  # (D,); times `scale`, the embedding of all of it
    scale: float = 0.0
    picture: Array = field(default_factory=lambda: np.zeros(0, np.uint8))  # the bytes of a JPEG


@dataclass(frozen=True)
class PatchUpdate:
    """From the gaussian stage to the query stage, and into the map file. Each row replaces the patch that it names."""

    encoder: str = ""  # empty until a view has been lifted
    complete: bool = True  # if set, whatever it does not name is gone
    ids: Array = field(default_factory=lambda: np.zeros(0, np.int32))  # (P,)
    codes: Array = field(default_factory=lambda: np.zeros((0, 0), np.int8))  # (P, D); times `scales`, the embeddings
    scales: Array = field(default_factory=lambda: np.zeros(0, np.float32))  # (P,)
    weights: Array = field(default_factory=lambda: np.zeros(0, np.float32))  # (P,) how well seen; 0 clears a patch
    names: list[str] = field(default_factory=list)  # what the namer has called things; only ever data
    crops: list[Crop] = field(default_factory=list)


def quantise(features: Array) -> tuple[Array, Array]:
    """(P, D) embeddings as int8 codes and a float32 scale for each."""
    scales = np.maximum(np.abs(features).max(axis=1, initial=0.0), 1e-12).astype(np.float32) / _LARGEST_CODE
    return np.rint(features / scales[:, None]).astype(np.int8), scales


def dequantise(codes: Array, scales: Array) -> Array:
    return np.asarray(codes * scales[:, None], np.float32)


@compiled
def products(codes: Array, scales: Array, rows: Array, embedding: Array) -> Array:
    """Of some quantised rows with one (D,) float32 embedding."""
    results = np.empty(len(rows), np.float32)
    for i in range(len(rows)):
        code, total = codes[rows[i]], np.float32(0)
        for axis in range(len(code)):
            total += np.float32(code[axis]) * embedding[axis]
        results[i] = total * scales[rows[i]]
    return results


def perceptual(colours: Array) -> Array:
    """(N, 3) RGB in 0..255 as CIELAB with half its lightness: shading matters less than hue."""
    if not len(colours):
        return np.zeros((0, 3), np.float32)
    lab = cv2.cvtColor(colours[None].astype(np.float32) / 255, cv2.COLOR_RGB2Lab)[0]
    return np.asarray(lab * np.array([0.5, 1.0, 1.0], np.float32))
