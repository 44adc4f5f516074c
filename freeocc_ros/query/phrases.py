"""English as people type it, reduced to a Phrase. Words that the model would pass over in silence are refused."""

import re
import unicodedata
from dataclasses import dataclass, replace

from freeocc_ros.query import grammar
from freeocc_ros.query.colours import COLOURS

MAX_CHARACTERS = 200

_MOST_THINGS = 6  # in one text, since each takes a pass through the model


class NotUnderstoodError(Exception):
    """Its message is for the user."""


@dataclass(frozen=True)
class Thing:
    noun: str  # in the singular
    colour: str | None = None
    quality: str | None = None  # a material, shape or size, which only the model can judge

    @property
    def is_description(self) -> bool:
        """Whether it says what the thing is for, and not what it is."""
        return bool(grammar.DESCRIPTION.match(self.noun))

    @property
    def name(self) -> str:
        return " ".join(filter(None, (self.colour, self.quality, self.noun)))

    @property
    def prompt(self) -> str:
        return self.name if self.is_description else f"a {self.name}"


@dataclass(frozen=True)
class Condition:
    relation: str  # a key of grammar.RELATIONS
    landmark: "Phrase"
    negated: bool = False


@dataclass(frozen=True)
class Phrase:
    things: tuple[Thing, ...]  # any of these; with none, anything
    conditions: tuple[Condition, ...] = ()
    excluded: tuple[Thing, ...] = ()
    order: str | None = None  # a key of grammar.ORDERS
    reference: "Phrase | None" = None  # from which the order measures, in place of the robot
    counts: bool = False

    @property
    def size(self) -> int:
        """How many things it names."""
        inner = [condition.landmark for condition in self.conditions] + [self.reference] * bool(self.reference)
        return len(self.things) + len(self.excluded) + sum(phrase.size for phrase in inner if phrase)


def parse(text: str) -> Phrase:
    if len(text) > MAX_CHARACTERS:
        raise NotUnderstoodError(f"The text is over {MAX_CHARACTERS} characters long. Name one thing briefly.")
    words = grammar.LEAD_OUT.sub("", grammar.COURTESY.sub("", grammar.expanded(" ".join(words_of(text)))))
    counts = bool(grammar.COUNT.match(words))
    words = grammar.LEAD_IN.sub("", grammar.COUNT.sub("", words))
    if grammar.WHAT.match(words):
        words = grammar.WHAT.sub("anything ", words)
    phrase = _phrase(" ".join(grammar.FILLER.sub(" ", words).split()))
    if not (phrase.things or phrase.conditions or phrase.order):
        raise _nothing_named()
    if phrase.size > _MOST_THINGS:
        raise NotUnderstoodError(f"The text names more than {_MOST_THINGS} things. Ask for them one by one.")
    return replace(phrase, counts=counts)


def words_of(text: str) -> list[str]:
    """Lower-case words of any script, without punctuation, symbols or control characters."""
    text = re.sub("['’]", "", unicodedata.normalize("NFKC", text).lower())
    return "".join(letter if unicodedata.category(letter)[0] in "LMN" else " " for letter in text).split()


def singular(name: str) -> str:
    for plural, replacement in grammar.SINGULARS:
        if re.search(plural, name):
            return re.sub(plural, replacement, name)
    return name


def _phrase(words: str) -> Phrase:
    """The head, and then clauses that each start with a relation, an order or "not". All speak of the head."""
    head, *rest = grammar.CLAUSE.split(words)
    clauses = list(zip(rest[::2], (part.strip() for part in rest[1::2]), strict=True))
    phrase, head, unwanted = Phrase(()), _bare(head), ""
    while clauses and not head:  # "nearest chair", "not the white chair"
        link, head = clauses.pop(0)
        if link in grammar.ORDER_OF and not phrase.order:
            phrase = replace(phrase, order=grammar.ORDER_OF[link])
        elif link in grammar.NEGATIONS and (thing := _thing(head)).name != thing.noun:
            head, unwanted = thing.noun, thing.name
        else:
            raise _refusal(link)
    things = () if grammar.ANYTHING.fullmatch(head := _bare(head)) else _things(head)
    phrase = replace(phrase, things=things, excluded=(_thing(unwanted),) if unwanted else ())
    negated = False
    for index, (link, operand) in enumerate(clauses):
        if link in grammar.NEGATIONS and not operand and index + 1 < len(clauses) and not negated:
            negated = True
            continue
        phrase, negated = _with_clause(phrase, link, _bare(re.sub(r" (?:and|but)$", "", operand)), negated), False
    return phrase


def _with_clause(phrase: Phrase, link: str, operand: str, negated: bool) -> Phrase:
    at_robot = bool(grammar.ROBOT.fullmatch(operand))
    if link in grammar.ORDER_OF and not negated:
        order, operand = grammar.ORDER_OF[link], _bare(re.sub(r"^(?:one )?(?:away )?(?:to|from)\b ?", "", operand))
        at_robot = bool(grammar.ROBOT.fullmatch(operand))
        if phrase.order or (not at_robot and order not in grammar.DISTANCES):
            raise _refusal(link)
        return replace(phrase, order=order, reference=None if at_robot else Phrase(_things(operand)))
    if link in grammar.NEGATIONS and not negated and phrase.things and operand:
        # "a chair that is not white", "not the white one"
        words = re.sub(r" ones?$", "", operand)
        nouns = [thing.noun for thing in phrase.things if all(map(_is_adjective, words.split()))]
        return replace(
            phrase, excluded=phrase.excluded + (tuple(_thing(f"{words} {noun}") for noun in nouns) or _things(words))
        )
    relation = grammar.RELATION_OF.get(link)
    if relation == "near" and operand and at_robot and not (negated or phrase.order):
        return replace(phrase, order="nearest")
    if relation == "from" and phrase.order in grammar.DISTANCES and not (negated or phrase.reference):
        return (
            phrase if at_robot else replace(phrase, reference=Phrase(_things(operand)))
        )  # "nearest chair to the door"
    if relation in (None, "from") or at_robot:
        raise _refusal(f"{'not ' * negated}{link} {operand}".strip())
    landmark = _phrase(operand)
    if relation == "between" and len(landmark.things) > 2:
        raise _refusal(link)
    condition = Condition(relation, landmark, negated != (link in grammar.OPPOSITES))
    return replace(phrase, conditions=(*phrase.conditions, condition))


def _things(words: str) -> tuple[Thing, ...]:
    parts = re.split(r" (?:and|or) ", words)
    if len(parts) > 1 and all(map(_is_adjective, _bare(parts[0]).split())):  # "a red and white mug" is one thing
        noun = _thing(parts[-1]).noun
        parts = [words] if " and " in words else [f"{part} {noun}" for part in parts[:-1]] + parts[-1:]
    return tuple(dict.fromkeys(map(_thing, parts)))


def _thing(words: str) -> Thing:
    if not (words := _bare(words)):
        raise _nothing_named()
    if unknown := grammar.UNSUPPORTED.findall(grammar.COMPOUNDS.sub("", words)):
        raise _refusal(*unknown)
    *before, last = singular(words.replace("_", " ")).split()
    count = next((index for index, word in enumerate(before) if not _is_adjective(word)), len(before))
    adjectives, noun = before[:count], " ".join([*before[count:], last])
    colours = [word for word in adjectives if word in COLOURS]
    # Of a "red and white mug" no one colour can be demanded, and "orange juice" need not be orange.
    if noun.startswith("and ") or len(colours) > 1 or grammar.COMPOUNDS.fullmatch(" ".join([*before, last])):
        return Thing(" ".join([*before, last]))
    return Thing(noun, next(iter(colours), None), " ".join(word for word in adjectives if word not in colours) or None)


def _is_adjective(word: str) -> bool:
    return word in COLOURS or word in grammar.QUALITIES


def _bare(words: str) -> str:
    return grammar.ARTICLES.sub("", words.strip())


def _nothing_named() -> NotUnderstoodError:
    return NotUnderstoodError('The text names nothing. Say what to look for, such as "red cup".')


def _refusal(*words: str) -> NotUnderstoodError:
    quoted = ", ".join(f'"{word}"' for word in dict.fromkeys(words))
    return NotUnderstoodError(
        f'Not understood: {quoted}. Try a form such as "the red cup on the table in the kitchen".'
    )
