"""The robot's body, for the 2D grid and for goals."""

from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError, field_validator

from freeocc_ros.core.config.group import Group
from freeocc_ros.core.config.segments import Segments

_Metres = Annotated[float, Field(ge=-5.0, le=5.0)]
_POLYGON: TypeAdapter[list[tuple[float, float]]] = TypeAdapter(list[tuple[_Metres, _Metres]])


class RobotConfig(Group):
    radius: float = Field(default=0.25, gt=0.0, le=5.0)
    """Radius of the robot, in metres."""
    footprint: str = ""
    """The outline in `input.base_frame`, as Nav2 takes it: `[[x, y], ...]`. What a camera sees within it is masked."""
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

    @field_validator("footprint", mode="before")
    @classmethod
    def _check_footprint(cls, value: object) -> str:
        """A ROS parameter cannot be a list of lists, so it is kept as text."""
        text = str(value).strip()
        try:
            if len(_POLYGON.validate_json(text or "[]")) not in (1, 2):
                return text
        except ValidationError:
            pass
        raise ValueError("give three corners or more as [[x, y], ...], in metres and within 5 m")

    @property
    def corners(self) -> list[tuple[float, float]]:
        """Of the footprint."""
        return _POLYGON.validate_json(self.footprint or "[]")
