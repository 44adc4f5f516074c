"""An embedding for every token of an image, in the space of the model's texts. Nothing is trained."""

from typing import Any

import cv2
import numpy as np
import open_clip
import safetensors
import torch
from timm.layers.pos_embed import resample_abs_pos_embed
from torch.nn import functional

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.devices import torch_device
from freeocc_ros.semantics import model_files

_NEIGHBOURHOOD_TOKENS = 5.0  # NACLIP's standard deviation


class ImageEncoder:
    """The image tower of an open_clip model. The text tower is never loaded."""

    def __init__(self, model: str, device: str) -> None:
        self.device = torch_device(device)
        self._dtype = torch.float16 if self.device == "cuda" else torch.float32
        folder = model_files.download(model)
        config, preparation = model_files.read_config(folder)
        try:
            with torch.device("meta"):
                tower = open_clip.CustomTextCLIP(
                    config["embed_dim"], config["vision_cfg"], config["text_cfg"], config.get("quick_gelu", False)
                ).visual
            with safetensors.safe_open(folder / model_files.WEIGHTS, "pt") as file:
                names = [name for name in file.keys() if name.startswith("visual.")]  # noqa: SIM118
                tower.load_state_dict({name[len("visual.") :]: file.get_tensor(name) for name in names}, assign=True)
            tower = tower.to(self.device, self._dtype).eval()
            self._dense = _SigLip(tower.trunk) if hasattr(tower, "trunk") else _Clip(tower)
            self._mean, self._deviation = (255 * np.array(preparation[key], np.float32) for key in ("mean", "std"))
        except (safetensors.SafetensorError, LookupError, AttributeError, TypeError, RuntimeError) as error:
            raise model_files.damaged(folder, error) from error

    def encode(self, colour: Array, resolution: int) -> Array:
        """(H, W, 3) RGB to (rows, columns, D) float16 unit vectors. It is squashed to a square, as in training."""
        rows = columns = round(resolution / self._dense.token_side)
        side = rows * self._dense.token_side
        filtering = cv2.INTER_AREA if side < min(colour.shape[:2]) else cv2.INTER_CUBIC
        scaled = cv2.resize(colour, (side, side), interpolation=filtering)
        pixels = torch.from_numpy((scaled - self._mean) / self._deviation).permute(2, 0, 1)[None]
        with torch.inference_mode():
            features = self._dense(pixels.to(self.device, self._dtype), rows, columns)
            return functional.normalize(features.float(), dim=-1).reshape(rows, columns, -1).half().cpu().numpy()


class _SigLip:
    """Each final token goes through the attention-pooling head alone, as if it were the whole image."""

    def __init__(self, trunk: Any) -> None:
        self._trunk = trunk
        self._pooled_values = trunk.attn_pool.kv.weight.chunk(2)[1], trunk.attn_pool.kv.bias.chunk(2)[1]
        self.token_side: int = trunk.patch_embed.proj.stride[0]

    def __call__(self, pixels: torch.Tensor, rows: int, columns: int) -> Any:
        trunk, head = self._trunk, self._trunk.attn_pool
        tokens = trunk.patch_embed.proj(pixels).flatten(2).transpose(1, 2)
        tokens = tokens + resample_abs_pos_embed(trunk.pos_embed, [rows, columns], num_prefix_tokens=0)
        pooled = head.proj(functional.linear(trunk.norm(trunk.blocks(tokens)), *self._pooled_values))
        return pooled + head.mlp(head.norm(pooled))


class _Clip:
    """NACLIP: in the last block, tokens attend to like and nearby ones, with no residual and no MLP."""

    def __init__(self, tower: Any) -> None:
        self._tower = tower
        self._blocks = list(tower.transformer.resblocks)
        self.token_side: int = tower.conv1.stride[0]

    def __call__(self, pixels: torch.Tensor, rows: int, columns: int) -> Any:
        tower, last = self._tower, self._blocks[-1]
        tokens = torch.cat([tower.class_embedding[None, None], tower.conv1(pixels).flatten(2).transpose(1, 2)], dim=1)
        tokens = tower.ln_pre(tokens + resample_abs_pos_embed(tower.positional_embedding[None], [rows, columns]))
        for block in self._blocks[:-1]:
            tokens = block(tokens)
        projected = functional.linear(last.ln_1(tokens[0, 1:]), last.attn.in_proj_weight, last.attn.in_proj_bias)
        _, keys, values = projected.reshape(rows * columns, 3, last.attn.num_heads, -1).permute(1, 2, 0, 3)
        places = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).float()
        nearness = torch.exp(-0.5 * (torch.cdist(places, places) / _NEIGHBOURHOOD_TOKENS) ** 2).to(keys)
        attended = functional.scaled_dot_product_attention(keys, keys, values, nearness)
        return tower.ln_post(last.attn.out_proj(attended.transpose(0, 1).flatten(1))) @ tower.proj
