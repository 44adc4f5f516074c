"""The size and reach of the map."""

from pydantic import Field

from freeocc_ros.core.config.group import Group


class MapConfig(Group):
    voxel: float = Field(0.05, ge=0.005, le=1.0)
    """Edge of a voxel, in metres."""
    max_range: float = Field(5.0, ge=0.2, le=30.0)
    """Depth beyond this, in metres, marks nothing, and clears only up to here."""
