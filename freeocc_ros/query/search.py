"""From a text's fit with each segment of a sector to separate objects."""

from dataclasses import replace

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled
from freeocc_ros.core.patches import PatchUpdate, products
from freeocc_ros.query import colours
from freeocc_ros.query.instances import Instance
from freeocc_ros.query.phrases import Thing
from freeocc_ros.query.scoring import Background, lowered, object_fit, score
from freeocc_ros.query.sectors import Sector
from freeocc_ros.query.vocabulary import Vocabulary

_PART = 0.72  # of the z-score of an object's best segment, for a neighbour to be part of it
_OWN_PART = 0.75  # and of that of its best patches, for a patch to stay in it
_CORE_VOXELS, _CORE_SHARE = 8, 0.05  # the best patches hold at least these, so that one lucky voxel sets no bar
_BEST_SHARE = 0.2  # an object is scored by this share of its voxels
_FEWEST_VOXELS = 4
_BENEFIT_OF_DOUBT = 1.2  # about the most that crops and evidence add to a fit
_SEAMLESS, _USUAL_CONTINUITY = 20.0, 0.03
"""Features spill onto what a thing stands on, and stay when it goes. So a match that nothing sets off loses by that."""
_MOSTLY = 0.6  # of an object's voxels, for it to be of a colour as a whole
_MISMATCH = 6.0  # what an object would lose if adjectives took all of its noun's z-score
_INSIDE_SHARE = 0.2  # of an object's voxels, for a sector to report it


class Search:
    def __init__(self, sector: Sector, vocabulary: Vocabulary) -> None:
        self._sector = sector
        self.background = Background(sector.segments.features, vocabulary)
        self._crop_background = Background(sector.crops.embeddings, vocabulary) if sector.crops.crops else None

    def find(self, patches: PatchUpdate, thing: Thing, embedding: Array, least: float) -> list[Instance]:
        """The objects that score more than `least`. Row i of `patches` is patch i."""
        sector, segments, background = self._sector, self._sector.segments, self.background
        cosines = products(segments.codes, segments.scales, np.arange(len(segments.sizes)), embedding)
        z_scores, fits = background.z_scores(cosines), background.fits(cosines, thing.is_description)
        seeds = np.flatnonzero(score(fits + _BENEFIT_OF_DOUBT) > least)
        if not len(seeds):
            return []
        seeds = seeds[np.argsort(-z_scores[seeds], kind="stable")]
        owners = _grow(seeds, z_scores.astype(np.float64), segments.links.first, segments.links.second, _PART)
        rows = np.flatnonzero((owners >= 0)[segments.members])
        owner_of_row, found = owners[segments.members[rows]], []
        crop_fits = np.zeros(0)
        if self._crop_background:
            crop_fits = self._crop_background.fits(sector.crops.embeddings @ embedding, thing.is_description)
        for owner in np.unique(owners[owners >= 0]):
            own = _trim(rows[owner_of_row == owner], sector, patches, background, embedding)
            if len(own) >= _FEWEST_VOXELS and sector.inside[own].mean() > _INSIDE_SHARE:
                best = np.sort(fits[segments.members[own]])[-max(_FEWEST_VOXELS, int(_BEST_SHARE * len(own))) :]
                fit = float(best.mean()) - _SEAMLESS * max(segments.continuity(own) - _USUAL_CONTINUITY, 0.0)
                found.append(self._confirmed(segments.voxels.take(own), fit, patches.weights, crop_fits))
        return [one for one in found if one.score > least]

    def narrow(self, instance: Instance, thing: Thing, noun: Array, text: Array) -> Instance | None:
        """What is left of a noun's object, given the embeddings of the noun and of the text with its adjectives."""
        segments, is_minor_part = self._sector.segments, False
        if thing.colour:
            coloured = colours.are(thing.colour, instance.voxels["colour"])
            is_minor_part = bool(coloured.mean() < colours.LEAST_SHARE)
            if is_minor_part and coloured.sum() < _FEWEST_VOXELS:
                return None
            if coloured.mean() < _MOSTLY:  # it may be two things that touch
                instance = replace(instance, voxels=instance.voxels[coloured])
        own = segments.members[np.isin(segments.voxels["patch"], instance.patches)]
        bare, whole = (
            self.background.z_scores(products(segments.codes, segments.scales, own, one), own).mean()
            for one in (noun, text)
        )
        if is_minor_part and whole <= bare:  # the model must then see the colour too
            return None
        loss = max(0.0, float(1 - whole / bare))
        value = lowered(instance.score, _MISMATCH * loss)
        return replace(instance, score=value) if value > 0.5 else None

    def _confirmed(self, voxels: Array, fit: float, weights: Array, crop_fits: Array) -> Instance:
        """`weights` are those of all patches."""
        crops, voxel = self._sector.crops, self._sector.voxel
        framing, evidence = crops.frame(voxels["patch"]), float(weights[np.unique(voxels["patch"])].sum()) * voxel**2
        framings = framing.shares * framing.fills
        value = float(score(object_fit(fit, evidence, crop_fits[framing.rows], framings)))
        if not len(framings):
            return Instance(value, voxels, voxel)
        best = int(framings.argmax())
        return Instance(value, voxels, voxel, crops.crops[framing.rows[best]], framing.boxes[best])


def _trim(rows: Array, sector: Sector, patches: PatchUpdate, background: Background, embedding: Array) -> Array:
    """Pooling carries a thing's feature over what it stands on. The patches' own features show where it ends."""
    segments = sector.segments
    ids, patch_of_row = np.unique(segments.voxels["patch"][rows].astype(np.int64), return_inverse=True)
    cosines = products(patches.codes, patches.scales, ids, embedding)
    z_scores = background.z_scores(cosines[patch_of_row], segments.members[rows])
    best = np.sort(z_scores)[-max(_CORE_VOXELS, int(_CORE_SHARE * len(rows))) :]
    return np.asarray(rows[z_scores >= _OWN_PART * best[0]])


@compiled
def _grow(seeds: Array, z_scores: Array, first: Array, second: Array, part: float) -> Array:
    """Each segment's seed, or -1. Seeds come best first; one that grows into a better one is only its fringe."""
    starts, targets = np.concatenate((first, second)), np.concatenate((second, first))
    lowest = part * z_scores[seeds[-1]]
    useful = np.flatnonzero((z_scores[starts] >= lowest) & (z_scores[targets] >= lowest))
    useful = useful[np.argsort(starts[useful])]
    targets, bounds = targets[useful], np.searchsorted(starts[useful], np.arange(len(z_scores) + 1))
    owners, taken = np.full(len(z_scores), -1), np.full(len(z_scores), -1)
    for seed in seeds:
        if taken[seed] >= 0:
            continue
        members, fringe, taken[seed] = [seed], False, seed
        for member in members:
            for other in targets[bounds[member] : bounds[member + 1]]:
                if z_scores[other] >= part * z_scores[seed]:
                    fringe |= taken[other] >= 0 and taken[other] != seed
                    if taken[other] < 0:
                        taken[other] = seed
                        members.append(other)
        for member in members:
            owners[member] = -1 if fringe else seed
    return owners
