"""Dense alignment of a view to a template, by depth and brightness together, from coarse to fine."""

from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.poses import Pose
from freeocc_ros.slam.pyramid import Pyramid
from freeocc_ros.slam.residuals import edge_equations, surface_equations
from freeocc_ros.slam.rigid import from_twist, inverse, tidied, to_twist
from freeocc_ros.slam.template import Template

P = dict(ws=1.0, we=1.0, it=10, conv=0.1, smin=0.3, emin=0.5)
_INDEPENDENT = 0.02  # errors are shared by neighbours, so a sample is worth this much of an independent one


@dataclass(frozen=True)
class Alignment:
    offset: Pose  # template_from_view
    information: Array  # (6, 6), of a twist applied on the left of `offset`
    overlap: float  # the share of the template's surface that the view confirms
    depth_fit: float  # the share that it confirms, of what it could have
    colour_fit: float | None  # None without enough texture

    @property
    def score(self) -> float:
        """For choosing between alignments of one view."""
        return self.depth_fit * (1.0 if self.colour_fit is None else self.colour_fit) * (self.overlap > 0.1)

    @property
    def sound(self) -> bool:
        """No other guess is worth trying."""
        return self._passes(0.3, 0.85, 0.6)

    @property
    def usable(self) -> bool:
        """Good enough to go on from the frame before, even with something moving through the view."""
        return self._passes(0.12, 0.5, 0.35) or self._passes(0.3, 0.8, 0.0)

    @property
    def convincing(self) -> bool:
        """Good enough to tie together views that were taken apart."""
        return self._passes(0.25, 0.8, 0.5)

    def _passes(self, overlap: float, depth_fit: float, colour_fit: float) -> bool:
        colour = self.colour_fit is None or self.colour_fit >= colour_fit
        return colour and self.overlap >= overlap and self.depth_fit >= depth_fit


def align(template: Template, pyramid: Pyramid, guess: Pose, prior: Array) -> Alignment:
    """Gauss-Newton from `guess` (template_from_view), to which the (6, 6) information `prior` holds it."""
    pose = inverse(guess)
    exposure = np.array([1.0, 0.0])
    by_depth, by_colour = np.empty((7, 7)), np.empty((7, 7))
    depth_spread = colour_spread = 10.0
    for samples, level in zip(template, pyramid, strict=False):
        intrinsics = level.camera.intrinsics
        for _ in range(P["it"]):
            met, agreed, pierced, depth_spread = surface_equations(
                samples.surfaces, level.depth, intrinsics, pose, depth_spread, by_depth
            )
            lit, alike, colour_spread = edge_equations(
                samples.edges, level.grey, level.depth, intrinsics, pose, colour_spread, exposure, by_colour
            )
            depth_spread, colour_spread = max(depth_spread, P["smin"]), max(colour_spread, P["emin"])
            normal = _INDEPENDENT * (P["ws"] * by_depth / depth_spread**2 + P["we"] * by_colour / colour_spread**2)
            hessian = normal[:6, :6] + prior
            step = np.linalg.solve(hessian, -normal[:6, 6] - prior @ to_twist(guess @ pose))
            pose = pose @ from_twist(step)
            if step @ step < (P["conv"] / intrinsics[0]) ** 2:
                break
    overlap = agreed / max(len(samples.surfaces), 1)
    return Alignment(tidied(inverse(pose)), hessian, overlap, agreed / max(met, 1), alike / lit if lit > 50 else None)
