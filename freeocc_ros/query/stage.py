"""The query stage: follows the voxels and the patches, and answers text."""

import math
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from freeocc_ros.core.annotations import NO_ID, Annotation, with_objects
from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config import Config
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import MAIN
from freeocc_ros.core.paging import pager
from freeocc_ros.core.patches import PatchUpdate
from freeocc_ros.core.updates import UNLABELLED, UNSCALED, UNTAGGED, BlockUpdate, DetachedUpdate
from freeocc_ros.map.index import CellIndex
from freeocc_ros.navigation.goals import GoalFinder
from freeocc_ros.navigation.looks import LookFinder
from freeocc_ros.navigation.rooms import RoomMap, find_rooms
from freeocc_ros.occupancy.detached import DetachedParts
from freeocc_ros.occupancy.grid import VoxelGrid
from freeocc_ros.query import phrases
from freeocc_ros.query.answers import Answer, DetachedMatch, Entry, Match, Room, Status
from freeocc_ros.query.catalogue import Catalogue
from freeocc_ros.query.changes import Change
from freeocc_ros.query.crops import picture
from freeocc_ros.query.history import History, asks_what_changed, changes_answer
from freeocc_ros.query.instances import Identities, Instance
from freeocc_ros.query.inventory import UNNAMED_COLOUR, Naming, colour_of, list_things
from freeocc_ros.query.labelling import classify
from freeocc_ros.query.language import Language
from freeocc_ros.query.named import Names
from freeocc_ros.query.rooms import Rooms
from freeocc_ros.query.sectors import updated_patches
from freeocc_ros.query.selection import Selection
from freeocc_ros.query.vocabulary import Vocabulary

_PATIENCE_S = 0.05
"""For how long a call goes on starting to segment changed sectors again. The rest are used as they last were."""
_MOST_PARTS_NAMED = 5
_MOST_COUNTED = 1000
_ROOMS_PAUSE = 20.0  # times as long as finding them took
_FIRST_ROOM_ID = 10**9  # of matches, clear of those of objects


class QueryStage:
    """Not thread-safe, except that `load` may run beside the `apply` methods."""

    def __init__(self, config: Config, grid: VoxelGrid | None = None) -> None:
        """A given grid is shared, and not copied."""
        pager.limit(config.map.memory_budget)
        self.grid = grid or VoxelGrid(config.map.voxel)
        self._patches = PatchUpdate()  # row i is patch i, in the map and in every part
        self._map = Catalogue(self.grid, self._patches)
        self._map.sectors.follow_voxels()
        self._rooms: Rooms | None = None
        self._rooms_version, self._rooms_due, self._patch_updates = (0, 0), 0.0, 0
        self._detached = DetachedParts()
        self._parts: dict[int, Catalogue] = {}
        self._identities = Identities()
        self.history = History()
        self._language: Language | None = None
        self._encoder = ""
        self._names: list[str] = []
        self.configure(config)

    def configure(self, config: Config) -> None:
        self._config = config
        self._goals = GoalFinder(self.grid, config.robot)
        self._looks = LookFinder(self.grid, config.robot, self._goals.mapper)

    def load(self) -> None:
        """Load the text encoder now, rather than at the first text that needs it."""
        self._speaker().warm_up()

    def apply_voxels(self, update: BlockUpdate) -> None:
        self.grid.apply(update)
        if update.complete:
            self._rooms = None
        self._map.sectors.follow_voxels()

    def apply_detached(self, update: DetachedUpdate) -> None:
        self._detached.apply(update)
        grids = self._detached.grids
        self._parts = {id: self._parts.get(id) or Catalogue(grid, self._patches) for id, grid in grids.items()}
        for part in update.changes:
            self._parts[part.id].sectors.follow_voxels()

    def apply_patches(self, update: PatchUpdate) -> None:
        self._patch_updates += 1
        self._encoder, self._names = update.encoder, update.names
        self._patches = updated_patches(self._patches, update)
        for catalogue in self._catalogues:
            catalogue.sectors.patches_changed(update, self._patches)
        self._identities.forget(update.ids[update.weights == 0])

    def apply_annotations(self, annotations: list[Annotation], new_map: bool = False) -> None:
        self.history.apply(annotations, new_map)
        if self._rooms:
            self._rooms.rename(annotations)

    def refresh(self) -> bool:
        """Do a short spell of the work that the next answer would need. Returns whether there is more."""
        if self._encoder:
            self._catch_up(_PATIENCE_S)
            self._goals.refresh()
            self._current_rooms()
        return bool(self._encoder) and any(catalogue.sectors.behind for catalogue in self._catalogues)

    @property
    def detached(self) -> list[int]:
        """The ids of the parts that no loop has joined to the map."""
        return list(self._parts)

    @property
    def tagged_share(self) -> float:
        """Of the occupied voxels, those that have a feature."""
        sectors = self._map.sectors.current(patience=0.0)
        return sum(int(sector.inside.sum()) for sector in sectors) / max(1, sum(sector.occupied for sector in sectors))

    def ask(self, text: str, hurry: bool = False, origin: tuple[float, float] | None = None) -> Answer:
        """`origin` takes the robot's place. With `hurry`, segments are taken as the last `refresh` left them."""
        if origin is not None and not np.isfinite(origin).all():
            raise UserError("The place to ask from needs a finite x and y.")
        if origin is None and self.grid.position is not None:
            origin = self.grid.position[0], self.grid.position[1]
        if asks_what_changed(text):
            return changes_answer(text, self.changes())
        try:
            names = Names(self.history, self.grid)
            answer = self._search(text, names.parse(text), names, origin, hurry)
        except phrases.NotUnderstoodError as error:
            return Answer(text[: phrases.MAX_CHARACTERS], Status.NOT_UNDERSTOOD, str(error))
        if answer.status in (Status.NOT_SEEN, Status.GONE) and (look := self._looks.next_look()):
            return replace(answer, look=(look.x, look.y, look.yaw))
        return answer

    def needs_model(self, text: str) -> bool:
        names = Names(self.history, self.grid)
        with suppress(phrases.NotUnderstoodError):
            return not (asks_what_changed(text) or names.suffice_for(names.parse(text)))
        return True

    def changes(self) -> list[Change]:
        return self.history.changes(self.grid.voxel, self._speaker().vocabulary if self._encoder else None)

    def with_known_objects(self, annotations: list[Annotation]) -> list[Annotation]:
        """A map's annotations, with a lasting id for each thing of the inventory."""
        self._catch_up(math.inf)
        for instances in self._map.kinds(self._speaker().vocabulary).values():
            self.history.identify(instances, self._identities.identify(instances))
        return with_objects(annotations, self.history.unshared)

    def _search(
        self, text: str, phrase: phrases.Phrase, names: Names, origin: tuple[float, float] | None, hurry: bool
    ) -> Answer:
        if not (self._encoder or names.suffice_for(phrase)):
            return Answer(text, Status.NOT_SEEN, "Not seen: 0% of the map is tagged so far, or it has geometry only.")
        if self._encoder:
            self._catch_up(0.0 if hurry else _PATIENCE_S)
        selection = Selection(self._map, self._speaker(), self._current_rooms(hurry), origin, names)
        instances, detached = selection.find(phrase), [] if names.used else self._detached_matches(phrase)
        most = _MOST_COUNTED if phrase.counts else self._config.query.max_matches
        if detached and not instances:
            message = f"Seen only in {_parts_of(detached)}. No position or goal until a loop joins it to the map."
            return Answer(text, Status.NOT_SEEN, message, [], detached[:most])
        if not instances and (gone := self._gone(phrase, names)):
            return self.history.gone_answer(text, gone[:most])
        if not instances:
            tagged = math.floor(100 * self.tagged_share)
            return Answer(text, Status.NOT_SEEN, f"{selection.why_not}. {tagged}% of the map is tagged so far.")
        matches = [
            replace(match, goal=pose) if (pose := names.pose_of(one, origin)) else match
            for one, match in zip(instances, self._describe(instances[:most], origin), strict=False)
        ]
        shown = f", and gave the best {len(matches)}" if len(matches) < len(instances) else ""
        shown += "" if phrase.things else f": {', '.join(selection.names.get(one, '?') for one in instances[:most])}"
        caveat = "" if self.grid.scaled else f" {UNSCALED}"
        also = f" Also seen in {_parts_of(detached)}, with no position in the map." if detached else ""
        return Answer(text, Status.FOUND, f"Found {len(instances)}{shown}.{also}{caveat}", matches, detached[:most])

    def _gone(self, phrase: phrases.Phrase, names: Names) -> list[Annotation]:
        """Only for a plain question: any other may have ruled out a thing that is still there."""
        if phrase.counts or phrase.conditions or phrase.excluded or phrase.reference:
            return []
        found: list[Annotation] = []
        for thing in phrase.things:
            if name := names.of(thing):
                found += filter(None, [self.history.fate(name)])
            else:
                found += self.history.gone(thing, self._speaker())
        return found

    def rooms(self) -> list[Room]:
        """Without features, they are only numbered."""
        if self._encoder:
            self._catch_up(_PATIENCE_S)
        return self._current_rooms().listed

    def label(self, names: list[str]) -> Array:
        """For each of `grid.occupied()`, the index of the name that fits best; UNLABELLED if no voxel has a feature."""
        from scipy.spatial import KDTree

        cells = self.grid.occupied()["cell"]
        sectors = [sector for sector in self._map.sectors.current() if sector.inside.any()]
        if not (sectors and names):
            return np.full(len(cells), UNLABELLED, np.int32)
        embeddings = self._speaker().embed_classes(names)
        classes = classify(np.concatenate([sector.segments.features @ embeddings.T for sector in sectors]))
        starts = np.cumsum([0, *(len(sector.segments.sizes) for sector in sectors[:-1])])
        members = [
            start + sector.segments.members[sector.inside] for start, sector in zip(starts, sectors, strict=True)
        ]
        tagged = np.concatenate([sector.segments.voxels["cell"][sector.inside] for sector in sectors])
        return np.asarray(classes[np.concatenate(members)[KDTree(tagged).query(cells)[1]]], np.int32)

    def inventory(self, part: int = MAIN) -> list[Entry]:
        """The kinds of thing in the map or a detached part, largest first. The map's are the `semantic_colours`."""
        if not self._encoder:
            return []
        catalogue = self._map if part == MAIN else self._parts[part]
        namings, vocabulary = self._namings(catalogue)
        return list_things(
            namings, vocabulary, {name: len(found) for name, found in catalogue.kinds(vocabulary).items()}
        )

    def semantic_colours(self) -> Array:
        """(N, 3) uint8, for each of `grid.occupied()`."""
        occupied = CellIndex()
        occupied.add(np.ascontiguousarray(self.grid.occupied()["cell"]))
        colours = np.full((occupied.size, 3), UNNAMED_COLOUR, np.uint8)
        if self._encoder:
            namings, vocabulary = self._namings(self._map)
            palette = np.array([colour_of(name) for name in vocabulary.names], np.uint8)
            for naming in namings:
                colours[occupied.find(naming.cells)] = palette[naming.words]
        return colours[1:]

    def _speaker(self) -> Language:
        """For the model that tagged the map, or the configured one until that is known."""
        model = self._encoder or self._config.semantics.model
        if self._language is None or self._language.model != model:
            self._language = Language(model)
        return self._language

    @property
    def _catalogues(self) -> list[Catalogue]:
        return [self._map, *self._parts.values()]

    def _catch_up(self, patience: float) -> None:
        """The map and the parts share the patience."""
        language = self._speaker()
        language.learn(self._names)
        deadline = time.monotonic() + patience
        for catalogue in self._catalogues:
            catalogue.refresh(language, deadline - time.monotonic())

    def _current_rooms(self, hurry: bool = False) -> Rooms:
        """They are found anew for the whole map, and so only as often as takes a small share of the time."""
        start, version = time.monotonic(), (self.grid.revision, self._patch_updates)
        if self._rooms is None or (version != self._rooms_version and not hurry and start >= self._rooms_due):
            language = self._speaker() if self._encoder else None
            self._rooms, self._rooms_version = (
                Rooms(find_rooms(self.grid), self._map, language, self.grid.voxel),
                version,
            )
            self._rooms.rename(self.history.annotations)
            self._rooms_due = start + _ROOMS_PAUSE * (time.monotonic() - start)
        return self._rooms

    def _detached_matches(self, phrase: phrases.Phrase) -> list[DetachedMatch]:
        """An order has no meaning across frames of reference."""
        matches = []
        for id, part in self._parts.items():
            no_rooms = Rooms(RoomMap([], np.zeros((0, 3))), part, None, self.grid.voxel)
            found = Selection(part, self._speaker(), no_rooms, None).find(replace(phrase, order=None))
            matches += [DetachedMatch(id, one.score, one.size, one.last_seen) for one in found]
        return sorted(matches, key=lambda match: -match.score)

    def _describe(self, instances: list[Instance], origin: tuple[float, float] | None) -> list[Match]:
        rooms, matches = self._current_rooms(hurry=True), []
        objects = [one for one in instances if not one.room and one.patches[0] != UNTAGGED]
        ids = dict(zip(objects, self.history.identify(objects, self._identities.identify(objects)), strict=True))
        for one in instances:
            position, room = one.position, rooms.around(one)
            if one.room:
                id, goal = _FIRST_ROOM_ID + room, self._goals.goal_among(one.voxels["point"], rooms[room].position)
            else:
                id, goal = ids.get(one, NO_ID), self._goals.goal(position, one.size)
            matches.append(
                Match(
                    id,
                    one.score,
                    position,
                    one.size,
                    len(one.voxels),
                    one.last_seen,
                    goal,
                    centres=self.grid.centres(one.voxels["cell"]).astype(np.float32),
                    room=rooms[room].name if room else None,
                    distance=None if origin is None else math.dist(origin, position[:2]),
                    picture=picture(one.crop, one.frame) if one.crop else b"",
                )
            )
        return matches

    def _namings(self, catalogue: Catalogue) -> tuple[list[Naming], Vocabulary]:
        self._catch_up(_PATIENCE_S)
        vocabulary = self._speaker().vocabulary
        return catalogue.namings(vocabulary), vocabulary


def _parts_of(detached: list[DetachedMatch]) -> str:
    ids = list(dict.fromkeys(str(one.part) for one in detached))
    more = f" and {len(ids) - _MOST_PARTS_NAMED} more" if len(ids) > _MOST_PARTS_NAMED else ""
    return f"detached part{'s' * (len(ids) > 1)} {', '.join(ids[:_MOST_PARTS_NAMED])}{more}"
