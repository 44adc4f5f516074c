"""What has been worked out about the voxels of one frame of reference: the map's, or a detached part's."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

from freeocc_ros.core.patches import PatchUpdate
from freeocc_ros.occupancy.grid import VoxelGrid
from freeocc_ros.query import relations
from freeocc_ros.query.instances import Instance, distinct
from freeocc_ros.query.inventory import Naming, name_things
from freeocc_ros.query.language import Language
from freeocc_ros.query.phrases import Phrase, Thing
from freeocc_ros.query.scoring import Background
from freeocc_ros.query.search import search
from freeocc_ros.query.sectors import Sector, Sectors
from freeocc_ros.query.vocabulary import Vocabulary

FOUND_ABOVE = 0.5

_FAINT = 0.25
"""A landmark need only score this: plain ones, such as walls, seldom score more."""
_REMEMBERED_THINGS = 16


@dataclass
class _Findings:
    """Of one version of a sector."""

    sector: Sector
    background: Background
    find: Callable[[Thing, float], list[Instance]]
    namings: dict[Vocabulary, Naming] = field(default_factory=dict)


class Catalogue:
    """It speaks of the sectors as the last `refresh` left them."""

    def __init__(self, grid: VoxelGrid, patches: PatchUpdate) -> None:
        self.sectors = Sectors(grid, patches)
        self._findings: dict[Sector, _Findings] = {}

    def refresh(self, language: Language, patience: float) -> None:
        earlier, sectors = self._findings, self.sectors.current(patience)
        self._findings = {sector: earlier.get(sector) or self._study(sector, language) for sector in sectors}

    def find(self, phrase: Phrase) -> tuple[list[Instance], str]:
        """The objects that fit, best first, and what to say if there are none."""
        instances = self._find(phrase.thing, FOUND_ABOVE)
        if not (instances and phrase.relation and phrase.landmark):
            return instances, "Not seen"
        landmarks = self._find(phrase.landmark, _FAINT)
        instances = [one for one in instances if any(relations.holds(phrase.relation, one, at) for at in landmarks)]
        return instances, "Seen, but not in that place" if landmarks else "Seen, but the thing to find it by is not"

    def namings(self, vocabulary: Vocabulary) -> list[Naming]:
        for one in self._findings.values():
            if vocabulary not in one.namings:
                one.namings = {vocabulary: name_things(one.sector, one.background, vocabulary)}
        return [one.namings[vocabulary] for one in self._findings.values()]

    def _study(self, sector: Sector, language: Language) -> _Findings:
        background, sectors = Background(sector.segments.features, language.background), self.sectors

        @functools.lru_cache(_REMEMBERED_THINGS)
        def find(thing: Thing, least: float) -> list[Instance]:
            return search(sector, sectors.patches, background, thing, language.embed(thing.prompt), least)

        return _Findings(sector, background, find)

    def _find(self, thing: Thing, least: float) -> list[Instance]:
        return distinct([instance for one in self._findings.values() for instance in one.find(thing, least)])
