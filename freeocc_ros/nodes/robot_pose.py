"""The pose of the robot's base, as AMCL takes and gives it, and as it is kept from one run to the next."""

import json
import logging
import time
import zlib
from collections.abc import Callable
from contextlib import suppress

from geometry_msgs.msg import PoseWithCovarianceStamped

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import Pose
from freeocc_ros.core.rotations import quaternion_from_matrix
from freeocc_ros.nodes import NAMESPACE
from freeocc_ros.nodes.map_folder import MapFolder
from freeocc_ros.nodes.messages import conversions
from freeocc_ros.nodes.messages.vectors import header, stamped_pose
from freeocc_ros.nodes.stage_node import StageNode
from freeocc_ros.nodes.transport.pacing import LATCHED
from freeocc_ros.slam.localisation.initial_pose import UNMOVED, InitialPose, base_in_camera
from freeocc_ros.slam.localisation.search import yaw_of
from freeocc_ros.slam.rigid import carried, inverse
from freeocc_ros.storage.files import replacing

log = logging.getLogger(__name__)

_KEEP_EVERY_S = 5.0
_PUBLISH_EVERY_S = 0.1


class RobotPose:
    def __init__(self, node: StageNode, start_from: Callable[[InitialPose], None]) -> None:
        self._node, self._start_from = node, start_from
        self._path = MapFolder(node.config.live).root / f".last-pose-{zlib.crc32(node.get_namespace().encode()):x}.json"
        self._place: list[float] | None = None
        self._kept: list[float] | None = None
        self._kept_at = self._published_at = 0.0
        self._publisher = node.create_publisher(PoseWithCovarianceStamped, "amcl_pose", LATCHED)
        robot = node.get_namespace().removesuffix(NAMESPACE).rstrip("/")  # where its Nav2 would be
        node.create_subscription(PoseWithCovarianceStamped, f"{robot}/initialpose", self._take, 10)
        node.on_tick(lambda: self.keep() if time.monotonic() - self._kept_at > _KEEP_EVERY_S else None)

    def begin(self) -> None:
        """From the settings' pose, unless this run has driven on from it; or else from the last one."""
        config, pose = self._node.config, None
        with suppress(OSError, ValueError, LookupError, TypeError):
            last = json.loads(self._path.read_text())
            if not config.slam.initial_pose or last["run"] == config.live.run != "":
                pose = InitialPose(float(last["x"]), float(last["y"]), float(last["yaw"]), UNMOVED)
        if pose := pose or InitialPose.of(config.slam):
            with suppress(UserError):  # the last pose was in another map; the gaussian node refuses a bad setting
                self._start_from(pose)

    def publish(self, frame: Frame, pose: Pose, covariance: Array) -> None:
        """Of the camera."""
        mount = base_in_camera(frame)
        base = pose @ mount
        self._place = [round(float(value), 2) for value in (base[0, 3], base[1, 3], yaw_of(base))]
        if time.monotonic() - self._published_at >= _PUBLISH_EVERY_S:
            self._published_at, head = time.monotonic(), header(self._node.config.input.map_frame, frame.stamp)
            message = stamped_pose(head, base[:3, 3], quaternion_from_matrix(base))
            self._publisher.publish(conversions.with_covariance(message, base, carried(covariance, inverse(mount))))

    def keep(self) -> None:
        if self._place and self._place != self._kept:
            self._kept, self._kept_at = self._place, time.monotonic()
            fields = dict(zip(("x", "y", "yaw"), self._place, strict=True))
            with suppress(UserError), replacing(self._path) as stream:  # the next run will find itself
                stream.write(json.dumps(fields | {"run": self._node.config.live.run}).encode())

    def _take(self, message: PoseWithCovarianceStamped) -> None:
        pose = message.pose.pose
        try:
            conversions.check_frame(message, self._node.config.input.map_frame, "The initial pose")
            self._start_from(InitialPose(pose.position.x, pose.position.y, conversions.yaw_from(pose.orientation)))
        except UserError as error:
            self._node.health.counts["initial poses refused"] += 1
            log.warning("%s", error)
        else:
            self._node.health.counts["initial poses"] += 1
