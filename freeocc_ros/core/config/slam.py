"""Poses and keyframes."""

import math
from typing import Literal

from pydantic import field_validator

from freeocc_ros.core.config.group import Group


class SlamConfig(Group):
    poses: Literal["auto", "external", "track", "droid"] = "auto"
    """Where camera poses come from."""
    every_frame: bool = False
    """Fuse all frames, not only keyframes."""
    initial_pose: str = ""
    """About where the base starts in a saved map, as `X Y YAW`. Empty means the last pose, or else anywhere."""

    @field_validator("initial_pose", mode="before")
    @classmethod
    def _three_numbers(cls, given: object) -> str:
        words = str(given).translate(str.maketrans("[](),", "     ")).split()
        try:
            if not words or (len(words) == 3 and all(math.isfinite(float(word)) for word in words)):
                return " ".join(words)
        except ValueError:
            pass
        raise ValueError("give three finite numbers: x and y in metres, and yaw in radians")
