"""A frame whose images are not yet decoded."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import NO_COLOUR, Frame, OtherView
from freeocc_ros.core.poses import MAX_DISTANCE_M, OPTICAL_IN, Pose
from freeocc_ros.recordings.decoding.depth_units import DepthUnit
from freeocc_ros.recordings.decoding.rig import Rig
from freeocc_ros.recordings.decoding.shared_view import adds_little, shared_window
from freeocc_ros.recordings.losses import BadImageError, BadPoseError

MAX_IMU_SAMPLES = 4096


@dataclass(frozen=True)
class OtherCapture:
    """An image of a depth camera that does not track."""

    sensor: str
    stamp: float
    rig: Rig
    read_colour: Callable[[], Array] | None
    read_depth: Callable[[], Array]
    unit: DepthUnit
    offset: Pose  # tracking camera_from_depth camera
    report: Callable[[str], None]  # is told why it was unusable, or nothing

    def decode(self, tracking: Frame) -> list[OtherView]:
        """Nothing if it is unusable, since the frame that it rides on is still of use."""
        try:
            views = self._views(tracking)
        except BadImageError as error:
            self.report(str(error))
            return []
        self.report("")
        return views

    def _views(self, tracking: Frame) -> list[OtherView]:
        stored = self.read_depth()
        depth, unit = self.unit.metres(stored), self.unit.of(stored)
        rig, offset = self.rig, self.offset
        if self.read_colour is None:
            camera, depth = rig.undistorted(depth)
            frame = Frame(self.stamp, camera, NO_COLOUR, depth, mount=_mount(tracking, offset), depth_unit=unit)
            shared = shared_window(camera, tracking.camera, offset)
            return [] if adds_little(camera, shared) else [OtherView(self.sensor, frame, offset, shared)]
        offset = offset if rig.colour_from_depth is None else offset @ np.linalg.inv(rig.colour_from_depth)
        view = rig.align(self.read_colour(), depth)
        frame = Frame(self.stamp, *view, mount=_mount(tracking, offset), depth_unit=unit)
        rest = _beyond_colour(self.sensor, frame, offset, rig, depth)
        return [OtherView(f"{self.sensor} in colour", frame, offset), *rest]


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
    mount: Pose | None = None
    others: tuple[OtherCapture, ...] = ()

    def decode(self) -> Frame:
        """Do the slow part, on any thread. Raises `UserError` if an image or a pose is unusable."""
        for pose in (self.map_pose, self.odometry_pose):
            if pose is not None and (fault := pose_fault(pose)):
                raise BadPoseError(f"The camera's pose {fault}")
        stored = self.read_depth() if self.read_depth else None
        depth, unit = (None, 1.0) if stored is None else (self.unit.metres(stored), self.unit.of(stored))
        view = self.rig.align(self.read_colour(), depth)
        frame = Frame(self.stamp, *view, self.map_pose, self.odometry_pose, self.imu, self.mount, unit)
        others = [] if depth is None else _beyond_colour("depth", frame, np.eye(4), self.rig, depth)
        others += [view for other in self.others for view in other.decode(frame)]
        return replace(frame, others=tuple(others))

    def following(self, skipped: "Capture") -> "Capture":
        """This capture, with the IMU samples and other cameras of the one before it, which is being thrown away."""
        others = {other.sensor: other for other in skipped.others + self.others}
        return replace(self, imu=join_imu(skipped.imu, self.imu), others=tuple(others.values()))


def _beyond_colour(sensor: str, coloured: Frame, offset: Pose, rig: Rig, depth: Array) -> list[OtherView]:
    """What registering the depth to the colour camera, which is at `offset`, has left out."""
    if (extrinsics := rig.colour_from_depth) is None:
        return []
    camera, depth = rig.undistorted(depth)
    shared = shared_window(camera, coloured.camera, extrinsics)
    mount = _mount(coloured, extrinsics)
    frame = Frame(coloured.stamp, camera, NO_COLOUR, depth, mount=mount, depth_unit=coloured.depth_unit)
    return [] if adds_little(camera, shared) else [OtherView(sensor, frame, offset @ extrinsics, shared)]


def _mount(frame: Frame, camera_from_other: Pose) -> Pose | None:
    return None if frame.mount is None else frame.mount @ camera_from_other


def camera_pose(given: Pose, axes: str, inverted: bool) -> Pose:
    """A pose as the settings `input.camera_axes` and `input.invert_poses` describe it, in optical axes."""
    if inverted:
        given = np.block([[given[:3, :3].T, -given[:3, :3].T @ given[:3, 3:]], [given[3:]]])
    return given if axes in ("auto", "optical") else given @ OPTICAL_IN[axes]


def join_imu(earlier: Array | None, later: Array | None) -> Array | None:
    if earlier is None or later is None:
        return later if earlier is None else earlier
    return np.concatenate([earlier, later])[-MAX_IMU_SAMPLES:]


def pose_fault(pose: Pose) -> str:
    """Empty if a pose is finite, rigid and within reach of the origin. Else what is wrong, to follow its name."""
    if not np.isfinite(pose).all():
        return "holds NaN, infinity or a zero quaternion. Poses must be finite."
    if np.abs(pose[:3, 3]).max() > MAX_DISTANCE_M or np.linalg.norm(pose[:3, 3]) > MAX_DISTANCE_M:
        return (
            f"is {np.abs(pose[:3, 3]).max():.3g} m from the origin, and the limit is {MAX_DISTANCE_M:.0f} m. "
            "Give poses in metres, in a frame near the robot."
        )
    rotation = pose[:3, :3].clip(-2.0, 2.0)
    skew = max(np.abs(rotation @ rotation.T - np.eye(3)).max(), np.abs(pose[3] - (0, 0, 0, 1)).max())
    if skew > 0.02 or np.linalg.det(rotation) < 0.0:
        return "is not a rotation and a translation. Give a row-major camera-to-world matrix."
    return ""
