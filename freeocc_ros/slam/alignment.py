"""Dense alignment of a view to a template, by depth and brightness together, from coarse to fine."""

from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.poses import Pose
from freeocc_ros.slam.pyramid import Pyramid
from freeocc_ros.slam.residuals import GAIN_RANGE, edge_equations, surface_equations
from freeocc_ros.slam.rigid import from_twist, inverse, tidied, to_twist
from freeocc_ros.slam.template import Template

_MAX_STEPS = 10  # on each level
_CONVERGED_PX = 0.1
_WIDEST_SPREAD, _NARROWEST_SPREAD = 10.0, 0.5
_INDEPENDENT = 0.02  # errors are shared by neighbours, so a sample is worth this much of an independent one
_SKEW_INFORMATION = 0.002**-2 * np.eye(3)
_SLIDING = 0.008
_FEW = 50  # samples


@dataclass(frozen=True)
class Alignment:
    offset: Pose  # template_from_view
    information: Array  # (6, 6), of a twist applied on the left of `offset`
    overlap: float  # the share of the template's surface that the view confirms
    depth_fit: float  # the share that it confirms, of what it could have
    colour_fit: float | None  # the same for edges; None without enough of them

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
        return self._passes(0.12, 0.55, 0.5) or self._passes(0.2, 0.8, 0.28)

    @property
    def convincing(self) -> bool:
        """Good enough to tie together views that were taken apart."""
        return self._passes(0.25, 0.8, 0.5)

    def _passes(self, overlap: float, depth_fit: float, colour_fit: float) -> bool:
        colour = self.colour_fit is None or self.colour_fit >= colour_fit
        return colour and self.overlap >= overlap and self.depth_fit >= depth_fit


def align(template: Template, pyramid: Pyramid, guess: Pose, prior: Array) -> Alignment:
    """Gauss-Newton from `guess` (template_from_view), to which the (6, 6) information `prior` holds it.

    The pose is the depth image's. The colour image, taken a moment apart, may be turned from it by a small `skew`.
    """
    pose, skew, exposure = inverse(guess), np.zeros(6), np.array([1.0, 0.0])
    by_depth, by_colour, moments = np.empty((7, 7)), np.empty((7, 7)), np.empty((4, 4))
    depth_spread = colour_spread = _WIDEST_SPREAD
    for samples, level in zip(template, pyramid, strict=False):
        intrinsics, depth = level.camera.intrinsics, level.depth
        for _ in range(_MAX_STEPS):
            met, agreed, hidden, depth_residual = surface_equations(
                samples.surfaces, depth, intrinsics, pose, depth_spread, by_depth, moments
            )
            in_sight, alike, colour_residual = edge_equations(
                samples.edges,
                level.grey,
                depth,
                intrinsics,
                pose @ from_twist(skew),
                colour_spread,
                exposure,
                by_colour,
            )
            depth_spread = max(depth_residual, 0.5 * depth_spread, _NARROWEST_SPREAD)
            colour_spread = max(colour_residual, 0.5 * colour_spread, _NARROWEST_SPREAD)
            lit = GAIN_RANGE[0] < exposure[0] < GAIN_RANGE[1]  # else the light has gone off or on
            colour = by_colour * (lit * _INDEPENDENT / colour_spread**2)

            # The skew is eliminated from the normal equations, and recovered after the step.
            coupling = colour[:3].copy()
            coupling[:, 6] += _SKEW_INFORMATION @ skew[:3]
            response = np.linalg.solve(colour[:3, :3] + _SKEW_INFORMATION, coupling)
            normal = (colour - coupling.T @ response)[:6]
            if met - hidden > _FEW and moments[3, 3] > 1.0:
                normal += _without_sliding(by_depth[:6], moments) * (_INDEPENDENT / depth_spread**2)
            hessian = normal[:, :6] + prior
            step = np.linalg.solve(hessian, -normal[:, 6] - prior @ to_twist(guess @ pose))
            turn = -response[:, 6] - response[:, :6] @ step
            pose = pose @ from_twist(step)
            skew[:3] += turn
            if step @ step + turn @ turn < (_CONVERGED_PX / intrinsics[0]) ** 2:
                break
    overlap = agreed / max(len(samples.surfaces), _FEW)
    depth_fit = agreed / max(met - 0.7 * hidden, 1)  # something in the way says little against the pose
    colour_fit = alike / in_sight if lit and in_sight > _FEW else None
    return Alignment(tidied(inverse(pose)), 0.5 * (hessian + hessian.T), overlap, depth_fit, colour_fit)


def _without_sliding(normal: Array, moments: Array) -> Array:
    """Noisy normals seem to resist a slide along a wall. Drop the motions that hardly cross the surfaces."""
    x, y, z = moments[3, :3]
    travel = np.eye(6) * moments[3, 3]  # how far a twist moves the samples, in any direction
    travel[:3, :3] = 1.001 * moments[:3, :3].trace() * np.eye(3) - moments[:3, :3]
    travel[:3, 3:] = (0.0, -z, y), (z, 0.0, -x), (-y, x, 0.0)
    travel[3:, :3] = -travel[:3, 3:]
    root = np.linalg.cholesky(travel)
    whiten = np.linalg.inv(root)
    whitened = whiten @ normal
    crossing, motions = np.linalg.eigh(whitened[:, :6] @ whiten.T)
    kept = crossing**4 / (crossing**4 + _SLIDING**4)
    return np.asarray(root @ (motions * kept) @ motions.T @ whitened)
