"""What the map remembers of its things: their ids, what changed, and what has gone."""

import re
from dataclasses import replace
from datetime import datetime

import numpy as np

from freeocc_ros.core.annotations import CHANGES, NO_ID, SAME_OBJECT, Annotation, Kind, with_objects
from freeocc_ros.core.frames import MAIN
from freeocc_ros.core.names import words_of
from freeocc_ros.gaussians.differences import is_large
from freeocc_ros.query import colours
from freeocc_ros.query.answers import Answer, Match, Status
from freeocc_ros.query.catalogue import FOUND_ABOVE
from freeocc_ros.query.changes import Change, paired, report
from freeocc_ros.query.instances import Instance
from freeocc_ros.query.language import Language
from freeocc_ros.query.phrases import Thing
from freeocc_ros.query.scoring import Background, score
from freeocc_ros.query.vocabulary import Vocabulary

_WHAT_CHANGED = re.compile(
    r"(?:please |tell me |show me |list )*(?:what (?:s |is |has |have )?(?:changed|different|new)|(?:the |any )?changes"
    r"|(?:has|did) (?:any|some)thing changed?)(?: here| please)*"
)
_MOST_TOLD = 20
_EPOCH_S = 1e9  # a smaller stamp is no date


class History:
    def __init__(self) -> None:
        self.annotations: list[Annotation] = []  # those in the map's own frame
        self.unshared: list[Annotation] = []  # objects that are new, or were seen again
        self._ids: dict[int, int] = {}  # the lasting id for each of this run's

    def apply(self, annotations: list[Annotation], new_map: bool) -> None:
        if new_map:
            self.unshared, self._ids = [], {}
        known = {one.id for one in annotations}
        waiting = [one for one in self.objects if one.id not in known and one.submap == NO_ID and not new_map]
        self.annotations = [one for one in annotations if one.part == MAIN] + waiting

    @property
    def objects(self) -> list[Annotation]:
        return [one for one in self.annotations if one.kind is Kind.OBJECT]

    def identify(self, instances: list[Instance], ids: list[int]) -> list[int]:
        """`ids` hold for this run. An object that an earlier run knew, here or before it was moved, has that one's."""
        known, seen = {one.id: one for one in self.objects}, list[Annotation]()
        moves = paired(self._changes)
        for instance, id in zip(instances, ids, strict=True):
            first = float(instance.voxels["last_seen"].min())
            new = Annotation(
                Kind.OBJECT, instance.position, instance.size, first_seen=first, last_seen=instance.last_seen
            )
            taken = {one.id for one in seen}
            if self._ids.get(id) in (None, *taken):
                others = [one for one in known.values() if one.id not in taken]
                unused = id if id not in known.keys() | taken else max(known.keys() | taken) + 1
                self._ids[id] = next((one.id for one in self._earlier(new, others, moves)), unused)
            old = known.get(self._ids[id], new)
            seen.append(replace(new, id=self._ids[id], first_seen=min(old.first_seen, first)))
        news = [one for one in seen if one.id not in known or _differs(one, known[one.id])]
        self.annotations, self.unshared = with_objects(self.annotations, news), with_objects(self.unshared, news)
        return [one.id for one in seen]

    def whereabouts(self, thing: Annotation) -> Annotation | None:
        """Where an object is now, if it has not gone."""
        if (gone := self.fate(thing)) is None:
            return thing
        return next((new for old, new in paired(self._changes) if old is gone), None)

    def fate(self, thing: Annotation) -> Annotation | None:
        """The change in which an object left its place."""
        left = [one for one in self._changes if one.kind is Kind.VANISHED and one.noticed > thing.last_seen]
        return next((one for one in reversed(left) if one.overlap(thing) > SAME_OBJECT / 2), None)

    def changes(self, voxel: float, vocabulary: Vocabulary | None) -> list[Change]:
        return report([one for one in self._changes if is_large(one, voxel)], vocabulary)

    def gone(self, thing: Thing, language: Language) -> list[Annotation]:
        """What fits a text and has vanished, the latest first. Crumbs beside a large thing are left out."""
        moved = [old for old, _ in paired(self._changes)]
        gone = [one for one in self._changes if one.kind is Kind.VANISHED and one not in moved]
        gone = [one for one in gone if len(one.feature) == language.background.embeddings.shape[1]]
        if not gone:
            return []
        features = np.array([one.feature for one in gone], np.float32)
        cosines = features @ language.embed(replace(thing, colour=None).prompt)
        fitting = score(Background(features, language.background).fits(cosines, thing.is_description)) > FOUND_ABOVE
        if thing.colour:
            fitting &= colours.are(thing.colour, np.array([one.colour for one in gone], np.uint8))
        gone = [gone[row] for row in np.flatnonzero(fitting)]
        gone = [one for one in gone if not any(one.meets(other, 0.3) and other.voxels > one.voxels for other in gone)]
        return sorted(gone, key=lambda one: -one.last_seen)

    def gone_answer(self, text: str, gone: list[Annotation]) -> Answer:
        last = gone[0]
        place = "({:.2f}, {:.2f}, {:.2f})".format(*last.position)
        message = f"Gone. It was last seen at {place} {_when(last.last_seen)}, and missed {_when(last.noticed)}."
        ids = [next((old.id for old in self.objects if self.fate(old) is one), NO_ID) for one in gone]
        return Answer(
            text, Status.GONE, message, [_match(one, id, one.last_seen) for one, id in zip(gone, ids, strict=True)]
        )

    @property
    def _changes(self) -> list[Annotation]:
        return [one for one in self.annotations if one.kind in CHANGES]

    def _earlier(
        self, new: Annotation, known: list[Annotation], moves: list[tuple[Annotation, Annotation]]
    ) -> list[Annotation]:
        """The likeliest first."""
        here = [one for one in known if one.overlap(new) > SAME_OBJECT and self.fate(one) is None]
        left = [old for old, now in moves if now.overlap(new) > SAME_OBJECT / 2]
        moved = [one for one in known if any(old.overlap(one) > SAME_OBJECT / 2 for old in left)]
        return sorted(here, key=lambda one: -one.overlap(new)) + moved


def asks_what_changed(text: str) -> bool:
    return len(text) < 100 and bool(_WHAT_CHANGED.fullmatch(" ".join(words_of(text))))


def changes_answer(text: str, changes: list[Change]) -> Answer:
    if not changes:
        return Answer(text, Status.NOT_SEEN, "No change has been seen.")
    told = changes[:_MOST_TOLD]
    listed = "; ".join(f"{one} {_when(one.noticed)}" for one in told)
    message = f"{len(changes)} change(s), the latest first: {listed}{'; ...' if len(told) < len(changes) else '.'}"
    return Answer(text, Status.FOUND, message, [_match(one, NO_ID, one.noticed) for one in told])


def _match(one: Annotation | Change, id: int, stamp: float) -> Match:
    return Match(id, 1.0, one.position, one.size, 0, stamp, None, np.zeros((0, 3), np.float32))


def _differs(new: Annotation, old: Annotation) -> bool:
    return new.last_seen > old.last_seen + 60.0 or new.overlap(old) < 0.8


def _when(stamp: float) -> str:
    if not _EPOCH_S < stamp < 100 * _EPOCH_S:
        return f"at the stamp {stamp:.0f}"
    return f"on {datetime.fromtimestamp(stamp).astimezone():%Y-%m-%d at %H:%M:%S %Z}"
