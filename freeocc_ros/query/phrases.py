"""English as people type it, reduced to a thing, and perhaps its relation to another."""

import re
import unicodedata
from dataclasses import dataclass

from freeocc_ros.query.colours import COLOURS

MAX_CHARACTERS = 200

_LEAD_IN = re.compile(
    r"^(?:(?:please|hey|robot|can you|could you|where(?:s| is| are| can i find| did i (?:leave|put))|find|show|locate"
    r"|look for|search for|go to|take me to|bring|get|fetch|is there|are there|have you seen|do you see"
    r"|i need|i want|me|all|any|some|the|an?|my|our|your)(?: |$))+"
)
_LEAD_OUT = re.compile(r"(?: (?:please|here|anywhere|is|are))+$")
_RELATIONS = {
    "on": ("on top of", "on"),
    "near": ("near to", "near", "next to", "close to", "beside", "by"),
    "under": ("underneath", "under", "below", "beneath"),
    "above": ("above", "over"),
}
_RELATION_OF = {words: relation for relation, wordings in _RELATIONS.items() for words in wordings}
_ANY_RELATION = "|".join(_RELATION_OF)
_RELATED = re.compile(rf"(.+?)(?: (?:that|which))?(?: (?:is|are))? ({_ANY_RELATION}) (?!(?:{_ANY_RELATION}) )(.+)")
_DESCRIPTION = re.compile(r"(?:some|any)(?:thing|where|one)\b|(?:place|thing)s? (?:to|for)\b")
_SINGULARS = (
    (r"\b(scissors|pliers|stairs|blinds|trousers|pants|jeans|clothes|\w*glasses|\w*phones|lens|canvas|gas)$", r"\1"),
    (r"\bpeople$", "person"),
    (r"\bmice$", "mouse"),
    (r"knives$", "knife"),
    (r"(shel|scar|lea|loa)ves$", r"\1f"),
    (r"(?<=\w\w)(?<!cook)(?<!hood)ies$", "y"),
    (r"(x|ch|sh|ss|ato)es$", r"\1"),
    (r"(?<=\w[^su ])s$", ""),
)


@dataclass(frozen=True)
class Thing:
    name: str  # with its colour, in the singular
    colour: str | None = None

    @property
    def is_description(self) -> bool:
        """Whether it says what the thing is for, and not what it is."""
        return bool(_DESCRIPTION.match(self.name))

    @property
    def prompt(self) -> str:
        return self.name if self.is_description else f"a {self.name}"


@dataclass(frozen=True)
class Phrase:
    thing: Thing
    relation: str | None = None  # near, on, under or above
    landmark: Thing | None = None


def parse(text: str) -> Phrase | None:
    """None if the text names nothing."""
    words = _trim(" ".join(words_of(text)))
    if not words:
        return None
    related = _RELATED.fullmatch(words)
    if related and (landmark := _trim(related[3])):
        return Phrase(_thing(related[1]), _RELATION_OF[related[2]], _thing(landmark))
    return Phrase(_thing(words))


def words_of(text: str) -> list[str]:
    """Lower-case words of any script, without punctuation, symbols or control characters."""
    text = re.sub("['’]", "", unicodedata.normalize("NFKC", text).lower())
    return "".join(letter if unicodedata.category(letter)[0] in "LMN" else " " for letter in text).split()


def singular(name: str) -> str:
    for plural, replacement in _SINGULARS:
        if re.search(plural, name):
            return re.sub(plural, replacement, name)
    return name


def _trim(words: str) -> str:
    return _LEAD_OUT.sub("", _LEAD_IN.sub("", words))


def _thing(name: str) -> Thing:
    # "Orange" alone is a fruit, and of a "red and white mug" no one colour can be demanded.
    colours = [word for word in name.split()[:-1] if word in COLOURS]
    return Thing(singular(name), colours[0] if len(colours) == 1 and name.startswith(colours[0]) else None)
