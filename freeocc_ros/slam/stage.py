"""The slam stage: each frame gets a pose, and some become keyframes."""

import logging
from dataclasses import dataclass, field
from typing import Literal

from freeocc_ros.core.config import Config
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import Frame, Keyframe, PoseCorrection, Trajectory
from freeocc_ros.core.poses import Pose
from freeocc_ros.slam.backend import Backend
from freeocc_ros.slam.external import ExternalBackend
from freeocc_ros.slam.graph import Graph, Placements
from freeocc_ros.slam.keyframes import KeyframePolicy
from freeocc_ros.slam.submaps import Submaps

logger = logging.getLogger(__name__)

State = Literal["waiting", "tracking", "detached", "lost"]
"""`waiting`: no frame has had a pose yet. `detached`: tracking in a fragment that no loop has joined to the map."""


@dataclass(frozen=True)
class SlamResult:
    """What one frame brought. The correction applies before the keyframes."""

    state: State
    pose: Pose | None = None  # map_from_camera; only while `tracking`
    keyframes: list[Keyframe] = field(default_factory=list)
    correction: PoseCorrection | None = None
    map_from_odom: Pose | None = None  # only where this stage owns that transform: it tracks, and there is odometry


class SlamStage:
    """With `background`, loops are closed on a thread that nothing waits for; without, results are repeatable."""

    def __init__(self, config: Config, first_keyframe_id: int = 0, background: bool = False) -> None:
        self.source: str = config.slam.poses  # `auto` until the first frame decides
        self.unposed = 0  # frames that got no pose
        self._config = config
        self._background = background
        self._next_id = first_keyframe_id
        self._graph = Graph()
        self._backend: Backend | None = None
        self._policy = KeyframePolicy(config.map.max_range)
        self._submaps = Submaps(self._graph)
        self._path = Placements(self._graph)
        self._state: State = "waiting"

    @property
    def loops(self) -> int:
        return self._backend.loops if self._backend else 0

    def process(self, frame: Frame) -> SlamResult:
        if self._backend is None:
            self._backend = self._choose_backend(frame)
        placement = self._backend.locate(frame)
        correction = self._submaps.correction()
        if placement is None:
            self.unposed += 1
            self._state = "lost" if self._path else "waiting"
            return SlamResult(self._state, correction=correction)
        self._state = "tracking"
        self._path.append(frame.stamp, placement)
        pose = self._graph.pose_of(placement)
        keyframes = []
        if self._config.slam.every_frame or self._policy.wants(frame, pose):
            viewpoint = self._submaps.viewpoint(self._next_id, placement)
            view = frame.stamp, frame.camera, frame.colour, frame.depth
            keyframes.append(Keyframe(self._next_id, *view, viewpoint, odometry_pose=frame.odometry_pose))
            self._next_id += 1
        return SlamResult(self._state, pose, keyframes, correction)

    def finish(self) -> SlamResult:
        """The last correction and keyframes, once the input has ended."""
        if self.unposed and not self._path:
            raise UserError(
                f"None of the {self.unposed} frames has a pose. Give TF from '{self._config.input.map_frame}' to the "
                "camera, odometry or a pose file, or use `--poses track`."
            )
        if self._backend:
            self._backend.finish()
        return SlamResult(self._state, correction=self._submaps.correction())

    def trajectory(self) -> Trajectory:
        """The poses of all tracked frames, with every correction so far."""
        return Trajectory(self._path.labels(), self._path.poses())

    def _choose_backend(self, frame: Frame) -> Backend:
        if self.source == "auto":
            self.source = "external" if frame.map_pose is not None else "track"
        if self.source == "track":
            raise UserError("The frames have no poses, and tracking is not built yet.")
        logger.info("Poses: external.")
        return ExternalBackend(self._graph)
