"""Where the robot is said to be."""

import math
from dataclasses import dataclass

from freeocc_ros.core.config.slam import SlamConfig
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import OPTICAL_IN, Pose
from freeocc_ros.slam.localisation.surfels import SurfaceMap
from freeocc_ros.slam.rigid import Gap, inverse

BY_HAND = (1.0, math.radians(35.0))
UNMOVED = (0.12, math.radians(5.0))
"""A robot may have been moved while it was off. That it then stands at the same spot of a twin room is unlikely."""

_OUTSIDE_M = 1.5


@dataclass(frozen=True)
class InitialPose:
    """Of the robot's base in the map, or of the camera if there is no base."""

    x: float
    y: float
    yaw: float
    tolerance: Gap = BY_HAND

    @classmethod
    def of(cls, config: SlamConfig) -> "InitialPose | None":
        numbers = list(map(float, config.initial_pose.split()))
        return cls(numbers[0], numbers[1], numbers[2]) if numbers else None

    def check(self, surface: SurfaceMap) -> None:
        if not all(map(math.isfinite, (self.x, self.y, self.yaw))):
            raise UserError("The initial pose must be three finite numbers: x and y in metres, and yaw in radians.")
        if not len(surface):
            raise UserError("The initial pose has no map to lie in. Give a saved map that is in metres.")
        if not surface.covers(self.x, self.y, _OUTSIDE_M):
            (left, near), (right, far) = surface.surfels[:, :2].min(axis=0), surface.surfels[:, :2].max(axis=0)
            raise UserError(
                f"The initial pose ({self.x:g}, {self.y:g}) is outside the map, which lies within "
                f"x {left:.1f} to {right:.1f} m and y {near:.1f} to {far:.1f} m."
            )


def base_in_camera(frame: Frame) -> Pose:
    """With no base, that is the camera itself, with x forward and z up."""
    return inverse(OPTICAL_IN["body"] if frame.mount is None else frame.mount)
