"""The dense features by open_clip's and timm's own modules."""

import open_clip
import safetensors.torch
import torch
from timm.layers.pos_embed import resample_abs_pos_embed
from torch.nn import functional

from freeocc_ros.semantics import model_files


def open_clip_model(name):
    folder = model_files.download(name)
    config, _ = model_files.read_config(folder)
    kind = open_clip.CustomTextCLIP if config.pop("custom_text", False) else open_clip.CLIP
    with torch.device("meta"):
        model = kind(**config).eval()
    model.load_state_dict(safetensors.torch.load_file(folder / model_files.WEIGHTS), assign=True)
    return model


@torch.inference_mode()
def image_embeddings(name, colour):
    """Of the tokens and of the whole of a square image, whose side is a multiple of 16."""
    _, preparation = model_files.read_config(model_files.download(name))
    scaled = (torch.from_numpy(colour) / 255 - torch.tensor(preparation["mean"])) / torch.tensor(preparation["std"])
    tower, pixels, count = open_clip_model(name).visual, scaled.permute(2, 0, 1)[None], len(colour) // 16
    features, whole = siglip(tower.trunk, pixels, count) if hasattr(tower, "trunk") else naclip(tower, pixels, count)
    return functional.normalize(features, dim=-1).reshape(count, count, -1).numpy(), functional.normalize(
        whole
    ).numpy()[0]


def siglip(trunk, pixels, count):
    tokens = trunk.patch_embed.proj(pixels).flatten(2).transpose(1, 2)
    tokens = tokens + resample_abs_pos_embed(trunk.pos_embed, [count, count], num_prefix_tokens=0)
    tokens = trunk.norm(trunk.blocks(tokens))
    return trunk.attn_pool(tokens.transpose(0, 1)), trunk.attn_pool(tokens)  # each token as an image of its own


def naclip(tower, pixels, count):
    *blocks, last = tower.transformer.resblocks
    tokens = torch.cat([tower.class_embedding[None, None], tower.conv1(pixels).flatten(2).transpose(1, 2)], dim=1)
    tokens = tower.ln_pre(tokens + resample_abs_pos_embed(tower.positional_embedding[None], [count, count]))
    for block in blocks:
        tokens = block(tokens)
    projected = functional.linear(last.ln_1(tokens[0, 1:]), last.attn.in_proj_weight, last.attn.in_proj_bias)
    _, keys, values = projected.reshape(count * count, 3, last.attn.num_heads, -1).permute(1, 2, 0, 3)
    places = torch.cartesian_prod(torch.arange(count), torch.arange(count)).float()
    nearness = torch.exp(-0.5 * (torch.cdist(places, places) / 5) ** 2)
    attended = functional.scaled_dot_product_attention(keys, keys, values, nearness)
    dense = last.attn.out_proj(attended.transpose(0, 1).flatten(1))
    return tower.ln_post(dense) @ tower.proj, tower.ln_post(last(tokens)[:, 0]) @ tower.proj
