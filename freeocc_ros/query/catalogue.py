"""What has been worked out about the voxels of one frame of reference: the map's, or a detached part's."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.patches import PatchUpdate
from freeocc_ros.core.updates import VOXEL
from freeocc_ros.occupancy.grid import VoxelGrid
from freeocc_ros.query.crops import CropIndex
from freeocc_ros.query.instances import Instance, distinct
from freeocc_ros.query.inventory import Naming, name_things
from freeocc_ros.query.language import Language
from freeocc_ros.query.phrases import Thing, singular
from freeocc_ros.query.search import Search
from freeocc_ros.query.sectors import Sector, Sectors
from freeocc_ros.query.vocabulary import Vocabulary

FOUND_ABOVE = 0.5

_REMEMBERED_THINGS = 128  # more than an inventory names


@dataclass
class _Findings:
    """Of one version of a sector."""

    search: Search
    find: Callable[[Thing, float], list[Instance]]
    namings: dict[Vocabulary, Naming] = field(default_factory=dict)


class Catalogue:
    """It speaks of the sectors as the last `refresh` left them."""

    def __init__(self, grid: VoxelGrid, patches: PatchUpdate) -> None:
        self.sectors = Sectors(grid, patches)
        self._findings: dict[Sector, _Findings] = {}
        self._language: Language

    @property
    def crops(self) -> CropIndex:
        return self.sectors.crops

    def refresh(self, language: Language, patience: float) -> None:
        earlier, sectors, self._language = self._findings, self.sectors.current(patience), language
        self._findings = {sector: earlier.get(sector) or self._study(sector, language) for sector in sectors}

    def find(self, thing: Thing, least: float = FOUND_ABOVE) -> list[Instance]:
        """The objects that fit, best first. The noun alone finds them, and each adjective can only rule some out."""
        noun = Thing(thing.noun)
        searches: dict[Instance, Search] = {}
        for one in self._findings.values():
            searches |= dict.fromkeys(one.find(noun, least), one.search)
        found = distinct(list(searches))
        if found and thing != noun:
            embeddings = self._language.embed(noun.prompt), self._language.embed(thing.prompt)
            narrowed = (searches[one].narrow(one, thing, *embeddings) for one in found)
            found = sorted(filter(None, narrowed), key=lambda one: -one.score)
        return found

    def kinds(self, vocabulary: Vocabulary) -> dict[str, list[Instance]]:
        """The words that fit some surface better than any other does, with what asking for each finds."""
        words = np.unique(np.concatenate([np.zeros(0, int), *(naming.words for naming in self.namings(vocabulary))]))
        found = {vocabulary.names[word]: self.find(Thing(singular(vocabulary.names[word]))) for word in words}
        return {name: instances for name, instances in found.items() if instances}

    def namings(self, vocabulary: Vocabulary) -> list[Naming]:
        for sector, one in self._findings.items():
            if vocabulary not in one.namings:
                one.namings = {vocabulary: name_things(sector, one.search.background, vocabulary)}
        return [one.namings[vocabulary] for one in self._findings.values()]

    def patches(self) -> tuple[Array, Array]:
        """One VOXEL of each patch, by rising id, and how surely it is a thing and not the building, from 0 to 1."""
        voxels, contents = [np.zeros(0, VOXEL)], [np.zeros(0)]
        for sector, one in self._findings.items():
            rows = np.flatnonzero(sector.inside)
            rows = rows[np.unique(sector.segments.voxels["patch"][rows], return_index=True)[1]]
            voxels.append(sector.segments.voxels[rows])
            contents.append(one.search.background.contents[sector.segments.members[rows]])
        firsts = np.unique(np.concatenate([own["patch"] for own in voxels]), return_index=True)[1]
        return np.concatenate(voxels)[firsts], np.concatenate(contents)[firsts]

    def _study(self, sector: Sector, language: Language) -> _Findings:
        search, sectors = Search(sector, language.background), self.sectors

        @functools.lru_cache(_REMEMBERED_THINGS)
        def find(thing: Thing, least: float) -> list[Instance]:
            return search.find(sectors.patches, thing, language.embed(thing.prompt), least)

        return _Findings(search, find)
