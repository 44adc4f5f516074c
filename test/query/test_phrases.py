import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freeocc_ros.query.phrases import Phrase, Thing, parse

RED_CUP = Thing("red cup", "red")


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("Where is the RED cup?", Phrase(RED_CUP)),
        ("  where’s my red cup, please ", Phrase(RED_CUP)),
        ("Can you find me some red cups", Phrase(RED_CUP)),
        ("shelves", Phrase(Thing("shelf"))),
        ("boxes", Phrase(Thing("box"))),
        ("batteries", Phrase(Thing("battery"))),
        ("wine glass", Phrase(Thing("wine glass"))),
        ("scissors", Phrase(Thing("scissors"))),
        ("an orange", Phrase(Thing("orange"))),
        ("red and white mug", Phrase(Thing("red and white mug"))),
        ("something to sit on", Phrase(Thing("something to sit on"))),
        ("something to sit on near the door", Phrase(Thing("something to sit on"), "near", Thing("door"))),
        ("the red cup that is on top of the table", Phrase(RED_CUP, "on", Thing("table"))),
        ("shoes beneath a bed", Phrase(Thing("shoe"), "under", Thing("bed"))),
        ("lamp next to the red cup", Phrase(Thing("lamp"), "near", RED_CUP)),
        ("冷蔵庫", Phrase(Thing("冷蔵庫"))),
        ("", None),
        (" ?!\n\x00", None),
        ("Where is the", None),
    ],
)
def test_text_as_people_type_it(text, phrase):
    assert parse(text) == phrase


@settings(derandomize=True, deadline=None)
@given(st.text(max_size=200))
def test_any_text_gives_printable_words_or_nothing(text):
    phrase = parse(text)
    assert phrase is None or (phrase.thing.name.strip() and phrase.thing.name.isprintable())
