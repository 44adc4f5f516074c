"""The node that gives each frame a pose and picks keyframes."""

import time
from dataclasses import replace

from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from nav_msgs.msg import Path

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import Pose
from freeocc_ros.core.rotations import quaternion_from_matrix
from freeocc_ros.nodes import warmup
from freeocc_ros.nodes.camera_input import CameraInput
from freeocc_ros.nodes.messages import conversions
from freeocc_ros.nodes.messages.keyframes import SlamUpdate
from freeocc_ros.nodes.messages.tracking import RunStart
from freeocc_ros.nodes.messages.vectors import header, stamped_pose
from freeocc_ros.nodes.points_output import PointsOutput
from freeocc_ros.nodes.robot_pose import RobotPose
from freeocc_ros.nodes.slam_session import SlamSession
from freeocc_ros.nodes.stage_node import StageNode
from freeocc_ros.nodes.tf_output import TfOutput
from freeocc_ros.nodes.transport import links
from freeocc_ros.nodes.transport.links import NO_EPOCH, Receiver, Sender
from freeocc_ros.nodes.transport.pacing import SLOW_OUTPUT, LatchedOutput, Throttle
from freeocc_ros.nodes.transport.tracking_changes import TrackingDiffer
from freeocc_ros.recordings.sync.messages import frame_name, frame_of
from freeocc_ros.slam.graph.state import TrackingState
from freeocc_ros.slam.stage import WARNINGS

_POLL_S = 0.02
_LONGEST_TURN_S = 0.1
_SHARE_EVERY_S = 2.0
_SHARE_REST_PER_WORK = 100.0
_SHARED_BYTES_PER_S = 1e6


class SlamNode(StageNode):
    adjustable = ("live.backlog", "live.publish_interval", "live.publish_tf")

    def __init__(self, name: str) -> None:
        super().__init__(name)
        warmup.slam(self.config)
        self._session = SlamSession(self.config, RunStart(0, TrackingDiffer().changes(TrackingState(), None)))
        self._camera: CameraInput | None = None
        self._share_seconds = _SHARE_EVERY_S
        self._tf = TfOutput(self)
        self._robot = RobotPose(self, lambda pose: self._session.stage.start_from(pose))
        self._pose = self.create_publisher(PoseStamped, "pose", 10)
        self._uncertain_pose = self.create_publisher(PoseWithCovarianceStamped, "pose_with_covariance", 10)
        self._points = PointsOutput(self)
        self._path = LatchedOutput(self, Path, "path", self._path_so_far, SLOW_OUTPUT)
        self._steps = Sender(self, links.keyframes(self.config), self._make_up_for_losses)
        self._tracking = Sender(self, links.TRACKING, lambda: self._session.tracking_snapshot())
        self._share = Throttle(self, lambda: self._share_seconds, self._share_tracking)
        self._run_start = Receiver(self, links.RUN_START, self._begin)
        if self.config.live.path_topic:
            self.create_subscription(Path, self.config.live.path_topic, self._follow_path, 1)
        self.health.backlogs.append(lambda: self._camera.pending if self._camera else 0)
        self._poll = self.every(_POLL_S, self._work)

    def examine(self) -> None:
        stage = self._session.stage
        self.health.values |= {
            "poses": stage.source,
            "loops": stage.loops,
            "graph nodes": stage.nodes,
            "unposed": stage.unposed,
        }
        if self._camera:
            self._camera.examine()

    def close(self) -> None:
        self._robot.keep()

    def _begin(self, start: RunStart) -> None:
        if self._run_start.epoch != self._steps.epoch:
            self._session = SlamSession(self.config, start)
            if self._steps.epoch == NO_EPOCH and start.tracking.fix is None:
                self._robot.begin()
            self._tf.forget()
            self._steps.restart(self._run_start.epoch)
            self._tracking.restart(self._run_start.epoch)
            self._path.changed()

    def _work(self) -> None:
        # The camera is left alone until keyframes have somewhere to go, so a replay loses none.
        if self._camera is None and self._steps.epoch != NO_EPOCH and self._steps.heard:
            self._camera = CameraInput(self, self._tf.screen, self._work)
        if (camera := self._camera) is None:
            return
        deadline = time.monotonic() + _LONGEST_TURN_S
        while time.monotonic() < deadline and (capture := camera.next()):
            with self.health.attempting("frames"):
                self._process(capture.decode(), camera)
            if not camera.holding:
                break  # the next image will wake this node
        if not camera.holding:
            self._poll.cancel()
        elif self._poll.is_canceled():
            self._poll.reset()

    def _process(self, frame: Frame, camera: CameraInput) -> None:
        result = self._session.process(frame)
        if result.correction:
            self._steps.send(SlamUpdate(correction=result.correction))
        for keyframe in result.keyframes:
            self._steps.send(SlamUpdate(keyframe=keyframe))
        if result.correction or result.keyframes:
            self._share.request()
            self._path.changed()
        if result.pose is not None:
            self._publish_pose(frame.stamp, result.pose, result.covariance)
            self._points.publish(result.frame or frame.readings_only(), camera)
            if result.covariance is not None:
                self._robot.publish(frame, result.pose, result.covariance)
        stage = self._session.stage
        camera.poses = self.config.slam.poses if stage.tracks else stage.source  # an outside SLAM may yet start
        if result.state in ("detached", "mislocalised", "unlocalised") or not stage.tracks:
            self._tf.forget()
        elif self.config.live.publish_tf:
            self._tf.publish(camera, frame.stamp, result.pose)
        self.health.values["state"] = result.state
        self.health.delay("latency", time.monotonic() - camera.released_at)
        if result.state in WARNINGS:
            self.health.note("state", WARNINGS[result.state])
        else:
            self.health.clear("state")

    def _publish_pose(self, stamp: float, pose: Pose, covariance: Array | None) -> None:
        if not (self._pose.get_subscription_count() or self._uncertain_pose.get_subscription_count()):
            return
        message = stamped_pose(header(self.config.input.map_frame, stamp), pose[:3, 3], quaternion_from_matrix(pose))
        self._pose.publish(message)
        if covariance is not None and self._uncertain_pose.get_subscription_count():
            self._uncertain_pose.publish(conversions.with_covariance(message, pose, covariance))

    def _share_tracking(self) -> None:
        """For the map file. Finding the changes reads the whole path, and a loop closure changes all of it."""
        start = time.thread_time()
        size = self._tracking.send(self._session.tracking_changes())
        rest = _SHARE_REST_PER_WORK * (time.thread_time() - start)
        self._share_seconds = max(_SHARE_EVERY_S, rest, size / _SHARED_BYTES_PER_S)

    def _make_up_for_losses(self) -> SlamUpdate:
        """The gaussian node has missed something, so it gets every correction again, and the present view."""
        self._session.stage.forget_views()
        return SlamUpdate(self._session.all_corrections())

    def _follow_path(self, message: Path) -> None:
        """The path is that of the robot's base, or of the camera where TF has no base."""
        map_frame = frame_name(self.config.input.map_frame)
        if frame_of(message) != map_frame:
            self.health.warn("path", f"{self.config.live.path_topic} is ignored, since it is not in '{map_frame}'.")
        elif self._camera:
            self.health.clear("path")
            path = conversions.trajectory_from(message)
            with self.health.timing("outside paths"):
                self._session.stage.follow_path(replace(path, poses=path.poses @ self._camera.mount()))

    def _path_so_far(self) -> Path:
        return conversions.path(self.config.input.map_frame, self._session.stage.trajectory())
