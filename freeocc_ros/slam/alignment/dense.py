"""Dense alignment of a view to a template, by depth and brightness together, from coarse to fine."""

import functools
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.poses import Pose
from freeocc_ros.slam.alignment.degeneracy import open_motions, without
from freeocc_ros.slam.alignment.pyramid import Level, Pyramid
from freeocc_ros.slam.alignment.residuals import GAIN_RANGE, SHOWN, edge_contrasts, surface_equations
from freeocc_ros.slam.alignment.solver import FEW, WIDEST_SPREAD, refine
from freeocc_ros.slam.alignment.template import Samples, Template
from freeocc_ros.slam.rigid import from_twist, inverse, tidied, to_twist


class Quality(IntEnum):
    POOR = 0
    FAIR = 1  # enough to go on from the frame before, even through blur
    GOOD = 2  # enough to tie together views that were taken apart
    EXCELLENT = 3  # no other guess is worth trying


# The least overlap, depth fit and colour fit. Any one row will do.
_THRESHOLDS = {
    Quality.EXCELLENT: [(0.3, 0.85, 0.6), (0.5, 0.97, 0.45)],
    Quality.GOOD: [(0.25, 0.8, 0.5)],
    Quality.FAIR: [(0.12, 0.55, 0.5), (0.2, 0.8, 0.32), (0.3, 0.0, 0.68)],  # depth may lag behind colour
}
_WORST_BIAS = 0.1
_CORNERS = (16, 40)  # which make a pose fair and good by themselves


@dataclass(frozen=True)
class Agreement:
    """How well a view bears out a template's samples, at one pose."""

    overlap: float  # the share of the surfaces or of the edges that it confirms, whichever is the larger
    depth_fit: float | None  # the share of the surfaces that it confirms, of those that it could; None if too few
    colour_fit: float | None  # the same for edges
    confirmed: int  # samples of both kinds

    @property
    def score(self) -> float:
        """For choosing between alignments of one view."""
        fits = [fit for fit in (self.depth_fit, self.colour_fit) if fit is not None]
        return float(np.prod(fits)) if fits and self.overlap > 0.1 else 0.0

    @property
    def quality(self) -> Quality:
        return next((level for level, rows in _THRESHOLDS.items() if any(self.passes(*r) for r in rows)), Quality.POOR)

    def passes(self, overlap: float, depth_fit: float, colour_fit: float) -> bool:
        if self.depth_fit is None:  # colour has to do the work of both
            return self.overlap >= overlap and (self.colour_fit or 0.0) >= max(colour_fit + 0.1, 0.6)
        colour = self.colour_fit is None or self.colour_fit >= colour_fit
        return colour and self.overlap >= overlap and self.depth_fit >= depth_fit


@dataclass(frozen=True)
class Alignment(Agreement):
    offset: Pose  # template_from_view
    information: Array  # (6, 6), from the images alone, of a twist applied on the left of `offset`
    degenerate: bool  # the images leave some motion open, and `offset` has it from the guess
    gain: float  # how much brighter the view is
    skew: Pose  # by which the colour image is turned from the depth image
    corners: int = 0  # matched ones that bear the pose out

    @property
    def quality(self) -> Quality:
        by_corners = Quality(sum(self.corners >= count for count in _CORNERS))
        return max(super().quality, by_corners)


def align(template: Template, pyramid: Pyramid, guess: Pose, prior: Array) -> Alignment:
    """Start from `guess` (template_from_view), to which the (6, 6) information `prior` holds the result."""
    pose, skew, exposure = inverse(guess), np.zeros(6), np.array([1.0, 0.0])
    spreads = np.full(2, WIDEST_SPREAD)
    for samples, level in zip(template, pyramid, strict=False):
        images = level.grey, level.depth, level.camera.intrinsics
        pose, information, *normal_matrices = refine(
            samples.surfaces, samples.edges, *images, guess, prior, pose, skew, exposure, spreads
        )
    gain, turned = float(exposure[0]), from_twist(skew)
    contrasts = functools.partial(_contrasts, samples, level, pose @ turned, gain)
    agreement = _agreement(samples, level, pose, contrasts(np.zeros(6)))
    by_depth, by_colour, travel = normal_matrices
    motions = open_motions(by_depth, by_colour, travel, samples.edges, contrasts)
    # Blur and lag bias a fit in ways that its residuals don't show: H ← (H⁻¹ + σ²·I)⁻¹, with σ in metres and radians.
    bias = _WORST_BIAS * (1.0 - agreement.score) ** 3
    information = np.linalg.solve(np.eye(6) + bias**2 * information, information)
    information = 0.5 * (information + information.T)
    if motions.size:
        information = without(information, motions)
        held = motions.T @ prior
        pose = pose @ from_twist(-motions @ np.linalg.solve(held @ motions, held @ to_twist(guess @ pose)))
    offset = tidied(inverse(pose))
    return Alignment(
        **vars(agreement), offset=offset, information=information, degenerate=motions.size > 0, gain=gain, skew=turned
    )


def compare(samples: Samples, level: Level, fit: Alignment) -> Agreement:
    """Other samples of the same reference, at an alignment's pose."""
    pose = inverse(fit.offset)
    return _agreement(samples, level, pose, _contrasts(samples, level, pose @ fit.skew, fit.gain, np.zeros(6)))


def _contrasts(samples: Samples, level: Level, pose: Pose, gain: float, twist: Array) -> Array:
    lit = GAIN_RANGE[0] < gain < GAIN_RANGE[1]  # else the light has gone off or on
    images = level.grey, level.depth, level.camera.intrinsics
    return edge_contrasts(samples.edges[: None if lit else 0], *images, pose @ from_twist(twist), gain)


def _agreement(samples: Samples, level: Level, pose: Pose, contrasts: Array) -> Agreement:
    met, agreed, hidden, _ = surface_equations(
        samples.surfaces, level.depth, level.camera.intrinsics, pose, 1.0, np.empty((7, 7)), np.empty((4, 4))
    )
    in_sight, shown = np.count_nonzero(~np.isnan(contrasts)), np.count_nonzero(contrasts > SHOWN)
    return Agreement(
        float(max(agreed / max(len(samples.surfaces), FEW), shown / max(len(samples.edges), 4 * FEW))),
        agreed / (met - 0.7 * hidden) if met > FEW else None,  # something in the way says little against the pose
        float(shown / in_sight) if in_sight > FEW else None,
        int(agreed + shown),
    )
