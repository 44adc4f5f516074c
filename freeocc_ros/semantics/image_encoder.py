"""Embeddings of an image and of each of its tokens, in the space of the model's texts. Nothing is trained."""

import ctypes
import functools
import math
import re
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from PIL import Image

from freeocc_ros.core.arrays import Array
from freeocc_ros.semantics import model_files
from freeocc_ros.semantics.int8_runtime import in_int8
from freeocc_ros.semantics.transformer import GELU, QUICK_GELU, TANH_GELU, Transformer, map_weights

_NEIGHBOURHOOD_TOKENS = 5.0  # NACLIP's standard deviation
_TIMM_NAMES = {
    "trunk.": "",
    "blocks.": "transformer.resblocks.",
    "patch_embed.proj.": "conv1.",
    "norm1.": "ln_1.",
    "norm2.": "ln_2.",
    "attn.qkv.": "attn.in_proj_",
    "attn.proj.": "attn.out_proj.",
    "fc1.": "c_fc.",
    "fc2.": "c_proj.",
}


class ImageEncoder:
    """The image tower of an open_clip model. The text tower is never loaded."""

    def __init__(self, model: str, device: str, exact: bool = False) -> None:
        """`exact` runs it in float32 on a CPU too."""
        self.device = _chosen_device(device)
        folder = model_files.download(model)
        config, preparation = model_files.read_config(folder)
        path = folder / model_files.WEIGHTS
        try:
            kind = _SigLip if "timm_model_name" in config["vision_cfg"] else _Clip
            self._dense = kind(config, map_weights(path, visual=True))
            self._token_side: int = self._dense.tower.weights["conv1.weight"].shape[-1]
            self._mean, self._deviation = (255 * np.array(preparation[key], np.float32) for key in ("mean", "std"))
        except (ValueError, LookupError, AttributeError, TypeError) as error:
            raise model_files.damaged(folder, error) from error
        if self.device == "cuda":
            self.move_to_torch("cuda")
        elif exact:
            self._run: Any = functools.partial(kind.layers, self._dense.tower)
        else:
            self._run = in_int8(path, lambda: kind(config, map_weights(path, visual=True)).tower, kind.layers)

    def move_to_torch(self, device: str) -> None:
        import torch

        tower = self._dense.tower
        weights = {name: torch.tensor(values, device=device) for name, values in tower.weights.items()}
        self._dense.tower = replace(tower, weights=weights, library=torch)
        self._run = functools.partial(self._dense.layers, self._dense.tower)

    def encode(self, colour: Array, resolution: int) -> tuple[Array, Array]:
        """(H, W, 3) RGB to unit vectors: (rows, columns, D) float16 for its tokens, and (D,) for all of it.

        It is squashed to a square, as in training.
        """
        count, tower = round(resolution / self._token_side), self._dense.tower
        side = count * self._token_side
        filtering = cv2.INTER_AREA if side < min(colour.shape[:2]) else cv2.INTER_CUBIC
        pixels = (cv2.resize(colour, (side, side), interpolation=filtering) - self._mean) / self._deviation
        patches = pixels.reshape(count, self._token_side, count, self._token_side, 3).transpose(0, 2, 4, 1, 3)
        kernels = tower.weights["conv1.weight"]
        tokens = _beside(kernels, patches.reshape(count * count, -1)) @ kernels.reshape(len(kernels), -1).T
        results = (one if tower.library is np else one.cpu().numpy() for one in self._dense(self._run, tokens, count))
        features, whole = (one / np.linalg.norm(one, axis=-1, keepdims=True) for one in results)
        return features.reshape(count, count, -1).astype(np.float16), whole.ravel()


class _SigLip:
    """Each final token goes through the attention-pooling head alone, as if it were the whole image."""

    def __init__(self, config: dict[str, Any], weights: dict[str, Array]) -> None:
        for timm_name, name in _TIMM_NAMES.items():
            weights = {key.replace(timm_name, name): values for key, values in weights.items()}
        self._positions = weights.pop("pos_embed")[0]
        width = self._positions.shape[1]
        weights |= {f"attn_pool.values.{kind}": weights[f"attn_pool.kv.{kind}"][width:] for kind in ("weight", "bias")}
        heads, activation = siglip_shape(config["vision_cfg"]["timm_model_name"], width)
        # The head's query is a constant, so each token's logits are a linear map of it. The keys' bias cancels.
        query = weights["attn_pool.q.weight"] @ weights["attn_pool.latent"].ravel() + weights["attn_pool.q.bias"]
        probes = np.einsum(
            "hc,hcw->wh", query.reshape(heads, -1), weights["attn_pool.kv.weight"][:width].reshape(heads, -1, width)
        )
        self.tower = Transformer(weights | {"probes": probes * (heads / width) ** 0.5}, heads, 1e-6, activation)

    @staticmethod
    def layers(tower: Any, state: Any) -> list[Any]:
        for block in tower.blocks:
            state = tower.block(state, block)
        state = tower.norm(state, "norm.")
        values = tower.linear(state, "attn_pool.values.")
        return [state, values, _SigLip.head(tower, values)]

    @staticmethod
    def head(tower: Any, values: Any) -> Any:
        pooled = tower.linear(values, "attn_pool.proj.")
        return pooled + tower.mlp(tower.norm(pooled, "attn_pool.norm."), "attn_pool.mlp.")

    def __call__(self, run: Any, tokens: Any, count: int) -> tuple[Any, Any]:
        tower = self.tower
        state = (tokens + tower.weights["conv1.bias"] + _beside(tokens, _resampled(self._positions, count)))[None]
        state, values, dense = run(state)
        logits = state[0] @ tower.weights["probes"]
        attention = tower.library.exp(logits - tower.library.amax(logits, axis=0))[..., None]
        pooled = (attention * values.reshape(len(tokens), tower.heads, -1)).sum(axis=0) / attention.sum(axis=0)
        return dense, self.head(tower, pooled.reshape(1, -1))


class _Clip:
    """NACLIP: in the last block, tokens attend to like and nearby ones, with no residual and no MLP."""

    def __init__(self, config: dict[str, Any], weights: dict[str, Array]) -> None:
        self._positions = weights["positional_embedding"]
        self._class_token = weights["class_embedding"] + self._positions[0]
        heads = len(self._class_token) // config["vision_cfg"].get("head_width", 64)
        self.tower = Transformer(weights, heads, 1e-5, QUICK_GELU if config.get("quick_gelu", False) else GELU)

    @staticmethod
    def layers(tower: Any, state: Any) -> list[Any]:
        *blocks, last = tower.blocks
        for block in blocks:
            state = tower.block(state, block)
        return [state, tower.block(state, last)]

    def __call__(self, run: Any, tokens: Any, count: int) -> tuple[Any, Any]:
        tower, last = self.tower, self.tower.blocks[-1]
        state = _beside(tokens, np.vstack([self._class_token, _resampled(self._positions[1:], count)]))
        state[1:] += tokens
        state, final = run(tower.norm(state[None], "ln_pre.") if "ln_pre.weight" in tower.weights else state[None])
        _, keys, values = tower.project(state[:, 1:], last)
        along = np.exp(-0.5 * (np.subtract.outer(np.arange(count), np.arange(count)) / _NEIGHBOURHOOD_TOKENS) ** 2)
        attended = tower.attend(keys, keys, values, _beside(tokens, np.kron(along, along).astype(np.float32)))
        dense = tower.linear(attended, last + "attn.out_proj.")
        return tower.norm(dense, "ln_post.") @ tower.weights["proj"], tower.norm(
            final[:, 0], "ln_post."
        ) @ tower.weights["proj"]


def siglip_shape(name: str, width: int) -> tuple[int, tuple[float, ...]]:
    """The heads and the activation of the tower that timm calls so. Its checkpoint states neither."""
    if not re.fullmatch(r"vit_\w+_siglip_\d+", name):
        raise ValueError(f"{name} is no SigLIP tower")
    approximate = re.search(r"patch32|large_patch16_siglip_512|so400m_patch16|giantopt", name)
    return min(width // 64, 16), TANH_GELU if approximate else GELU


def _resampled(positions: Array, count: int) -> Array:
    """The embeddings of a square grid of tokens, for one of `count` a side: antialiased bicubic, as in timm."""
    side = math.isqrt(len(positions))
    mix = np.asarray(Image.fromarray(np.eye(side, dtype=np.float32)).resize((side, count), Image.Resampling.BICUBIC))
    return positions if count == side else np.asarray(np.kron(mix, mix) @ positions)


def _beside(tensor: Any, values: Array) -> Any:
    """In the same library and on the same device."""
    return values if isinstance(tensor, np.ndarray) else tensor.new_tensor(values)


def _chosen_device(setting: str) -> str:
    """torch is asked only if it might say `cuda`, since loading it takes 480 MB."""
    if setting == "cpu" or (setting == "auto" and not _has_cuda_driver()):
        return "cpu"
    from freeocc_ros.core.devices import torch_device

    return torch_device(setting)


def _has_cuda_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True
