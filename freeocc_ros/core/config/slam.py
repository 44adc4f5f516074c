"""Poses and keyframes."""

from typing import Literal

from freeocc_ros.core.config.group import Group


class SlamConfig(Group):
    poses: Literal["auto", "external", "track", "droid"] = "auto"
    """Where camera poses come from."""
    every_frame: bool = False
    """Fuse all frames, not only keyframes."""
