"""An embedding for every token of an image, in the space of the model's texts. Nothing is trained."""

import ctypes
import math
import re
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from PIL import Image

from freeocc_ros.core.arrays import Array
from freeocc_ros.semantics import model_files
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

    def __init__(self, model: str, device: str) -> None:
        self.device = _chosen_device(device)
        folder = model_files.download(model)
        config, preparation = model_files.read_config(folder)
        try:
            weights = map_weights(folder / model_files.WEIGHTS, visual=True)
            self._dense = (_SigLip if "timm_model_name" in config["vision_cfg"] else _Clip)(config, weights)
            self._token_side: int = self._dense.tower.weights["conv1.weight"].shape[-1]
            self._mean, self._deviation = (255 * np.array(preparation[key], np.float32) for key in ("mean", "std"))
        except (ValueError, LookupError, AttributeError, TypeError) as error:
            raise model_files.damaged(folder, error) from error
        if self.device == "cuda":
            self.move_to_torch("cuda")

    def move_to_torch(self, device: str) -> None:
        import torch

        tower = self._dense.tower
        weights = {name: torch.tensor(values, device=device) for name, values in tower.weights.items()}
        self._dense.tower = replace(tower, weights=weights, library=torch)

    def encode(self, colour: Array, resolution: int) -> Array:
        """(H, W, 3) RGB to (rows, columns, D) float16 unit vectors. It is squashed to a square, as in training."""
        count, tower = round(resolution / self._token_side), self._dense.tower
        side = count * self._token_side
        filtering = cv2.INTER_AREA if side < min(colour.shape[:2]) else cv2.INTER_CUBIC
        pixels = (cv2.resize(colour, (side, side), interpolation=filtering) - self._mean) / self._deviation
        patches = pixels.reshape(count, self._token_side, count, self._token_side, 3).transpose(0, 2, 4, 1, 3)
        kernels = tower.weights["conv1.weight"]
        tokens = _beside(kernels, patches.reshape(count * count, -1)) @ kernels.reshape(len(kernels), -1).T
        dense = self._dense(tokens, count)
        features = dense if tower.library is np else dense.cpu().numpy()
        features /= np.linalg.norm(features, axis=-1, keepdims=True)
        return np.asarray(features.reshape(count, count, -1), np.float16)


class _SigLip:
    """Each final token goes through the attention-pooling head alone, as if it were the whole image."""

    def __init__(self, config: dict[str, Any], weights: dict[str, Array]) -> None:
        for timm_name, name in _TIMM_NAMES.items():
            weights = {key.replace(timm_name, name): values for key, values in weights.items()}
        self._positions = weights.pop("pos_embed")[0]
        width = self._positions.shape[1]
        weights |= {f"attn_pool.values.{kind}": weights[f"attn_pool.kv.{kind}"][width:] for kind in ("weight", "bias")}
        heads, activation = siglip_shape(config["vision_cfg"]["timm_model_name"], width)
        self.tower = Transformer(weights, heads, 1e-6, activation)

    def __call__(self, tokens: Any, count: int) -> Any:
        tower = self.tower
        state = (tokens + tower.weights["conv1.bias"] + _beside(tokens, _resampled(self._positions, count)))[None]
        for block in tower.blocks:
            state = tower.block(state, block)
        pooled = tower.linear(tower.linear(tower.norm(state, "norm."), "attn_pool.values."), "attn_pool.proj.")
        return pooled + tower.mlp(tower.norm(pooled, "attn_pool.norm."), "attn_pool.mlp.")


class _Clip:
    """NACLIP: in the last block, tokens attend to like and nearby ones, with no residual and no MLP."""

    def __init__(self, config: dict[str, Any], weights: dict[str, Array]) -> None:
        self._positions = weights["positional_embedding"]
        self._class_token = weights["class_embedding"] + self._positions[0]
        heads = len(self._class_token) // config["vision_cfg"].get("head_width", 64)
        self.tower = Transformer(weights, heads, 1e-5, QUICK_GELU if config.get("quick_gelu", False) else GELU)

    def __call__(self, tokens: Any, count: int) -> Any:
        tower = self.tower
        state = _beside(tokens, np.vstack([self._class_token, _resampled(self._positions[1:], count)]))
        state[1:] += tokens
        state = tower.norm(state[None], "ln_pre.") if "ln_pre.weight" in tower.weights else state[None]
        *blocks, last = tower.blocks
        for block in blocks:
            state = tower.block(state, block)
        _, keys, values = tower.project(state[:, 1:], last)
        along = np.exp(-0.5 * (np.subtract.outer(np.arange(count), np.arange(count)) / _NEIGHBOURHOOD_TOKENS) ** 2)
        attended = tower.attend(keys, keys, values, _beside(tokens, np.kron(along, along).astype(np.float32)))
        return tower.norm(tower.linear(attended, last + "attn.out_proj."), "ln_post.") @ tower.weights["proj"]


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
    return np.asarray(np.kron(mix, mix) @ positions)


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
