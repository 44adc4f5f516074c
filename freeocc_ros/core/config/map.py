"""The size and reach of the map."""

from pydantic import Field, model_validator

from freeocc_ros.core.config.group import Group

MAX_VOXELS_ALONG_A_RAY = 600


class MapConfig(Group):
    voxel: float = Field(default=0.05, ge=0.005, le=1.0)
    """Edge of a voxel, in metres."""
    max_range: float = Field(default=5.0, ge=0.2, le=30.0)
    """Depth beyond this, in metres, marks nothing, and clears only up to here."""
    memory_budget: int = Field(default=512, ge=1)
    """Megabytes that the map's tables may take, a third in each node that has any. The rest waits on the disk."""

    @model_validator(mode="after")
    def _bound_one_view(self) -> "MapConfig":
        if self.max_range / self.voxel > MAX_VOXELS_ALONG_A_RAY * 1.0001:
            raise ValueError(
                f"the range may be at most {MAX_VOXELS_ALONG_A_RAY} voxels, so with {self.voxel} m voxels "
                f"set map.max_range (--max-range) to {MAX_VOXELS_ALONG_A_RAY * self.voxel:g} or less"
            )
        return self
