"""Decides which outside poses a run has, and when a frame has waited long enough for them."""

from freeocc_ros.core.poses import Pose
from freeocc_ros.recordings.losses import NotReadyError
from freeocc_ros.recordings.sync.pose_sources import PoseSources

_ODOMETRY_SILENT_AFTER_S = 0.6
_OR_TRACK = "To do without the poses, pass --poses track (slam.poses)."
_WANT_MAP = ("auto", "external")


class PoseLookup:
    """Once TF has had a map frame, every frame needs a pose in it. Our own tracker's must be kept out of `sources`."""

    def __init__(self, sources: PoseSources, poses: str, expect_odometry_topic: bool) -> None:
        self._sources, self._poses, self._expect_odometry_topic = sources, poses, expect_odometry_topic
        self._uses_map: bool | None = None
        self._odometry_silent = False
        self.found_any = False

    def locate(self, camera: str, stamp: float, may_wait: bool, discovering: bool) -> tuple[Pose | None, Pose | None]:
        """The camera's pose in the map frame and in the odometry frame. Raises `NotReadyError`."""
        sources = self._sources
        if self._uses_map is None:
            self._uses_map = self._decide(camera, stamp, discovering)
        elif not self._uses_map and self._poses in _WANT_MAP:
            self._uses_map = sources.has_map(camera)
        map_pose = sources.map_pose(camera, stamp, may_wait) if self._uses_map else None
        if self._uses_map and map_pose is None:
            raise NotReadyError(
                "no pose",
                f"TF has no pose of {camera} in {sources.names.map} at the images' stamps. "
                "Check that its publishers are running, on the camera's clock (use_sim_time). " + _OR_TRACK,
            )
        odometry_pose = sources.odometry_pose(camera, stamp)
        if odometry_pose is None and may_wait and sources.has_odometry(camera):
            # A frame is of use without odometry, so a source that has stopped must not delay them all.
            resumed = sources.odometry_pose(camera, stamp - _ODOMETRY_SILENT_AFTER_S) is not None
            if resumed or not self._odometry_silent:
                raise NotReadyError("late odometry", f"The odometry of {camera} lags behind the images.")
        self._odometry_silent = odometry_pose is None
        self.found_any |= map_pose is not None or odometry_pose is not None
        return map_pose, odometry_pose

    def why_unusable(self, camera: str, stamp: float) -> str:
        """Empty unless poses are wanted, and there are some that cannot be used. Tracking would then hide a fault."""
        reason = self._sources.why_unusable(camera, stamp) if self._poses in _WANT_MAP else ""
        return reason and f"{reason} {_OR_TRACK}"

    def _decide(self, camera: str, stamp: float, discovering: bool) -> bool:
        sources = self._sources
        wants_map = self._poses in _WANT_MAP
        has_map, has_odometry = wants_map and sources.has_map(camera), sources.has_odometry(camera)
        if wants_map:
            complete = has_map and (has_odometry or not self._expect_odometry_topic)
        else:
            complete = sources.has_odometry_in_tf(camera)
        if not has_map and (reason := self.why_unusable(camera, stamp)):
            raise NotReadyError("no pose", reason)
        if self._poses == "external" and not (has_map or has_odometry):
            raise NotReadyError(
                "no pose",
                f"TF has no path from {camera} to {sources.names.map} or {sources.names.odom}. "
                "Set input.map_frame to the fixed frame, or pass --poses track.",
            )
        if discovering and not complete:
            raise NotReadyError("no pose", "It is not yet known whether TF has a map frame.")
        return has_map
