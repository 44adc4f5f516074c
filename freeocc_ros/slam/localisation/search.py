"""Global localisation. A pose is taken only if the map bears it out, and every other place has been ruled out."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.poses import Pose, separation, transform
from freeocc_ros.slam.localisation.matching import Registration, Support, judge, register, slide
from freeocc_ros.slam.localisation.surfels import Scan, SurfaceMap, moved_surfels
from freeocc_ros.slam.localisation.voting import Peaks, Voter
from freeocc_ros.slam.rigid import Gap, exceeds, from_twist

_SAME_PLACE = (0.3, math.radians(8.0))
_ROUGH, _FINE = (2, 2, 1), (1,) * 6
_FEWEST_TRIED, _AREA_PER_TRY = 40, 4.0
_TRIED_NEAR_A_HINT = 10
_SURROUNDINGS_M = 3.0
_SLIDE_CELLS = 7
_ONE_ROOM_M2 = 40
# The least surfels that agree, and their least share.
_BY_SHAPE_NEAR_A_HINT, _BY_SHAPE = (400, 0.8), (1200, 0.85)


@dataclass(frozen=True)
class Hint:
    """Where a level scan is said to lie."""

    x: float
    y: float
    yaw: float
    tolerance: Gap

    def admits(self, places: Array) -> Array:
        """Of (..., 4) places, as in Peaks."""
        near = np.hypot(places[..., 0] - self.x, places[..., 1] - self.y) <= self.tolerance[0]
        return np.asarray(near & (np.cos(places[..., 3] - self.yaw) >= math.cos(min(self.tolerance[1], math.pi))))


@dataclass(frozen=True)
class Hypothesis:
    registration: Registration
    support: Support
    votes: float = 0.0
    recognised: bool = False  # by an old view's corners and texture

    @property
    def pose(self) -> Pose:
        return self.registration.pose

    @property
    def score(self) -> float:
        support = self.support
        return support.agreed - support.conflicting + 25.0 * support.correlations

    def convincing(self, hinted: bool) -> bool:
        support = self.support
        if self.recognised:
            return support.conflicting <= max(support.agreed, 20) and not support.other_texture
        if self.registration.open.size or support.outweighed:
            return False
        agreed, share = _BY_SHAPE_NEAR_A_HINT if hinted else _BY_SHAPE
        plain = support.patches * 100 < support.agreed and not support.other_texture
        return support.recognised or (plain and support.agreed >= agreed and support.shape >= share)

    def rules_out(self, other: "Hypothesis") -> bool:
        """Only by what speaks against the other. That less speaks for it may be because less of its room was mapped."""
        ours, theirs = self.support, other.support
        if other.recognised and other.convincing(False) and theirs.unlike <= ours.unlike + 5:
            return False
        unlike = theirs.unlike - theirs.patches * ours.unlike / max(ours.patches, 1)
        by_texture = (ours.same_texture or self.recognised) and (
            unlike >= max(4.0, 0.15 * theirs.patches) or theirs.texture < min(0.3, 0.5 * ours.texture)
        )
        # Furniture gets moved, so a few conflicts more say nothing.
        by_shape = theirs.conflicting - ours.conflicting > max(80.0, 0.15 * ours.agreed)
        return (
            by_texture
            or by_shape
            or (other.score < 0.35 * self.score and (theirs.outweighed or not theirs.same_texture))
        )


@dataclass(frozen=True)
class Outcome:
    found: Hypothesis | None = None
    ambiguous: bool = False  # two places fit


class Search:
    def __init__(self, surface: SurfaceMap) -> None:
        self._surface, self._voter = surface, Voter(surface)

    def run(
        self, scan: Scan, level: Pose, hint: Hint | None = None, recognise: Callable[[], list[Pose]] = list
    ) -> Outcome:
        """`level` turns the scan's axes so that z is up. If the surfaces find nothing, `recognise` asks old views."""
        levelled = moved_surfels(scan.surfels, level)
        heights = self._voter.heights(levelled)
        peaks = self._voter.peaks(levelled, heights)
        tried, untried_votes = self._chosen(peaks, hint)
        guesses = [(peaks.places[row], float(peaks.votes[row])) for row in tried]
        guesses += [(np.array([hint.x, hint.y, z, hint.yaw]), 0.0) for z in heights] if hint else []
        found = [self._refined(scan, _pose_at(place) @ level, votes) for place, votes in guesses]
        outcome = self._decide(found, level, hint, untried_votes)
        if not (outcome.found or outcome.ambiguous) and (poses := recognise()):
            found += [self._recognised(scan, pose) for pose in poses]
            outcome = self._decide(found, level, hint, untried_votes)
        if outcome.found:
            outcome = self._decide(found + self._twins(scan, outcome.found.pose), level, hint, untried_votes)
        return outcome

    def _twins(self, scan: Scan, pose: Pose) -> list[Hypothesis]:
        """The scan, wherever the map repeats its surroundings. Its own peak there may hide beside a higher one."""
        surfels, centre = self._surface.surfels, transform(pose, scan.surfels[:, :3].mean(axis=0))
        around = surfels[np.linalg.norm(surfels[:, :3] - centre, axis=1) < _SURROUNDINGS_M]
        to_camera = _pose_at(np.array([*-pose[:3, 3], 0.0]))
        around = moved_surfels(around, to_camera)
        places = self._voter.peaks(around, self._voter.heights(around) or [float(pose[2, 3])]).places
        count = _FEWEST_TRIED // 2 + int(self._voter.area / _AREA_PER_TRY) // 2
        return [self._refined(scan, _pose_at(place) @ to_camera @ pose, 0.0) for place in places[:count]]

    def _decide(self, found: list[Hypothesis], level: Pose, hint: Hint | None, untried_votes: float) -> Outcome:
        found = _distinct(sorted(found, key=lambda one: -one.score))
        hinted = [one for one in found if hint and hint.admits(_place_of(one.pose @ level.T))]
        if best := next((one for one in hinted if one.convincing(hinted=True)), None):
            outdone = any(one.convincing(False) and one.rules_out(best) for one in found if one is not best)
            if not outdone and _alone(best, hinted):
                return Outcome(best)
        if not (best := next((one for one in found if one.convincing(hinted=False)), None)):
            return Outcome()
        if not _alone(best, found):
            return Outcome(ambiguous=True)
        # A twin would have about as many votes, and so would have been tried.
        return Outcome(best if untried_votes < 0.85 * best.votes or self._voter.area < _ONE_ROOM_M2 else None)

    def _refined(self, scan: Scan, guess: Pose, votes: float) -> Hypothesis:
        surface = self._surface
        found = register(surface, scan[:: 1 + len(scan) // 400], guess, _ROUGH)
        support = judge(surface, scan, found.pose)
        if support.shape > 0.35 or support.texture > 0.3:
            found = register(surface, scan, found.pose, _FINE)
            if found.open.size and support.patches >= 4:
                found = slide(surface, scan, found, _SLIDE_CELLS)
            support = judge(surface, scan, found.pose)
        return Hypothesis(found, support, votes)

    def _recognised(self, scan: Scan, pose: Pose) -> Hypothesis:
        found = Registration(pose, np.eye(6) / 0.03**2, np.zeros((6, 0)))
        return Hypothesis(found, judge(self._surface, scan, pose), recognised=True)

    def _chosen(self, peaks: Peaks, hint: Hint | None) -> tuple[list[int], float]:
        """The rows of the peaks to try, and the most votes of any other."""
        votes = np.append(peaks.votes, 0.0)
        count = min(_FEWEST_TRIED + int(self._voter.area / _AREA_PER_TRY), int((votes > 0.5 * votes[0]).sum()))
        near = np.flatnonzero(hint.admits(peaks.places))[:_TRIED_NEAR_A_HINT].tolist() if hint else []
        return sorted({*range(count), *near}), float(votes[count])


def _alone(best: Hypothesis, among: list[Hypothesis]) -> bool:
    return all(best.rules_out(other) for other in among if other is not best)


def _distinct(hypotheses: list[Hypothesis]) -> list[Hypothesis]:
    """The first at each place, with the votes and the recognition of any there."""
    kept: list[Hypothesis] = []
    positions = np.zeros((len(hypotheses), 3))
    for one in hypotheses:
        near = np.flatnonzero(np.abs(positions[: len(kept)] - one.pose[:3, 3]).max(axis=1) < _SAME_PLACE[0]).tolist()
        same = next((row for row in near if not exceeds(separation(kept[row].pose, one.pose), _SAME_PLACE)), None)
        if same is None:
            positions[len(kept)] = one.pose[:3, 3]
            kept.append(one)
        else:
            better = one if one.recognised and kept[same].registration.open.size else kept[same]
            votes, recognised = max(one.votes, kept[same].votes), one.recognised or kept[same].recognised
            kept[same] = replace(better, votes=votes, recognised=recognised)
    return kept


def _pose_at(place: Array) -> Pose:
    return from_twist(np.array([0.0, 0.0, place[3], *place[:3]]))


def _place_of(level_pose: Pose) -> Array:
    return np.array([*level_pose[:3, 3], yaw_of(level_pose)])


def yaw_of(pose: Pose) -> float:
    """Of its x axis."""
    return math.atan2(pose[1, 0], pose[0, 0])
