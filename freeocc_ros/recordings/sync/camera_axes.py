"""Images should name an optical frame. Those of Gazebo and of some drivers name a body frame, with x forward."""

import math

from freeocc_ros.core.poses import OPTICAL_IN, Pose, separation
from freeocc_ros.recordings.sync.pose_sources import PoseSources

_SAME_TURN = math.radians(20.0)


class CameraAxes:
    def __init__(self, setting: str, sources: PoseSources) -> None:
        """`setting` is `input.camera_axes`."""
        self._setting, self._sources = setting, sources
        self._known: dict[str, str] = {}

    def of(self, frame: str, stamp: float) -> str:
        """A key of `OPTICAL_IN`. What TF first says of a frame stands."""
        if self._setting != "auto":
            return self._setting
        if "optical" not in frame and frame not in self._known and (found := self._infer(frame, stamp)):
            self._known[frame] = found
        return self._known.get(frame, "optical")

    def between(self, target: str, source: str, stamp: float) -> Pose | None:
        """target_from_source of two cameras, in the optical axes of both."""
        pose = self._sources.between(target, source, stamp)
        return (
            None if pose is None else OPTICAL_IN[self.of(target, stamp)].T @ pose @ OPTICAL_IN[self.of(source, stamp)]
        )

    def _infer(self, frame: str, stamp: float) -> str | None:
        sources, names = self._sources, self._sources.names
        for child in names.children(frame):
            if "optical" in child and (pose := sources.between(frame, child, stamp)) is not None:
                for axes in ("optical", "body"):
                    if separation(OPTICAL_IN[axes], pose)[1] < _SAME_TURN:
                        return axes
        pose = sources.between(names.base, frame, stamp)
        # A visual SLAM's map frame may be its first optical frame, so that z is up in it proves less.
        if pose is None and "link" in frame:
            pose = sources.odometry_pose(frame, stamp)
            pose = sources.map_pose(frame, stamp, may_wait=False) if pose is None else pose
        if pose is None:
            return None
        # In optical axes, such a camera would face the ceiling.
        return "body" if pose[2, 2] > 0.5 and abs(pose[2, 1]) < 0.4 else "optical"
