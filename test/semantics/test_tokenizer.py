"""Against the whole tokenizer of the real model."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from freeocc_ros.core.config import Config
from freeocc_ros.semantics import model_files
from freeocc_ros.semantics.tokenizer import load_tokenizer

WORDS = st.sampled_from(["red ", "cup", "s", "  ", "Kaffeemaschine", "à roulettes", "説明書", "<eos>", "<0x41>", "\n"])


@pytest.fixture(scope="module")
def path():
    return model_files.download(Config().semantics.model) / model_files.TOKENIZER


@pytest.fixture(scope="module")
def both(path):
    whole = Tokenizer.from_file(str(path))
    whole.enable_truncation(64)
    return whole, load_tokenizer(path, 64)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(WORDS | st.text(max_size=8) | st.text("aeinrst ", max_size=20), max_size=12).map("".join))
@example("very " * 90)
def test_any_text_gets_the_same_ids(both, text):
    whole, ids_of = both
    assert ids_of(text) == whole.encode(text).ids


@pytest.mark.slow
def test_a_damaged_index_is_made_again(both, path, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    load_tokenizer(path, 64)
    (index,) = tmp_path.glob("*/*.npz")
    index.write_bytes(index.read_bytes()[:-1000])
    assert load_tokenizer(path, 64)("a red cup") == both[0].encode("a red cup").ids
