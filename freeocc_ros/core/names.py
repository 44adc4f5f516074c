"""The names that users give to poses, objects and rooms. They are only ever data."""

import json
import math
import unicodedata
from dataclasses import replace

from freeocc_ros.core.annotations import NAMES, Annotation
from freeocc_ros.core.errors import UserError

MAX_CHARACTERS = 100
MAX_NAMES = 1000

_UNPRINTABLE = ("Cc", "Cs", "Zl", "Zp")


def with_name(annotations: list[Annotation], name: Annotation) -> list[Annotation]:
    """It replaces one that is spelt alike."""
    name = replace(name, text=checked_name(name.text))
    if not all(map(math.isfinite, (*name.position, *name.size, name.yaw or 0.0))) or min(name.size) < 0:
        raise UserError("A name's position, yaw and size must be finite numbers, and its size not negative.")
    others = _others(annotations, name.text)
    if sum(one.kind in NAMES for one in others) >= MAX_NAMES:
        raise UserError(f"The map has {MAX_NAMES} names, which is the limit. Remove one first.")
    return [*others, name]


def without_name(annotations: list[Annotation], text: str) -> list[Annotation]:
    others = _others(annotations, text := checked_name(text))
    if len(others) == len(annotations):
        raise UserError(f"The map has no name {quoted(text)}. `freeocc info` lists its names.")
    return others


def checked_name(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"The name is too long: it has {len(text)} characters, and may have {MAX_CHARACTERS}.")
    text = " ".join(unicodedata.normalize("NFC", text).split())
    if any(unicodedata.category(character) in _UNPRINTABLE for character in text):
        raise UserError("The name holds a control character, or bytes that are not UTF-8. Give plain text.")
    if not words_of(text):
        raise UserError('The name is empty. Give a word or a few, such as "dock".')
    return text


def words_of(text: str) -> tuple[str, ...]:
    """By which a name is found, whatever its case and punctuation."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return tuple("".join(" " if _is_filler(one) else one for one in folded).split())


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _is_filler(character: str) -> bool:
    return unicodedata.category(character)[0] in "PC"


def _others(annotations: list[Annotation], text: str) -> list[Annotation]:
    return [one for one in annotations if one.kind not in NAMES or words_of(one.text) != words_of(text)]
