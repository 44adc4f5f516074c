"""The matches to show, each with the colour of its answer."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.query.answers import Answer, Match, Room

Colour = tuple[int, int, int]

TRAIL_COLOUR = (70, 160, 255)
DETACHED_COLOUR = (240, 140, 20)
_COLOURS = [(255, 99, 99), (255, 209, 70), (84, 226, 160), (205, 150, 255), (255, 158, 74), (96, 222, 240)]
_LONGEST_CAPTION = 32


@dataclass(frozen=True)
class Mark:
    caption: str
    colour: Colour
    match: Match

    @property
    def corners(self) -> Array:
        """(8, 3). Two corners share an edge if their indices differ in one bit."""
        signs = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))
        return np.asarray(self.match.position + signs * self.match.size)


def colour_of(answer_index: int) -> Colour:
    return _COLOURS[answer_index % len(_COLOURS)]


def caption_of(text: str) -> str:
    """One short, printable line."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text[:1000]).split())
    return line if len(line) <= _LONGEST_CAPTION else f"{line[: _LONGEST_CAPTION - 3]}..."


def marks_of(answers: Sequence[Answer]) -> list[Mark]:
    return [
        Mark(caption_of(answer.text), colour_of(index), match)
        for index, answer in enumerate(answers)
        for match in answer.matches
    ]


def on_storey(rooms: Sequence[Room], floor: float | None) -> list[Room]:
    return [room for room in rooms if floor is not None and abs(room.position[2] - floor) < 1.0]


def trail_runs(trail: Array, longest_step: float = 1.5) -> list[Array]:
    """The trail in unbroken stretches: a map that was resumed elsewhere has jumps."""
    jumps = np.flatnonzero(np.linalg.norm(np.diff(trail, axis=0), axis=1) > longest_step)
    return [run for run in np.split(trail, jumps + 1) if len(run) > 1]
