"""From a Phrase to the objects or rooms that meet every part of it."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from freeocc_ros.query import colours, relations
from freeocc_ros.query.catalogue import FOUND_ABOVE, Catalogue
from freeocc_ros.query.instances import Instance, distinct
from freeocc_ros.query.language import Language
from freeocc_ros.query.named import Names
from freeocc_ros.query.phrases import Condition, NotUnderstoodError, Phrase, Thing
from freeocc_ros.query.rooms import Rooms

_PLAIN = {"wall", "floor", "ground", "ceiling"}
_FAINT = 0.25  # such a landmark need only score this: it seldom scores more
_SAME_OBJECT = 0.3  # of a thing's voxels, shared with another

_MEASURES: dict[str, Callable[[Instance], float]] = {
    "biggest": lambda one: -one.bulk,
    "smallest": lambda one: one.bulk,
    "tallest": lambda one: -one.size[2],
    "longest": lambda one: -max(one.size[:2]),
    "highest": lambda one: -one.position[2],
    "lowest": lambda one: one.position[2],
}


class Selection:
    """In one frame of reference. A detached part has no rooms and no origin."""

    def __init__(
        self,
        catalogue: Catalogue,
        language: Language,
        rooms: Rooms,
        origin: tuple[float, float] | None,
        given: Names | None = None,
    ) -> None:
        self._given = given
        self._catalogue, self._language, self._rooms, self._origin = catalogue, language, rooms, origin
        self.why_not = ""  # after `find` has found nothing
        self.names: dict[Instance, str] = {}  # after it was asked for anything at all

    def find(self, phrase: Phrase, landmark: bool = False) -> list[Instance]:
        """Best first. An order leaves only the one that it picks."""
        found = [one for thing in phrase.things for one in self._named(thing, landmark)]
        if len(phrase.things) != 1:
            found = distinct(found, crumbs=True) if phrase.things else self._anything()
        why_not = "Not seen"
        if found and phrase.excluded:
            unwanted = [one for thing in phrase.excluded for one in self._perhaps(thing)]
            found = [one for one in found if not any(_same(one, other) for other in unwanted)]
            why_not = "Not seen, but for what the text rules out"
        for condition in phrase.conditions:
            if found:
                found, why_not = self._meeting(found, condition)
        if found and phrase.order:
            found, why_not = self._first(found, phrase), "Seen, but the thing to find it by is not"
        self.why_not = why_not
        return found

    def _anything(self) -> list[Instance]:
        kinds = self._catalogue.kinds(self._language.vocabulary).items()
        self.names = {one: name for name, instances in kinds if name not in _PLAIN for one in instances}
        return distinct(list(self.names), crumbs=True)

    def _named(self, thing: Thing, landmark: bool = False) -> list[Instance]:
        if self._given and (name := self._given.of(thing)):
            return self._given.find(name, self._rooms)
        if self._language.names_a_room(thing):
            return self._rooms.find(thing)
        return self._catalogue.find(thing, _FAINT if landmark and thing.noun in _PLAIN else FOUND_ABOVE)

    def _perhaps(self, thing: Thing) -> list[Instance]:
        """To be ruled out, its colour is enough."""
        if not thing.colour or self._language.names_a_room(thing):
            return self._named(thing)
        found = self._named(replace(thing, colour=None))
        return [one for one in found if colours.are(thing.colour, one.voxels["colour"]).mean() >= colours.LEAST_SHARE]

    def _meeting(self, found: list[Instance], condition: Condition) -> tuple[list[Instance], str]:
        relation, wanted = condition.relation, condition.landmark
        landmarks = self.find(wanted, landmark=True)
        if relation == "between":
            sides = [self._named(thing) for thing in wanted.things] if len(wanted.things) == 2 else [landmarks] * 2
            pairs = [(one, other) for one, other in itertools.product(*sides) if one is not other]
            meets = [any(relations.between(one, *pair) for pair in pairs) for one in found]
        else:
            meets = [any(self._holds(relation, one, other) for other in landmarks) for one in found]
        if relation == "on" and len(wanted.things) == 1 and wanted == Phrase((Thing(wanted.things[0].noun),)):
            meets = [
                met or self._rooms.rests_on(wanted.things[0].noun, one) for met, one in zip(meets, found, strict=True)
            ]
        kept = [one for one, met in zip(found, meets, strict=True) if met != condition.negated]
        if landmarks:
            return kept, "Seen, but not in that place"
        is_room = any(map(self._language.names_a_room, wanted.things))
        return kept, "Seen, but no such room is" if is_room else "Seen, but the thing to find it by is not"

    def _holds(self, relation: str, one: Instance, landmark: Instance) -> bool:
        if relation == "with":
            return any(self._holds(inverse, landmark, one) for inverse in ("in", "on")[: 1 if one.room else 2])
        if landmark.room and one.room:
            return relation == "near" and self._rooms.adjoin(one.room, landmark.room)
        if landmark.room and relation == "in":
            return self._rooms.around(one) == landmark.room
        return relations.holds(relation, one, landmark)

    def _first(self, found: list[Instance], phrase: Phrase) -> list[Instance]:
        if phrase.order in _MEASURES:
            return [min(found, key=_MEASURES[phrase.order])]
        if phrase.reference:
            others = self.find(phrase.reference, landmark=True)
            gaps = [
                min((relations.gap(one, at) for at in others if not _same(one, at)), default=np.nan) for one in found
            ]
        elif self._origin is None:
            raise NotUnderstoodError(
                f'Not understood: "{phrase.order}", since the robot\'s place is unknown. Give an origin.'
            )
        else:
            gaps = [float(np.hypot(*np.subtract(one.position[:2], self._origin))) for one in found]
        if np.isnan(gaps).all():
            return []
        return [found[int((np.nanargmin if phrase.order == "nearest" else np.nanargmax)(gaps))]]


def _same(one: Instance, other: Instance) -> bool:
    if one.room or other.room:
        return one.room == other.room
    return bool(np.isin(one.voxels["patch"], other.patches).mean() > _SAME_OBJECT)
