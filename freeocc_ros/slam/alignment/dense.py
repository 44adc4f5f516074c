"""Dense alignment of a view to a template, by depth and brightness together, from coarse to fine."""

from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.poses import Pose
from freeocc_ros.slam.alignment.pyramid import Pyramid
from freeocc_ros.slam.alignment.residuals import edge_agreement
from freeocc_ros.slam.alignment.solver import FEW, WIDEST_SPREAD, refine
from freeocc_ros.slam.alignment.template import Template
from freeocc_ros.slam.rigid import from_twist, inverse, tidied


@dataclass(frozen=True)
class Alignment:
    offset: Pose  # template_from_view
    information: Array  # (6, 6), of a twist applied on the left of `offset`
    overlap: float  # the share of the template's surface that the view confirms
    depth_fit: float  # the share that it confirms, of what it could have
    colour_fit: float | None  # the same for edges; None without enough of them
    gain: float  # how much brighter the view is

    @property
    def score(self) -> float:
        """For choosing between alignments of one view."""
        return self.depth_fit * (1.0 if self.colour_fit is None else self.colour_fit) * (self.overlap > 0.1)

    @property
    def sound(self) -> bool:
        """No other guess is worth trying."""
        return self._passes(0.3, 0.85, 0.6) or self._passes(0.5, 0.97, 0.45)

    @property
    def usable(self) -> bool:
        """Good enough to go on from the frame before, even through blur or with something moving in the view."""
        return self._passes(0.12, 0.55, 0.5) or self._passes(0.2, 0.8, 0.32)

    @property
    def convincing(self) -> bool:
        """Good enough to tie together views that were taken apart."""
        return self._passes(0.25, 0.8, 0.5)

    @property
    def same_shape(self) -> bool:
        return self._passes(0.25, 0.8, 0.0)

    def _passes(self, overlap: float, depth_fit: float, colour_fit: float) -> bool:
        colour = self.colour_fit is None or self.colour_fit >= colour_fit
        return colour and self.overlap >= overlap and self.depth_fit >= depth_fit


def align(template: Template, pyramid: Pyramid, guess: Pose, prior: Array) -> Alignment:
    """Start from `guess` (template_from_view), to which the (6, 6) information `prior` holds the result."""
    pose, skew, exposure = inverse(guess), np.zeros(6), np.array([1.0, 0.0])
    spreads = np.full(2, WIDEST_SPREAD)
    for samples, level in zip(template, pyramid, strict=False):
        images = level.grey, level.depth, level.camera.intrinsics
        pose, hessian, (met, agreed, hidden), lit = refine(
            samples.surfaces, samples.edges, *images, guess, prior, pose, skew, exposure, spreads
        )
    overlap = agreed / max(len(samples.surfaces), FEW)
    depth_fit = agreed / max(met - 0.7 * hidden, 1)  # something in the way says little against the pose
    in_sight, shown = edge_agreement(samples.edges, *images, pose @ from_twist(skew), exposure[0])
    colour_fit = shown / in_sight if lit and in_sight > FEW else None
    return Alignment(tidied(inverse(pose)), 0.5 * (hessian + hessian.T), overlap, depth_fit, colour_fit, exposure[0])
