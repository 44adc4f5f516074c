"""What the camera gives, and what the slam stage makes of it. Stamps are header times in seconds."""

from dataclasses import dataclass, replace

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.poses import Pose

MAIN = 0
"""The fragment in the map's own frame. Others are kept and saved, but not handed on until a loop joins them to it."""

NO_RETURN_M = 1000.0
"""The depth of a ray that met nothing within the sensor's own range, whatever that is."""

NO_COLOUR = np.zeros((0, 0, 3), np.uint8)
"""The colour image of a view that has only depth."""

SAME_SHOT_S = 0.002
"""No camera is fast enough to take two images within this time."""

Window = tuple[slice, slice]
"""Rows and columns of an image."""


@dataclass(frozen=True)
class Frame:
    """One undistorted view, with depth registered to colour. Both images are C-contiguous and of the camera's size."""

    stamp: float
    camera: Camera
    colour: Array  # (H, W, 3) uint8, RGB
    depth: Array | None  # (H, W) float32, metres along z; 0 for no reading, NO_RETURN_M for +inf
    map_pose: Pose | None = None  # map_from_camera, from an outside source
    odometry_pose: Pose | None = None  # odom_from_camera
    imu: Array | None = None  # (N, 7) since the last frame, in optical axes: stamp, rad/s (NaN if absent), m/s²
    mount: Pose | None = None  # base_from_camera, where TF has the robot's base
    depth_unit: float = 1.0  # metres per unit, as the depth was stored
    others: tuple["OtherView", ...] = ()  # what the robot's other depth sensors saw since the last frame

    def readings_only(self) -> "Frame":
        """With 0 in place of `NO_RETURN_M`."""
        if self.depth is None or self.depth.max() < NO_RETURN_M:
            return self
        return replace(self, depth=self.depth * (self.depth < NO_RETURN_M))


@dataclass(frozen=True)
class OtherView:
    """From another camera, or from the part of a depth camera's view that its colour camera does not see."""

    sensor: str  # any name that stays the same
    frame: Frame  # with depth and no pose, and stamped no later than the frame that it rides on; may have NO_COLOUR
    offset: Pose  # tracking camera_from_this, at that stamp
    shared: Window | None = None  # what a view with colour shows too, and is fused from there


@dataclass(frozen=True)
class DepthNoise:
    """The variance of a depth z is `base² + (growth·z²)²`. The defaults are a D435i's."""

    base: float = 0.004  # m
    growth: float = 0.0038  # 1/m


@dataclass(frozen=True)
class Viewpoint:
    """Where a view was taken, in a form that outlives pose corrections."""

    pose: Pose  # map_from_camera, as known at the time
    submap: int  # id of the keyframe that its submap hangs on
    anchor_pose: Pose  # that keyframe's map_from_camera, as known at the same time
    fragment: int = MAIN  # views of different fragments share no frame of reference
    scaled: bool = True  # false while a monocular tracker's unit of length is not known to be the metre


@dataclass(frozen=True)
class Keyframe:
    """A frame chosen for fusion. Ids rise by one; a submap's first keyframe is its anchor."""

    id: int
    stamp: float
    camera: Camera
    colour: Array  # or NO_COLOUR
    depth: Array | None
    viewpoint: Viewpoint
    noise: DepthNoise = DepthNoise()
    odometry_pose: Pose | None = None
    colour_trusted: bool = True  # false while auto-exposure settles
    depth_variance: Array | None = None  # (H, W) float32, m², where depth was estimated. It replaces `noise`.
    moving: Array | None = None  # (H, W) bool, on things in motion, and with no depth on pixels that say nothing
    mount: Pose | None = None  # base_from_camera, if the camera rides on a robot
    sensor: str = ""  # empty for the camera that tracks
    body: Array | None = None  # (N, 3) in the camera's axes: what was fused at these points was the robot itself


@dataclass(frozen=True)
class PoseCorrection:
    """New anchor poses. They are absolute, so a later correction makes up for a lost one."""

    submaps: Array  # (N,) int64
    anchor_poses: Array  # (N, 4, 4) map_from_camera; the rotation block may carry a scale
    fragments: Array  # (N,) int64, the fragment that each submap now belongs to
    scaled: bool = True  # whether these submaps are now in metres


@dataclass(frozen=True)
class OdometryFix:
    """One frame's pose in the map and by odometry, from which a restarted tracker can go on."""

    stamp: float
    pose: Pose
    odometry_pose: Pose


@dataclass(frozen=True)
class Trajectory:
    """The pose of every tracked frame."""

    stamps: Array  # (N,) float64
    poses: Array  # (N, 4, 4) map_from_camera
