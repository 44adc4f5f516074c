"""The robot's body, for the 2D grid and for goals."""

from pydantic import Field

from freeocc_ros.core.config.group import Group
from freeocc_ros.core.config.segments import Segments


class RobotConfig(Group):
    radius: float = Field(default=0.25, gt=0.0, le=5.0)
    """Radius of the robot, in metres."""
    height: float = Field(default=1.2, gt=0.0, le=10.0)
    """Top of the band above the floor that must be seen free, and in which anything is an obstacle, in metres."""
    step: float = Field(default=0.035, gt=0.0, le=1.0)
    """The largest rise or drop from the floor that is no obstacle, in metres."""
    camera_height: float = Field(default=0.0, ge=0.0, le=10.0)
    """Height of the camera above the floor, in metres. 0 means that the floor is looked for in the map."""
    keep_out: Segments = ""
    """Lines that are obstacles on the 2D grid, for mirrors and glass: `[[x, y, x, y], ...]` in the map."""
    clear_radius: float = Field(default=0.0, ge=0.0, le=10.0)
    """The operator's word that the floor is clear this far around the place where the map began, in metres."""
