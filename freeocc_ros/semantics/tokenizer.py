"""Texts to token ids. SigLIP2's 580,000 merges take over a second to load, so each text gets only its own."""

import hashlib
import io
import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.cache import cache_path, keep

_LARGE_BYTES = 2**23


class _Index(NamedTuple):
    outline: Array  # the JSON of the tokenizer with only its special tokens
    hashes: Array  # (N,) of tokens, rising
    rules: Array  # (N, 3): the token's id, and the rank and left length of a merge that gives it, or zeros
    longest: Array  # the most characters in a token


def load_tokenizer(path: Path, length: int) -> Callable[[str], list[int]]:
    """It gives at most `length` ids."""
    index = _index(path) if path.stat().st_size > _LARGE_BYTES else None
    if index is None:
        tokenizer = _limited(Tokenizer.from_file(str(path)), length)
        return lambda text: tokenizer.encode(text).ids
    return lambda text: _limited(_tokenizer_for(text, index), length).encode(text).ids


def _limited(tokenizer: Tokenizer, length: int) -> Tokenizer:
    tokenizer.no_padding()
    tokenizer.enable_truncation(length)
    return tokenizer


def _tokenizer_for(text: str, index: _Index) -> Tokenizer:
    """Byte-pair encoding joins neighbours, so only the merges that give a substring of the text can apply."""
    outline, longest = index.outline.item(), index.longest.item()
    whole, normal = json.loads(outline), Tokenizer.from_str(outline).normalizer.normalize_str(text)
    parts = list({normal[start : start + 1 + extra] for start in range(len(normal)) for extra in range(longest)})
    hashes, merges = np.array(list(map(_hash, parts)), np.uint64), []
    firsts, ends = index.hashes.searchsorted(hashes, "left"), index.hashes.searchsorted(hashes, "right")
    for part, first, end in zip(parts, firsts, ends, strict=True):
        for id, rank, split in index.rules[first:end].tolist():
            whole["model"]["vocab"][part] = id
            merges += [(rank, part[:split], part[split:])] if split else []
    whole["model"]["merges"] = [pair for _, *pair in sorted(merges)]
    return Tokenizer.from_str(json.dumps(whole))


def _index(path: Path) -> _Index | None:
    """None unless the tokenizer is of SentencePiece's kind."""
    cached = cache_path(path, "rules", ".npz")
    try:
        with np.load(cached) as stored:
            return _Index(**stored)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        whole = json.loads(path.read_bytes())
    model = whole["model"]
    splits_only = (whole["pre_tokenizer"] or {}).get("type") == "Split" and whole["normalizer"]
    if not (model["type"] == "BPE" and model.get("byte_fallback") and splits_only):
        return None
    pairs = [pair.split(" ") if isinstance(pair, str) else pair for pair in model["merges"]]
    ids, added = model["vocab"], {token["content"] for token in whole["added_tokens"]}
    tokens = [*ids, *(left + right for left, right in pairs)]
    ranks = np.maximum(np.arange(len(tokens)) - len(ids), 0)
    splits = [0] * len(ids) + [len(left) for left, _ in pairs]
    rules = np.column_stack([[ids[token] for token in tokens], ranks, splits]).astype(np.int32)
    hashes = np.array(list(map(_hash, tokens)), np.uint64)
    model["vocab"] = {token: id for token, id in ids.items() if token in added or token.startswith("<0x")}
    model["merges"], order, content = [], np.argsort(hashes), io.BytesIO()
    index = _Index(np.array(json.dumps(whole)), hashes[order], rules[order], np.array(max(map(len, ids))))
    np.savez(content, **index._asdict())
    keep(cached, content.getvalue())
    return index


def _hash(token: str) -> int:
    return int.from_bytes(hashlib.blake2b(token.encode(), digest_size=8).digest(), "little")
