"""The query stage: follows the voxels and the patches, and answers text."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config import Config
from freeocc_ros.core.paging import pager
from freeocc_ros.core.patches import PatchUpdate
from freeocc_ros.core.updates import UNLABELLED, UNSCALED, VoxelUpdate
from freeocc_ros.occupancy.grid import VoxelGrid
from freeocc_ros.query import phrases, relations
from freeocc_ros.query.answers import Answer, Entry, Match
from freeocc_ros.query.goals import GoalFinder
from freeocc_ros.query.instances import Identities, Instance, distinct
from freeocc_ros.query.inventory import UNNAMED_COLOUR, Naming, colour_of, list_things, name_things
from freeocc_ros.query.labelling import classify
from freeocc_ros.query.language import Language
from freeocc_ros.query.scoring import Background
from freeocc_ros.query.search import search
from freeocc_ros.query.sectors import Sector, Sectors
from freeocc_ros.query.vocabulary import Vocabulary

FOUND_ABOVE = 0.5

_PATIENCE_S = 0.05
"""For how long a call goes on starting to segment changed sectors again. The rest are used as they last were."""
_FAINT = 0.25
"""A landmark need only score this: plain ones, such as walls, seldom score more."""
_REMEMBERED_THINGS = 16


@dataclass
class _Findings:
    """What has been worked out about one version of a sector."""

    sector: Sector
    background: Background
    find: Callable[[phrases.Thing, float], list[Instance]]
    namings: dict[Vocabulary, Naming] = field(default_factory=dict)


class QueryStage:
    """Not thread-safe, except that `load` may run beside the two `apply` methods."""

    def __init__(self, config: Config) -> None:
        pager.limit(config.map.memory_budget)
        self.grid = VoxelGrid(config.map.voxel)
        self._sectors = Sectors(self.grid)
        self._identities = Identities()
        self._findings: dict[Sector, _Findings] = {}
        self._language: Language | None = None
        self._encoder = ""
        self._names: list[str] = []
        self.configure(config)

    def configure(self, config: Config) -> None:
        self._config = config
        self._goals = GoalFinder(self.grid, config.robot)

    def load(self) -> None:
        """Load the text encoder now, rather than at the first text that needs it."""
        self._speaker().warm_up()

    def apply_voxels(self, update: VoxelUpdate) -> None:
        complete = update.complete or update.voxel != self.grid.voxel
        self.grid.apply(update)
        self._sectors.voxels_changed(update.voxels["cell"], complete)

    def apply_patches(self, update: PatchUpdate) -> None:
        self._encoder, self._names = update.encoder, update.names
        self._sectors.patches_changed(update)
        self._identities.forget(update.ids[update.weights == 0])

    def refresh(self) -> bool:
        """Do a short spell of the work that the next answer would need. Returns whether there is more."""
        if self._encoder:
            self._current(_PATIENCE_S)
            self._goals.refresh()
        return bool(self._encoder) and self._sectors.behind

    @property
    def tagged_share(self) -> float:
        """Of the occupied voxels, those that have a feature."""
        sectors = self._sectors.current(patience=0.0)
        return sum(int(sector.inside.sum()) for sector in sectors) / max(1, sum(sector.occupied for sector in sectors))

    def ask(self, text: str, hurry: bool = False) -> Answer:
        """With `hurry`, segments are taken as the last `refresh` left them."""
        if len(text) > phrases.MAX_CHARACTERS:
            limit = phrases.MAX_CHARACTERS
            return Answer(text[:limit], False, f"The text is over {limit} characters long. Name one thing briefly.")
        phrase = phrases.parse(text)
        if phrase is None:
            return Answer(text, False, 'The text names nothing. Say what to look for, such as "red cup".')
        if not self._encoder:
            return Answer(text, False, "Not seen: 0% of the map is tagged so far, or it has geometry only.")
        findings = self._current(0.0 if hurry else _PATIENCE_S)
        instances, absent = self._find(findings, phrase.thing), "Not seen"
        if instances and phrase.relation and phrase.landmark:
            landmarks = self._find(findings, phrase.landmark, _FAINT)
            instances = [one for one in instances if any(relations.holds(phrase.relation, one, at) for at in landmarks)]
            absent = "Seen, but not in that place" if landmarks else "Seen, but the thing to find it by is not"
        if not instances:
            return Answer(text, False, f"{absent}. {math.floor(100 * self.tagged_share)}% of the map is tagged so far.")
        matches = self._describe(instances[: self._config.query.max_matches])
        shown = f", and gave the best {len(matches)}" if len(matches) < len(instances) else ""
        caveat = "" if self.grid.scaled else f" {UNSCALED}"
        return Answer(text, True, f"Found {len(instances)}{shown}.{caveat}", matches)

    def label(self, names: list[str]) -> Array:
        """For each of `grid.occupied()`, the index of the name that fits best; UNLABELLED if no voxel has a feature."""
        from scipy.spatial import KDTree

        cells = self.grid.occupied()["cell"]
        sectors = [sector for sector in self._sectors.current() if sector.inside.any()]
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

    def inventory(self) -> list[Entry]:
        """The kinds of thing in the map, largest first. It is also the legend of `semantic_colours`."""
        return list_things(*self._namings()) if self._encoder else []

    def semantic_colours(self) -> Array:
        """(N, 3) uint8, for each of `grid.occupied()`."""
        colours = np.full((self.grid.cells.size, 3), UNNAMED_COLOUR, np.uint8)
        if self._encoder:
            namings, vocabulary = self._namings()
            palette = np.array([colour_of(name) for name in vocabulary.names], np.uint8)
            for naming in namings:
                colours[self.grid.cells.find(naming.cells)] = palette[naming.words]
        return colours.take(self.grid.cells.find(np.ascontiguousarray(self.grid.occupied()["cell"])), axis=0)

    def _speaker(self) -> Language:
        """For the model that tagged the map, or the configured one until that is known."""
        model = self._encoder or self._config.semantics.model
        if self._language is None or self._language.model != model:
            self._language = Language(model)
        return self._language

    def _current(self, patience: float) -> list[_Findings]:
        language, earlier = self._speaker(), self._findings
        sectors = self._sectors.current(patience)
        self._findings = {sector: earlier.get(sector) or self._study(sector, language) for sector in sectors}
        return list(self._findings.values())

    def _study(self, sector: Sector, language: Language) -> _Findings:
        background = Background(sector.segments.features, language.background)

        @functools.lru_cache(_REMEMBERED_THINGS)
        def find(thing: phrases.Thing, least: float) -> list[Instance]:
            return search(sector, self._sectors.patches, background, thing, language.embed(thing.prompt), least)

        return _Findings(sector, background, find)

    def _find(self, findings: list[_Findings], thing: phrases.Thing, least: float = FOUND_ABOVE) -> list[Instance]:
        return distinct([one for part in findings for one in part.find(thing, least)])

    def _describe(self, instances: list[Instance]) -> list[Match]:
        matches = []
        for id, instance in zip(self._identities.identify(instances), instances, strict=True):
            low, high = instance.box
            position, size = tuple(((low + high) / 2).tolist()), tuple((high - low).tolist())
            voxels = instance.voxels
            centres = self.grid.centres(voxels["cell"]).astype(np.float32)
            last_seen, goal = float(voxels["last_seen"].max()), self._goals.goal(position, size)
            matches.append(Match(id, instance.score, position, size, len(voxels), last_seen, goal, centres))
        return matches

    def _namings(self) -> tuple[list[Naming], Vocabulary]:
        findings, vocabulary = self._current(_PATIENCE_S), self._speaker().grown(self._names)
        for part in findings:
            if vocabulary not in part.namings:
                part.namings = {vocabulary: name_things(part.sector, part.background, vocabulary)}
        return [part.namings[vocabulary] for part in findings], vocabulary
