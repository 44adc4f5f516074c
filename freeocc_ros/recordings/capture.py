"""A frame whose images are not yet decoded."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import MAX_DISTANCE_M, Pose
from freeocc_ros.recordings.decoding.depth_units import DepthUnit
from freeocc_ros.recordings.decoding.rig import Rig

MAX_IMU_SAMPLES = 4096


@dataclass(frozen=True)
class Capture:
    """Cheap to make and to throw away. The fields that it shares with `Frame` mean the same."""

    stamp: float
    rig: Rig
    read_colour: Callable[[], Array]
    read_depth: Callable[[], Array] | None
    unit: DepthUnit
    map_pose: Pose | None = None
    odometry_pose: Pose | None = None
    imu: Array | None = None

    def decode(self) -> Frame:
        """Do the slow part, on any thread. Raises `UserError` if an image or a pose is unusable."""
        for pose in (self.map_pose, self.odometry_pose):
            if pose is not None:
                check_pose(pose, f"The camera's pose at {self.stamp:.3f} s")
        depth = self.unit.metres(self.read_depth()) if self.read_depth else None
        camera, colour, depth = self.rig.align(self.read_colour(), depth)
        return Frame(self.stamp, camera, colour, depth, self.map_pose, self.odometry_pose, self.imu)

    def following(self, skipped: "Capture") -> "Capture":
        """This capture, with the IMU samples of the one before it, which is being thrown away."""
        return replace(self, imu=join_imu(skipped.imu, self.imu))


def join_imu(earlier: Array | None, later: Array | None) -> Array | None:
    if earlier is None or later is None:
        return later if earlier is None else earlier
    return np.concatenate([earlier, later])[-MAX_IMU_SAMPLES:]


def check_pose(pose: Pose, name: str) -> None:
    """Refuse a pose that is not finite, rigid and within reach of the origin."""
    if not np.isfinite(pose).all():
        raise UserError(f"{name} holds NaN, infinity or a zero quaternion. Poses must be finite.")
    if np.abs(pose[:3, 3]).max() > MAX_DISTANCE_M or np.linalg.norm(pose[:3, 3]) > MAX_DISTANCE_M:
        raise UserError(
            f"{name} is {np.abs(pose[:3, 3]).max():.3g} m from the origin, and the limit is {MAX_DISTANCE_M:.0f} m. "
            "Give poses in metres, in a frame near the robot."
        )
    rotation = pose[:3, :3].clip(-2.0, 2.0)
    skew = max(np.abs(rotation @ rotation.T - np.eye(3)).max(), np.abs(pose[3] - (0, 0, 0, 1)).max())
    if skew > 0.02 or np.linalg.det(rotation) < 0.0:
        raise UserError(f"{name} is not a rotation and a translation. Give a row-major camera-to-world matrix.")
