"""Finding a frame's pose against a reference keyframe. Dense alignment and corners each carry what the other can't."""

from dataclasses import replace

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.poses import Pose, separation
from freeocc_ros.slam.alignment.dense import Alignment, Quality, align, compare
from freeocc_ros.slam.alignment.depth_frame import DepthFrame
from freeocc_ros.slam.alignment.solver import FEW
from freeocc_ros.slam.alignment.sparse import MIN_INLIERS, FeatureMatch, match
from freeocc_ros.slam.alignment.template import Split, Template
from freeocc_ros.slam.motion import Prediction
from freeocc_ros.slam.rigid import NO_PRIOR, carried, exceeds, information, inverse, tidied, to_twist

_LAST_POSE = np.linalg.inv(information((0.01, 0.005)))
_SAME_POSE = (0.08, 0.035)
_LEAST_EXTENT = 0.1
_SLIP_SIGMAS = 3.0
_UNDRAGGED, _LEAST_SCORE = 0.85, 0.65
_LEAST_BACKGROUND = 0.7  # of the foreground's area
_LEAST_DRAG_M = 0.02


def search(template: Template, start: Pose, last: DepthFrame, view: DepthFrame, prediction: Prediction) -> Alignment:
    """Align from the predicted motion since `last`, which lies at `start`; if that fits badly, from corners."""
    best = align(template, view.pyramid, tidied(start @ prediction.motion), prediction.information)
    if best.quality == Quality.EXCELLENT and not best.degenerate:
        return best
    corners = match(last.features, view.features, prediction.motion)
    if best.quality < Quality.EXCELLENT:
        other = align(template, view.pyramid, tidied(start @ corners.offset) if corners else start, NO_PRIOR)
        # On a bare wall any guess fits, so a measured one yields only to a clearly better.
        if other.score > best.score + (0.15 if prediction.measured else 0.03):
            best = other
    if not corners or corners.extent < _LEAST_EXTENT:
        return best
    # Depth and colour are taken a moment apart, so corners would only blur a pose that the rest has fixed.
    settled = not exceeds(separation(best.offset, start @ corners.offset), _SAME_POSE) or best.quality >= Quality.GOOD
    if settled and best.quality >= Quality.FAIR and not best.degenerate:
        return best
    other = _with_corners(template, start, view, corners)
    return other if other.quality >= min(best.quality, Quality.GOOD if other.degenerate else Quality.FAIR) else best


def _with_corners(template: Template, start: Pose, view: DepthFrame, corners: FeatureMatch) -> Alignment:
    guess = tidied(start @ corners.offset)
    prior = np.linalg.inv(carried(np.linalg.inv(corners.information) + _LAST_POSE, start))
    fit, ranged = align(template, view.pyramid, guess, prior), corners.inliers >= MIN_INLIERS
    if exceeds(separation(fit.offset, guess), _SAME_POSE):
        if fit.quality >= Quality.GOOD and not fit.degenerate:
            return fit
        fit = replace(fit, offset=guess, information=np.zeros((6, 6)), degenerate=True, overlap=0.0)
    degenerate = fit.degenerate and not ranged
    return replace(fit, information=fit.information + prior, degenerate=degenerate, corners=corners.all_inliers)


def contradicts_odometry(fit: Alignment, start: Pose, prediction: Prediction) -> bool:
    gap: Array = to_twist(inverse(start @ prediction.motion) @ fit.offset)
    return prediction.measured and bool(gap @ prediction.information @ gap > _SLIP_SIGMAS**2)


def by_background(split: Split, fit: Alignment, guess: Pose, view: DepthFrame, prior: Array) -> Alignment | None:
    """The pose that the background alone gives, if the foreground has one of its own and `fit` has followed that.

    Near things outweigh all others in an alignment, so one that moves drags the pose before it can be seen to move.
    """
    foreground, background = split.foreground, split.background
    if len(background[-1].surfaces) < _LEAST_BACKGROUND * len(foreground.surfaces):
        return None
    finest = view.pyramid[-1]
    dragged = compare(background[-1], finest, fit)
    if dragged.score > _UNDRAGGED:
        return None
    other = align(background, view.pyramid, guess, prior)
    gained = other.confirmed > dragged.confirmed + FEW and other.score > max(dragged.score + 0.12, _LEAST_SCORE)
    if not gained or separation(other.offset, fit.offset)[0] < _LEAST_DRAG_M:
        return None
    return other if compare(foreground, finest, other).score < 0.5 * compare(foreground, finest, fit).score else None
