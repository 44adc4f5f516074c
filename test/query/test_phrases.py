import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freeocc_ros.query import grammar
from freeocc_ros.query.phrases import Condition, NotUnderstoodError, Phrase, Thing, parse

RED_CUP, WHITE_CHAIR = Thing("cup", "red"), Thing("chair", "white")


def the(thing, *conditions, **rest):
    return Phrase((Thing(thing) if isinstance(thing, str) else thing,), conditions, **rest)


def that_is(relation, landmark, negated=False):
    return Condition(relation, the(landmark), negated)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("Where is the RED cup?", the(RED_CUP)),
        ("  where’s my red cup, please ", the(RED_CUP)),
        ("Can you find me some red cups", the(RED_CUP)),
        ("do you know where the red cup is?", the(RED_CUP)),
        ("Which room is the red cup in?", the(RED_CUP)),
        ("shelves", the("shelf")),
        ("boxes", the("box")),
        ("batteries", the("battery")),
        ("wine glass", the("wine glass")),
        ("scissors", the("scissors")),
        ("an orange", the("orange")),
        ("first aid kit", the("first aid kit")),
        ("light switch", the("light switch")),
        ("robot vacuum", the("robot vacuum")),
        ("built-in oven", the("built in oven")),
        ("red and white mug", the("red and white mug")),
        ("small red cup", the(Thing("cup", "red", "small"))),
        ("something to sit on", the("something to sit on")),
        ("something to make coffee with", the("something to make coffee with")),
        ("where can I sit?", the("somewhere to sit")),
        ("something to sit on near the door", the("something to sit on", that_is("near", "door"))),
        ("the red cup that is on top of the table", the(RED_CUP, that_is("on", "table"))),
        ("shoes beneath a bed", the("shoe", that_is("under", "bed"))),
        ("lamp next to the red cup", the("lamp", that_is("near", RED_CUP))),
        ("cup on the table in the kitchen", the("cup", that_is("on", "table"), that_is("in", "kitchen"))),
        ("a cup that isn't on the table", the("cup", that_is("on", "table", negated=True))),
        ("the room without a sofa", the("room", that_is("with", "sofa", negated=True))),
        ("go to the nearest chair", the("chair", order="nearest")),
        ("Which chair is closest to me?", the("chair", order="nearest")),
        ("the chair farthest from the door", the("chair", order="farthest", reference=the("door"))),
        ("the chair nearest the door", the("chair", order="nearest", reference=the("door"))),
        ("nearest chair to the door", the("chair", order="nearest", reference=the("door"))),
        ("the biggest chair in the kitchen", the("chair", that_is("in", "kitchen"), order="biggest")),
        ("not the white chair", the("chair", excluded=(WHITE_CHAIR,))),
        ("a chair, but not the white one", the("chair", excluded=(WHITE_CHAIR,))),
        ("a chair that is not white", the("chair", excluded=(WHITE_CHAIR,))),
        ("a non-white chair", the("chair", excluded=(WHITE_CHAIR,))),
        ("How many chairs are there?", the("chair", counts=True)),
        ("how many chairs are in the kitchen", the("chair", that_is("in", "kitchen"), counts=True)),
        ("a cup or a bottle", Phrase((Thing("cup"), Thing("bottle")))),
        ("what's on the table?", Phrase((), (that_is("on", "table"),))),
        ("take me to bedroom 2", the("bedroom 2")),
        ("冷蔵庫", the("冷蔵庫")),
        ("la tasse rouge", the("la tasse rouge")),
    ],
)
def test_text_as_people_type_it(text, phrase):
    assert parse(text) == phrase


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("", "names nothing"),
        (" ?!\n\x00", "names nothing"),
        ("Where is the", "names nothing"),
        ("the cup behind the laptop", '"behind"'),
        ("the box in front of the door", '"in front of"'),
        ("the chair to the left of the table", "left"),
        ("the second door", '"second"'),
        ("the heaviest box", '"heaviest"'),
        ("who took my cup", '"who"'),
        ("not a chair", '"not"'),
        ("a or b or c or d or e or f or g or h", "names"),
    ],
)
def test_words_that_would_be_ignored_are_named(text, named):
    with pytest.raises(NotUnderstoodError, match=named):
        parse(text)


WORDS = [
    *grammar.RELATION_OF,
    *grammar.ORDER_OF,
    *grammar.NEGATIONS,
    "the",
    "red",
    "cup",
    "and",
    "or",
    "me",
    "is",
    "one",
]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text(max_size=200) | st.lists(st.sampled_from(WORDS) | st.just("cup"), max_size=7).map(" ".join))
def test_any_text_gives_printable_words_or_is_refused(text):
    try:
        phrase = parse(text)
    except NotUnderstoodError:
        return
    assert all(thing.name.strip() and thing.name.isprintable() for thing in phrase.things)
