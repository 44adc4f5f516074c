"""Where frames come from."""

import re
from typing import Literal

from pydantic import Field, field_validator

from freeocc_ros.core.config.group import Group


class InputConfig(Group):
    colour_topic: str = ""
    """The colour images, or the namespace of one camera among several. Empty means that they are looked for."""
    depth_topic: str = ""
    """The depth images. Empty means those that belong to the colour camera."""
    other_cameras: str = "auto"
    """More depth cameras to fuse: namespaces or depth topics, `none`, or `auto` for all that TF puts on the robot."""
    odometry_topic: str = ""
    """Odometry messages, used where TF has no path to their frame. Empty means `/odom` or the only such topic."""
    imu_topic: str = ""
    """The IMU. Empty means the one nearest by name to the camera."""
    map_frame: str = Field(default="map", min_length=1)
    """The fixed frame of the map."""
    odom_frame: str = Field(default="odom", min_length=1)
    """The frame in which odometry is smooth but drifts."""
    base_frame: str = Field(default="base_link", min_length=1)
    """The robot's own frame."""
    camera_info: str = ""
    """A ROS calibration file for colour and aligned depth. It replaces the input's own intrinsics."""
    depth_unit: float = Field(default=0.0, ge=0.0, le=10.0)
    """Metres per unit of a depth image. 0 means the format's own unit, which is then checked for plausibility."""
    sensor_range: float = Field(default=0.0, ge=0.0, le=100.0)
    """Metres that a depth of +inf is known to be empty for. It is never less than the farthest reading so far."""
    use_depth: bool = True
    """Read depth. Without it, frames have colour only."""
    camera_axes: Literal["auto", "optical", "body", "opengl"] = "auto"
    """The axes of the frame that the images name, or of a pose file: z forward, x forward, or z backward and y up."""
    invert_poses: bool = False
    """The given poses are world-to-camera."""
    check_consistency: bool = True
    """Refuse an input whose overlapping views show that its poses, depth and intrinsics do not belong together."""

    @field_validator("other_cameras", mode="before")
    @classmethod
    def _from_list(cls, value: object) -> object:
        return ",".join(map(str, value)) or "none" if isinstance(value, list) else value

    @property
    def other_camera_names(self) -> list[str]:
        return [] if self.other_cameras in ("auto", "none") else re.findall(r"[^\s,\[\]'\"]+", self.other_cameras)
