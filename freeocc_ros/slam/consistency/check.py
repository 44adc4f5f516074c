"""Holds an input's first overlapping views against each other, until they have shown it to be right or wrong."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config.input import InputConfig
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import Pose, separation
from freeocc_ros.slam.alignment.overlap import Overlap
from freeocc_ros.slam.consistency.mistakes import usual_mistakes
from freeocc_ros.slam.consistency.pairs import AS_GIVEN, Correction, Sample, ViewPair, match_views

_TURN = math.radians(12.0)  # between the views of a pair,
_TRAVEL = 0.12  # or this share of the scene's distance,
_TRAVEL_M = (0.1, 0.25)  # within these bounds, since the depth may be in a wrong unit
_TOLERANCE = (0.012, 0.08)  # image widths, or this share of the flow
_TRACKED_TOLERANCE = 0.005
_GROSS = (0.04, 0.4)
_RIVALS = {
    "travel": [Correction(depth_scale=scale) for scale in (0.8, 1.25)],
    "turn": [Correction(focal_scale=(scale, scale)) for scale in (0.8, 1.25)],
}
_TO_PASS = 3  # pairs of each kind of motion that agree, and would agree less under that kind's rivals
_TO_REFUSE, _TO_REFUSE_AT_THE_END = 10, 3  # pairs that do not
_BURST, _REST_S = 6, 0.4  # after so many of those they are spaced out, so that a brief fault cannot supply them all
_MOST_PAIRS = 40  # tried, matched or not
_SMALLEST_PX = 64
_UNEXPLAINED = (
    "Check that the poses are this camera's, in metres and on the images' clock, and check input.depth_unit and "
    "input.camera_info. To do without the poses, pass --poses track."
)


class ConsistencyCheck:
    """Only the motion between nearby views counts, so drift does not, and a jump spoils a single pair.

    A turn says nothing of the depth's unit, and driving straight nothing of the focal length. So both are waited for.
    """

    def __init__(self, config: InputConfig, live: bool = False) -> None:
        """A `live` refusal comes sooner, since frames are being fused meanwhile and it can be lifted."""
        self._config, self._live = config, live
        self._last: tuple[Sample, Pose] | None = None  # with its outside pose, or else the tracker's
        self._pairs: list[ViewPair] = []
        self._agreed: Counter[str] = Counter()  # by kind of motion
        self._wanted = set(_RIVALS) if config.check_consistency else set()
        self._tried = self._disagreed = 0
        self._disagreed_at = 0.0
        self._refusal = ""

    def observe(self, frame: Frame, tracked: Pose | None) -> None:
        """Raises `UserError` once the views disagree, and for every frame until they agree again."""
        pose = next((each for each in (frame.map_pose, frame.odometry_pose, tracked) if each is not None), None)
        if self._wanted and pose is not None and frame.depth is not None:
            self._advance(frame, frame.depth, pose)
        if self._refusal:
            raise UserError(self._refusal)

    def finish(self) -> None:
        """A short input is judged by the few pairs that it has."""
        self._conclude()
        if self._refusal:
            raise UserError(self._refusal)

    def _conclude(self) -> None:
        if self._wanted and self._mostly_disagree():
            self._refusal = self._refusal or self._diagnose(_TO_REFUSE_AT_THE_END, _TO_REFUSE_AT_THE_END)
        if not self._refusal:
            self._wanted = set()

    def _mostly_disagree(self) -> bool:
        """Whether a few pairs are enough. By odometry alone they are not, as it may be that rough."""
        frame = self._last[0].frame if self._last else None
        by_odometry = frame is not None and frame.map_pose is None and frame.odometry_pose is not None
        fewest = _BURST + 1 if by_odometry else _TO_REFUSE_AT_THE_END
        return self._disagreed >= max(fewest, len(self._pairs) / 2, self._tried / 3)

    def _advance(self, frame: Frame, depth: Array, pose: Pose) -> None:
        last, kinds = None, set()
        if self._last and self._last[0].frame.camera == frame.camera:
            last, (metres, angle) = self._last[0], separation(self._last[1], pose)
            moved = {"travel": metres > np.clip(_TRAVEL * last.distance, *_TRAVEL_M), "turn": angle > _TURN}
            if not (kinds := {kind for kind in moved if moved[kind]}):
                return
        sample = Sample(frame, depth)
        if not sample.distance or min(depth.shape) < _SMALLEST_PX:
            return
        self._last = sample, pose
        resting = self._disagreed >= _BURST and abs(frame.stamp - self._disagreed_at) < _REST_S
        if last and kinds & self._wanted and not resting:
            self._tried += 1
            if pair := match_views(last, sample):
                self._judge(_with_poses(pair, last.frame, frame), kinds, frame.stamp)
            if self._tried >= _MOST_PAIRS:
                self._conclude()

    def _judge(self, pair: ViewPair, kinds: set[str], stamp: float) -> None:
        self._pairs = [*self._pairs[-_MOST_PAIRS:], pair]
        if (misfit := pair.misfit()) <= _tolerance(pair):
            self._agreed.update(
                kind for kind in kinds if all(pair.misfit(rival) > 0.99 * misfit for rival in _RIVALS[kind])
            )
            self._wanted -= {kind for kind in kinds if self._agreed[kind] >= _TO_PASS}
            latest = self._pairs[-(_TO_PASS if self._live else _TO_REFUSE) :]
            if self._refusal and all(each.misfit() <= _tolerance(each) for each in latest):
                self._refusal = ""
        else:
            self._disagreed, self._disagreed_at = self._disagreed + 1, stamp
            if self._disagreed % _TO_REFUSE == 0 and not self._refusal:
                self._refusal = self._diagnose(_TO_REFUSE, 2 * _TO_REFUSE)
            elif self._live and self._disagreed <= _BURST and self._mostly_disagree() and not self._refusal:
                self._refusal = self._diagnose(_TO_REFUSE_AT_THE_END, 2 * _TO_REFUSE)
        if self._refusal:
            self._wanted = set(_RIVALS)

    def _diagnose(self, fewest: int, fewest_unexplained: int) -> str:
        """Empty unless one mistake explains the disagreement, or that is gross and nearly everywhere."""
        assert self._last is not None
        pairs, frame = self._pairs, self._last[0].frame
        given, tolerances = np.array([[pair.misfit(), _tolerance(pair)] for pair in pairs]).T
        wrong, explanations = given > tolerances, []
        for mistake in usual_mistakes(pairs, frame, self._config):
            misfits = np.array([pair.misfit(mistake.correction) for pair in pairs])
            mended = misfits < np.maximum(
                np.minimum(0.7 * given, 1.3 * tolerances), np.minimum(0.3 * given, 2 * tolerances)
            )
            cured = np.count_nonzero(wrong & mended)
            spoilt = np.count_nonzero((misfits > tolerances) & (misfits > 2.0 * given))
            likely = cured >= 0.65 * max(fewest, wrong.sum()) and spoilt <= 0.15 * cured
            if likely and _likeness(pairs, mistake.correction) >= _likeness(pairs, AS_GIVEN):
                explanations.append((float(misfits.mean()) * (1.5 if mistake.fitted else 1.0), mistake))
        explanations.sort(key=lambda entry: entry[0])
        advice = [each.advice for misfit, each in explanations if misfit < 1.2 * explanations[0][0]]
        if not advice and frame.map_pose is not None and self._agreed.total() < _TO_PASS:
            gross = [pair for pair in pairs if pair.misfit() > max(_GROSS[0], _GROSS[1] * pair.flow)]
            if len(gross) >= max(fewest_unexplained, 0.75 * len(pairs)) and _likeness(gross, AS_GIVEN) <= 0:
                advice = [_UNEXPLAINED]
        count = f"{wrong.sum()} of {len(pairs)} pairs of overlapping views disagree, so the map would be wrong."
        return f"{count} {' Or: '.join(advice[:2])}" if advice else ""


def _with_poses(pair: ViewPair, first: Frame, second: Frame) -> ViewPair:
    """Of map poses and odometry, those that fit better: the one may jump, and the other slip."""
    sources = (first.map_pose, second.map_pose), (first.odometry_pose, second.odometry_pose)
    posed = [replace(pair, poses=(a, b)) for a, b in sources if a is not None and b is not None]
    return min(posed, key=ViewPair.misfit, default=pair)


def _tolerance(pair: ViewPair) -> float:
    return max(_TOLERANCE[0], _TOLERANCE[1] * pair.flow) if pair.poses else _TRACKED_TOLERANCE


def _likeness(pairs: list[ViewPair], correction: Correction) -> int:
    """Of the whole views' textures. On a pattern that repeats, corners alone could be matched a period apart."""
    total = sum((pair.overlap(correction) for pair in pairs), Overlap())
    return total.alike - total.unlike
