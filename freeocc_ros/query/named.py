"""The user's names in a question. They win over whatever the model would make of their words."""

import math
from collections.abc import Iterator

import numpy as np

from freeocc_ros.core.annotations import NAMES, Annotation, Kind
from freeocc_ros.core.names import words_of
from freeocc_ros.core.updates import UNTAGGED, VOXEL
from freeocc_ros.occupancy.grid import VoxelGrid
from freeocc_ros.query import phrases
from freeocc_ros.query.history import History
from freeocc_ros.query.instances import Instance
from freeocc_ros.query.phrases import Phrase, Thing
from freeocc_ros.query.rooms import Rooms

_STAND_IN = "qqname{}x"  # a noun that the grammar leaves alone


class Names:
    """Of one question."""

    def __init__(self, history: History, grid: VoxelGrid) -> None:
        self._history, self._grid = history, grid
        names = [one for one in history.annotations if one.kind in NAMES]
        self._by_noun = {_STAND_IN.format(index): one for index, one in enumerate(names)}
        self.used = False
        self._poses: dict[Instance, Annotation] = {}

    def parse(self, text: str) -> Phrase:
        """A name counts where it stands for a whole thing: "printer" does not take over "printer paper"."""
        if not self._by_noun or len(text) > phrases.MAX_CHARACTERS:
            return phrases.parse(text)
        words, own = f" {' '.join(phrases.words_of(text))} ", words_of(text)
        for noun, name in sorted(self._by_noun.items(), key=lambda item: -len(item[1].text)):
            if own == words_of(name.text):
                self.used = True
                return Phrase((Thing(noun),))
            if spelt := " ".join(phrases.words_of(name.text)):
                words = words.replace(f" {spelt} ", f" {noun} ")
        try:
            phrase = phrases.parse(words)
        except phrases.NotUnderstoodError:
            return phrases.parse(text)
        whole = sum(thing == Thing(thing.noun) and thing.noun in self._by_noun for thing in _things(phrase))
        self.used = 0 < whole == sum(word in self._by_noun for word in words.split())
        return phrase if self.used else phrases.parse(text)

    def of(self, thing: Thing) -> Annotation | None:
        return self._by_noun.get(thing.noun)

    def suffice_for(self, phrase: Phrase) -> bool:
        """Whether it needs no model."""
        return bool(phrase.things) and all(map(self.of, _things(phrase)))

    def find(self, name: Annotation, rooms: Rooms) -> list[Instance]:
        """Nothing for an object that has gone."""
        if name.kind is Kind.ROOM_NAME and (room := rooms.at(name.position)):
            return [room]
        if name.kind is not Kind.OBJECT_NAME:
            self._poses[place := self._point(name)] = name
            return [place]
        if (now := self._history.whereabouts(name)) is None:
            return []
        (low, high), voxel = now.box, self._grid.voxel
        voxels = self._grid.occupied_between(*(now.box // voxel + np.array([[0], [1]])).astype(np.int32))
        voxels = voxels[((voxels["point"] >= low) & (voxels["point"] <= high)).all(axis=1)]
        return [Instance(1.0, voxels, voxel) if len(voxels) else self._point(now)]

    def pose_of(self, place: Instance, origin: tuple[float, float] | None) -> tuple[float, float, float] | None:
        """A named pose is its own goal. With no yaw, it faces the way that the robot comes."""
        if (name := self._poses.get(place)) is None:
            return None
        x, y, _ = name.position
        ahead = math.atan2(y - origin[1], x - origin[0]) if origin else 0.0
        return x, y, ahead if name.yaw is None else name.yaw

    def _point(self, name: Annotation) -> Instance:
        voxels = np.zeros(1, VOXEL)
        voxels["point"], voxels["patch"] = name.position, UNTAGGED
        voxels["cell"] = voxels["point"] // self._grid.voxel
        return Instance(1.0, voxels, self._grid.voxel)


def _things(phrase: Phrase) -> Iterator[Thing]:
    yield from (*phrase.things, *phrase.excluded)
    for inner in filter(None, [*(condition.landmark for condition in phrase.conditions), phrase.reference]):
        yield from _things(inner)
