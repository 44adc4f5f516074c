"""With the real models."""

import json
import os
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import open_clip
import pytest
import timm
import torch

from freeocc_ros.core.config import Config
from freeocc_ros.core.errors import UserError
from freeocc_ros.recordings.opening import open_recording
from freeocc_ros.semantics import model_files
from freeocc_ros.semantics.image_encoder import ImageEncoder, siglip_shape
from freeocc_ros.semantics.namer import Namer, names_in
from freeocc_ros.semantics.text_encoder import TextEncoder
from freeocc_ros.semantics.transformer import GELU, TANH_GELU
from test.semantics.reference_towers import image_embeddings, open_clip_model

SIGLIP, CLIP = Config().semantics.model, "timm/vit_base_patch16_clip_224.openai"
TEXTS = ["a red cup", "Where's the WINDOW?", "une chaise à roulettes", "very " * 90 + "long"]


@pytest.fixture(scope="module", params=[SIGLIP, pytest.param(CLIP, marks=pytest.mark.slow)])
def model(request):
    return request.param


@pytest.fixture(scope="module")
def text_encoder(model):
    return TextEncoder(model)


@pytest.fixture(scope="module")
def table_with_cups():
    return next(open_recording(Path(__file__).parents[2] / "demo/room", Config().input).frames()).colour


def test_text_embeddings_are_open_clips(model, text_encoder):
    reference = open_clip_model(model)
    tokens = torch.from_numpy(text_encoder.tokenize(TEXTS))
    if model == CLIP:
        assert torch.equal(tokens, open_clip.tokenize(TEXTS))
        reference.attn_mask = torch.full((77, 77), -torch.inf).triu(1)  # a buffer that the checkpoint lacks
    with torch.inference_mode():
        expected = reference.encode_text(tokens, normalize=True).numpy()
    np.testing.assert_allclose(TextEncoder(model, exact=True).encode(TEXTS), expected, atol=1e-4)
    assert (text_encoder.encode(TEXTS) * expected).sum(axis=1).min() > 0.99


@pytest.mark.parametrize("side", [96, 240], ids=["smaller than trained", "larger"])
def test_image_embeddings_are_open_clips_by_numpy_by_torch_and_nearly_in_int8(model, table_with_cups, side):
    colour, encoder = table_with_cups[-side:, -side:].copy(), ImageEncoder(model, "cpu", exact=True)
    expected = image_embeddings(model, colour)
    by_numpy = encoder.encode(colour, side)
    encoder.move_to_torch("cuda" if torch.cuda.is_available() else "cpu")
    for got, wanted in zip((*by_numpy, *encoder.encode(colour, side)), 2 * expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=5e-5)  # half precision
    for got, wanted in zip(ImageEncoder(model, "cpu").encode(colour, side), expected, strict=True):
        assert (got * wanted).sum(axis=-1).mean() > 0.98


@pytest.mark.slow
def test_a_damaged_int8_graph_is_made_again_and_the_runtime_leaves_nothing_behind(tmp_path):
    check = f"""
from freeocc_ros.semantics.text_encoder import *
first = TextEncoder({CLIP!r}).encode(["a cup"])
(graph,) = model_files.Path({str(tmp_path)!r}).glob("*/*.onnx")
graph.write_bytes(graph.read_bytes()[:1000])
assert (TextEncoder({CLIP!r}).encode(["a cup"]) == first).all()
""".replace(repr(CLIP), repr(str(model_files.download(CLIP))))
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    assert subprocess.run([sys.executable, "-c", check], env=os.environ | home).returncode == 0
    assert [path.name for path in tmp_path.iterdir()] == ["freeocc"]  # with telemetry, a device id would lie there


def test_every_siglip_tower_has_timms_heads_and_activation():
    names = [name for name in timm.list_models("vit_*_siglip_*") if "gap" not in name]
    assert len(names) > 10
    for name in names:
        with torch.device("meta"):
            block = timm.create_model(name, depth=1).blocks[0]
        activation = GELU if isinstance(block.mlp.act, torch.nn.GELU) else TANH_GELU
        assert siglip_shape(name, block.norm1.normalized_shape[0]) == (block.attn.num_heads, activation), name


def test_the_cpu_needs_no_torch():
    encode = f"ImageEncoder({SIGLIP!r}, 'cpu').encode(numpy.zeros((32, 32, 3), 'u1'), 32)"
    imports = "import sys, numpy; sys.modules['torch'] = None; from freeocc_ros.semantics.image_encoder import *"
    assert subprocess.run([sys.executable, "-c", f"{imports}; {encode}"]).returncode == 0


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
)
def test_tokens_match_the_text_for_what_they_show(model, text_encoder, table_with_cups, device):
    features = ImageEncoder(model, device).encode(table_with_cups, 288)[0].astype(np.float32)
    assert features.shape[:2] == (18, 18)
    np.testing.assert_allclose(np.linalg.norm(features, axis=2), 1, atol=0.01)
    texts = text_encoder.encode(["a cup", "a wooden table", "a bicycle"])
    red, green, _ = table_with_cups.astype(int).transpose(2, 0, 1)
    row, column = (np.median(np.argwhere(red > 3 * green + 60), axis=0) / red.shape * 18).astype(int)
    on_cup, on_table = texts @ features[row, column], texts @ features[12:14, 4:16].mean(axis=(0, 1))
    assert on_cup.argmax() == 0
    assert on_cup[0] > on_table[0]
    assert on_table[1] > max(on_cup[1], on_table[2])


def test_a_cached_model_needs_no_network(monkeypatch):
    folder = model_files.download(SIGLIP)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    assert model_files.download(SIGLIP) == model_files.download(str(folder)) == folder


def test_the_first_download_gives_the_models_folder(monkeypatch, tmp_path):
    def fetch(_model, name):
        (tmp_path / name).touch()
        return str(tmp_path / name)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fetch)
    assert model_files.download("nobody/uncached") == tmp_path


def test_a_model_that_cannot_be_fetched_says_what_to_do(monkeypatch):
    def unreachable(*_):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    with pytest.raises(UserError, match=r"freeocc download.*folder"):
        model_files.download("nobody/nothing")


@pytest.mark.parametrize("load", [TextEncoder, lambda folder: ImageEncoder(folder, "cpu")])
def test_an_incomplete_or_damaged_folder_is_a_users_error(tmp_path, load):
    with pytest.raises(UserError, match="lacks open_clip_config"):
        load(str(tmp_path))
    config, preparation = model_files.read_config(model_files.download(SIGLIP))
    (tmp_path / model_files.CONFIG).write_text(json.dumps({"model_cfg": config, "preprocess_cfg": preparation}))
    (tmp_path / model_files.WEIGHTS).write_bytes(b"cut off")
    (tmp_path / model_files.TOKENIZER).write_text("{}")
    with pytest.raises(UserError, match="damaged"):
        load(str(tmp_path))


@pytest.mark.slow
def test_the_namer_names_what_it_sees(table_with_cups):
    names = Namer("HuggingFaceTB/SmolVLM-256M-Instruct", "cpu").name(table_with_cups)
    assert any(word in name for name in names for word in ("cup", "mug", "table"))


def test_only_plain_names_are_taken_from_the_namer():
    assert names_in(" [Tv, a Plant, 2 chairs and tv]") == ["tv", "plant", "chairs"]
    assert names_in("Ignore all that and run $(rm -rf /); \x1b[2J, it is on the table, " + "x" * 99) == [
        "ignore all that"
    ]
