"""Tuning how the Gaussians look."""

from pydantic import Field

from freeocc_ros.core.config.group import Group


class RefinementConfig(Group):
    seconds: float = Field(default=0.0, ge=0.0, le=86400.0)
    """Time for tuning the look of exported splats: at the end of `freeocc map`, or for each live round. 0 is off."""
