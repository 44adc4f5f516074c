"""What changed, as it is reported: a thing that vanished here and appeared there has moved."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from freeocc_ros.core.annotations import Annotation, Kind
from freeocc_ros.core.poses import Vector
from freeocc_ros.gaussians.change_log import alike
from freeocc_ros.query.vocabulary import Vocabulary

_FARTHEST_M = 8.0
_SAME_TOP_M = 0.15
_SAME_DAY_S = 12 * 3600.0


@dataclass(frozen=True)
class Change:
    change: Literal["appeared", "vanished", "moved"]
    position: Vector  # the centre of its box; where it was, if it vanished
    size: Vector
    name: str | None  # None without semantics
    previous: Vector | None  # where it was, if it moved
    noticed: float

    def __str__(self) -> str:
        where = "({:.2f}, {:.2f}, {:.2f})".format
        way = f"from {where(*self.previous)} to" if self.previous else "at"
        size = " x ".join(f"{side:.2f}" for side in self.size)
        return f"{self.name or 'something'} of {size} m {self.change} {way} {where(*self.position)}"


def report(changes: list[Annotation], vocabulary: Vocabulary | None) -> list[Change]:
    """The latest first, and then the largest."""

    def name_of(*seen: Annotation) -> str | None:
        features = [one.feature for one in seen if vocabulary and len(one.feature) == vocabulary.embeddings.shape[1]]
        if vocabulary is None or not features:
            return None
        return vocabulary.names[int((vocabulary.embeddings @ np.mean(features, axis=0, dtype=np.float32)).argmax())]

    moves = paired(changes)
    found = [
        Change("moved", new.position, new.size, name_of(old, new), old.position, new.noticed) for old, new in moves
    ]
    for one in changes:
        if not any(one in move for move in moves):
            kind: Literal["appeared", "vanished"] = "appeared" if one.kind is Kind.APPEARED else "vanished"
            found.append(Change(kind, one.position, one.size, name_of(one), None, one.noticed))
    return sorted(found, key=lambda one: (-one.noticed, -math.prod(one.size)))


def paired(changes: list[Annotation]) -> list[tuple[Annotation, Annotation]]:
    """Each thing that vanished with the nearest like it that appeared."""
    vanished, appeared = ([one for one in changes if one.kind is kind] for kind in (Kind.VANISHED, Kind.APPEARED))
    moves: list[tuple[Annotation, Annotation]] = []
    for old, new in sorted(
        ((old, new) for old in vanished for new in appeared if _could_be_one(old, new)),
        key=lambda pair: math.dist(pair[0].position, pair[1].position),
    ):
        if not any(old is before or new is after for before, after in moves):
            moves.append((old, new))
    return moves


def _could_be_one(old: Annotation, new: Annotation) -> bool:
    """Each may have been seen from one side only, so its longest level side and its height are all that compare."""
    if math.dist(old.position, new.position) > _FARTHEST_M or abs(old.noticed - new.noticed) > _SAME_DAY_S:
        return False
    lengths = sorted(max(one.size[:2]) for one in (old, new))
    same_height = abs(old.size[2] - new.size[2]) < max(_SAME_TOP_M, 0.4 * max(old.size[2], new.size[2]))
    return alike(old, new) and same_height and lengths[1] < 2.0 * lengths[0] + 0.1
