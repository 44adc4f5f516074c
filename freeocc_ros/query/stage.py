"""The query stage: follows the voxels and the patches, and answers text."""

import math
import time
from dataclasses import replace

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.blocks import CellIndex
from freeocc_ros.core.config import Config
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import MAIN
from freeocc_ros.core.paging import pager
from freeocc_ros.core.patches import PatchUpdate
from freeocc_ros.core.updates import UNLABELLED, UNSCALED, BlockUpdate, DetachedUpdate
from freeocc_ros.navigation.goals import GoalFinder
from freeocc_ros.navigation.looks import LookFinder
from freeocc_ros.occupancy.detached import DetachedParts
from freeocc_ros.occupancy.grid import VoxelGrid
from freeocc_ros.query import phrases
from freeocc_ros.query.answers import Answer, DetachedMatch, Entry, Match, Status
from freeocc_ros.query.catalogue import Catalogue
from freeocc_ros.query.instances import Identities, Instance
from freeocc_ros.query.inventory import UNNAMED_COLOUR, Naming, colour_of, list_things
from freeocc_ros.query.labelling import classify
from freeocc_ros.query.language import Language
from freeocc_ros.query.sectors import updated_patches
from freeocc_ros.query.vocabulary import Vocabulary

_PATIENCE_S = 0.05
"""For how long a call goes on starting to segment changed sectors again. The rest are used as they last were."""
_MOST_PARTS_NAMED = 5


class QueryStage:
    """Not thread-safe, except that `load` may run beside the `apply` methods."""

    def __init__(self, config: Config) -> None:
        pager.limit(config.map.memory_budget)
        self.grid = VoxelGrid(config.map.voxel)
        self._patches = PatchUpdate()  # row i is patch i, in the map and in every part
        self._map = Catalogue(self.grid, self._patches)
        self._detached = DetachedParts()
        self._parts: dict[int, Catalogue] = {}
        self._identities = Identities()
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
        self._map.sectors.follow_voxels()

    def apply_detached(self, update: DetachedUpdate) -> None:
        self._detached.apply(update)
        grids = self._detached.grids
        self._parts = {id: self._parts.get(id) or Catalogue(grid, self._patches) for id, grid in grids.items()}
        for part in update.changes:
            self._parts[part.id].sectors.follow_voxels()

    def apply_patches(self, update: PatchUpdate) -> None:
        self._encoder, self._names = update.encoder, update.names
        self._patches = updated_patches(self._patches, update)
        for catalogue in self._catalogues:
            catalogue.sectors.patches_changed(update, self._patches)
        self._identities.forget(update.ids[update.weights == 0])

    def refresh(self) -> bool:
        """Do a short spell of the work that the next answer would need. Returns whether there is more."""
        if self._encoder:
            self._catch_up(_PATIENCE_S)
            self._goals.refresh()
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
        if len(text) > (limit := phrases.MAX_CHARACTERS):
            message = f"The text is over {limit} characters long. Name one thing briefly."
            return Answer(text[:limit], Status.NOT_UNDERSTOOD, message)
        if origin is not None and not np.isfinite(origin).all():
            raise UserError("The place to ask from needs a finite x and y.")
        phrase = phrases.parse(text)
        if phrase is None:
            message = 'The text names nothing. Say what to look for, such as "red cup".'
            return Answer(text, Status.NOT_UNDERSTOOD, message)
        if origin is None and self.grid.position is not None:
            origin = self.grid.position[0], self.grid.position[1]
        answer = self._search(text, phrase, origin, hurry)
        if answer.status in (Status.NOT_SEEN, Status.GONE) and (look := self._looks.next_look()):
            return replace(answer, look=(look.x, look.y, look.yaw))
        return answer

    def _search(self, text: str, phrase: phrases.Phrase, origin: tuple[float, float] | None, hurry: bool) -> Answer:
        if not self._encoder:
            return Answer(text, Status.NOT_SEEN, "Not seen: 0% of the map is tagged so far, or it has geometry only.")
        self._catch_up(0.0 if hurry else _PATIENCE_S)
        (instances, absent), detached = self._map.find(phrase), self._detached_matches(phrase)
        most = self._config.query.max_matches
        if detached and not instances:
            message = f"Seen only in {_parts_of(detached)}. No position or goal until a loop joins it to the map."
            return Answer(text, Status.NOT_SEEN, message, [], detached[:most])
        if not instances:
            tagged = math.floor(100 * self.tagged_share)
            return Answer(text, Status.NOT_SEEN, f"{absent}. {tagged}% of the map is tagged so far.")
        matches = self._describe(instances[:most], origin)
        shown = f", and gave the best {len(matches)}" if len(matches) < len(instances) else ""
        caveat = "" if self.grid.scaled else f" {UNSCALED}"
        also = f" Also seen in {_parts_of(detached)}, with no position in the map." if detached else ""
        return Answer(text, Status.FOUND, f"Found {len(instances)}{shown}.{also}{caveat}", matches, detached[:most])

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
        return list_things(*self._namings(self._map if part == MAIN else self._parts[part])) if self._encoder else []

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
        deadline = time.monotonic() + patience
        for catalogue in self._catalogues:
            catalogue.refresh(language, deadline - time.monotonic())

    def _detached_matches(self, phrase: phrases.Phrase) -> list[DetachedMatch]:
        found = ((id, one) for id, part in self._parts.items() for one in part.find(phrase)[0])
        return sorted(
            (DetachedMatch(id, one.score, one.size, one.last_seen) for id, one in found), key=lambda s: -s.score
        )

    def _describe(self, instances: list[Instance], origin: tuple[float, float] | None) -> list[Match]:
        matches = []
        for id, instance in zip(self._identities.identify(instances), instances, strict=True):
            position, size, voxels = tuple(instance.box.mean(axis=0).tolist()), instance.size, instance.voxels
            centres, goal = self.grid.centres(voxels["cell"]).astype(np.float32), self._goals.goal(position, size)
            match = Match(id, instance.score, position, size, len(voxels), instance.last_seen, goal, centres)
            matches.append(replace(match, distance=None if origin is None else math.dist(origin, position[:2])))
        return matches

    def _namings(self, catalogue: Catalogue) -> tuple[list[Naming], Vocabulary]:
        catalogue.refresh(self._speaker(), _PATIENCE_S)
        vocabulary = self._speaker().grown(self._names)
        return catalogue.namings(vocabulary), vocabulary


def _parts_of(detached: list[DetachedMatch]) -> str:
    ids = list(dict.fromkeys(str(one.part) for one in detached))
    more = f" and {len(ids) - _MOST_PARTS_NAMED} more" if len(ids) > _MOST_PARTS_NAMED else ""
    return f"detached part{'s' * (len(ids) > 1)} {', '.join(ids[:_MOST_PARTS_NAMED])}{more}"
