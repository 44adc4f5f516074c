"""The slam stage: each frame gets a pose, and some become keyframes."""

import logging
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config import Config
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import MAIN, Frame, Keyframe, OdometryFix, PoseCorrection, Trajectory
from freeocc_ros.core.poses import Pose
from freeocc_ros.slam.alignment.depth_frame import DepthFrame
from freeocc_ros.slam.consistency.check import ConsistencyCheck
from freeocc_ros.slam.droid.install import find_install
from freeocc_ros.slam.dynamics.detector import MotionDetector
from freeocc_ros.slam.exposure import Exposure
from freeocc_ros.slam.external.front_end import ExternalFrontEnd
from freeocc_ros.slam.external.handover import hand_over
from freeocc_ros.slam.front_end import Estimate, Failure, FrontEnd
from freeocc_ros.slam.graph.pose_graph import PoseGraph, RelativePose, RelativePoses
from freeocc_ros.slam.graph.references import References
from freeocc_ros.slam.graph.saving import SavedGraph
from freeocc_ros.slam.graph.state import TrackingState
from freeocc_ros.slam.keyframes import KeyframePolicy
from freeocc_ros.slam.localisation.initial_pose import InitialPose
from freeocc_ros.slam.localisation.localiser import Localiser
from freeocc_ros.slam.localisation.surfels import SurfaceMap
from freeocc_ros.slam.mono.tracker import MonoTracker
from freeocc_ros.slam.mono.triangulator import Triangulator
from freeocc_ros.slam.sensors import Sensors
from freeocc_ros.slam.submaps import ODOMETRY_REACH_M, REACH_M, Submaps
from freeocc_ros.slam.verification import MapCheck

if TYPE_CHECKING:
    from freeocc_ros.slam.droid.front_end import DroidFrontEnd

logger = logging.getLogger(__name__)

State = Literal["waiting", "tracking", "detached", Failure]
"""`waiting`: no frame has had a pose yet. `detached`: tracking in a fragment that no loop has joined to the map."""

_HANDOVER_S = 1.0  # how long a late outside SLAM waits for a tracker that has no pose
MAX_PATH_POSES = 1 << 18  # over two hours at 30 Hz; past it, the older poses are thinned

WARNINGS = {
    "lost": "Tracking is lost, and nothing is fused. Show the camera a place that it has seen.",
    "unconstrained": "The view is too plain to fix the pose, so nothing is fused. Add odometry, or show it more.",
    "mislocalised": "The view contradicts the map at this pose, so nothing is fused. Check the robot's localisation.",
    "unlocalised": "The camera has not been found in the map. Drive on or turn, or give an initial pose.",
    "detached": "Mapping apart from the map, until the camera sees a place that is in it.",
}


@dataclass(frozen=True)
class SlamResult:
    """What one frame brought. The correction applies before the keyframes."""

    state: State
    pose: Pose | None = None  # map_from_camera; only while `tracking`
    covariance: Array | None = None  # (6, 6) of a twist in the camera's axes, from the RGB-D tracker
    keyframes: list[Keyframe] = field(default_factory=list)
    correction: PoseCorrection | None = None
    frame: Frame | None = None  # with a pose: its readings, without those of the robot's own body


class SlamStage:
    """With `background`, loops are closed on a thread that nothing waits for; without, results are repeatable.

    A `memory` or a `first_keyframe_id` says that a map is being resumed: tracking then starts detached from it,
    unless odometry can bridge the gap since `fix`. With that map's `surface`, the camera is found in it from any side.
    With `localise_only`, a frame has a pose in that map or none, and the graph and the saved path stay as they are.
    """

    def __init__(
        self,
        config: Config,
        first_keyframe_id: int = 0,
        background: bool = False,
        memory: TrackingState | None = None,
        fix: OdometryFix | None = None,
        surface: SurfaceMap | None = None,
        localise_only: bool = False,
    ) -> None:
        self.source: str = config.slam.poses  # `auto` until the first frame decides
        self.unposed = 0  # frames that got no pose
        self._config = config
        self._background = background
        self._next_id = first_keyframe_id
        self._graph = PoseGraph()
        self._references = References(self._graph, {})
        self._front_end: FrontEnd | None = None
        self._install = find_install(config.droid) if self.source == "droid" else None
        self._droid: DroidFrontEnd | None = None
        self._policy = KeyframePolicy(config.map.max_range)
        self._triangulator = Triangulator(self._graph)
        self._exposure = Exposure()
        self._submaps = Submaps(self._graph)
        self._memory, self._surface, self._localise_only = (
            memory or TrackingState(),
            surface or SurfaceMap(),
            localise_only,
        )
        viewless = len(self._surface) and MAIN not in self._memory.keyframes.fragments
        start = fix.pose if fix else np.eye(4) if viewless else None
        self._saved = SavedGraph(self._graph, self._references, self._submaps, self._memory, start)
        self._localiser = None
        if len(self._surface) and self.source in ("auto", "track"):
            self._localiser = Localiser(self._surface, self._graph, self._references, background)
        if fix and self._localiser:
            self._localiser.go_on_from(fix)
        self._path = RelativePoses(self._graph, MAX_PATH_POSES)
        self._detector = MotionDetector(self._graph)
        self._check = MapCheck(self._graph, self._references)
        self._consistency = ConsistencyCheck(config.input, live=background)
        self._sensors = Sensors(config, self._graph)
        self._state: State = "waiting"
        self._earlier_fix = fix
        self._latest: tuple[float, RelativePose, Pose | None] | None = None  # of the last frame that had a pose

    @property
    def tracks(self) -> bool:
        """Whether the poses are this stage's own."""
        return self.source in ("track", "droid")

    @property
    def loops(self) -> int:
        return self._front_end.loops if self._front_end else 0

    @property
    def nodes(self) -> int:
        """The size of the pose graph."""
        return len(self._graph)

    def process(self, frame: Frame) -> SlamResult:
        settling, known_nodes = not self._exposure.settled, len(self._graph)
        self._exposure.observe(frame)
        frame = self._sensors.masked(frame)
        measured = frame.readings_only()
        front_end, estimate = self._locate(measured)
        pose = self._graph.pose_of(estimate.relative) if isinstance(estimate, Estimate) else None
        self._consistency.observe(measured, pose)
        if isinstance(estimate, Estimate):
            self._sensors.place(frame.stamp, estimate.relative)
        correction = self._submaps.correction()
        if not isinstance(estimate, Estimate):
            self.unposed += 1
            self._enter("waiting" if estimate == "lost" and not self._path else estimate)
            return SlamResult(self._state, correction=correction)
        relative = estimate.relative
        self._enter("tracking" if self._graph.fragments[relative.node] == MAIN else "detached")
        self._path.append(frame.stamp, relative)
        self._latest = frame.stamp, relative, frame.odometry_pose
        began_fragment = (self._graph.nodes["parent"][known_nodes:] < 0).any()
        if began_fragment or (settling and self._exposure.settled):
            self.forget_views()
        keyframes = self._keyframes(frame, estimate, front_end.drifts)
        keyframes = self._sensors.keyframes(keyframes, lambda other: self._keyframe(other, relative, front_end.drifts))
        if self._state == "detached":
            return SlamResult(self._state, keyframes=keyframes, correction=correction)
        pose = self._graph.pose_of(relative)
        return SlamResult(self._state, pose, estimate.covariance, keyframes, correction, measured)

    def follow_path(self, path: Trajectory) -> None:
        """Take an outside SLAM's corrected map_from_camera poses. The correction comes with the next result."""
        if isinstance(self._front_end, ExternalFrontEnd):
            self._front_end.follow_path(path, self._path)

    def start_from(self, pose: InitialPose) -> None:
        """Say where the robot is at the next frame. It counts only as far as the saved map bears it out."""
        pose.check(self._surface)
        if self._localiser is None or self.source == "external":
            raise UserError("An initial pose is for the built-in tracker, and poses come from elsewhere.")
        self._localiser.start_from(pose)

    def forget_views(self) -> None:
        """Take keyframes again, as if the present view had never been fused."""
        self._sensors.forget_views()
        self._policy = KeyframePolicy(self._config.map.max_range)

    def finish(self) -> SlamResult:
        """The last correction, once the input has ended."""
        self._consistency.finish()
        self._sensors.finish()
        if self.unposed and not self._path:
            raise UserError(f"None of the {self.unposed} frames has a pose. {self._advice()}")
        if self._front_end:
            self._front_end.finish()
        if apart := np.count_nonzero(self._path.fragments() != MAIN):
            logger.warning("%d frames never met the map: what they saw is kept apart from it.", apart)
        correction = self._submaps.correction()
        return SlamResult(self._state, keyframes=self._settled_keyframes(), correction=correction)

    def trajectory(self) -> Trajectory:
        """The poses of all frames that have one in the map, with every correction so far."""
        in_map = self._path.fragments() == MAIN
        stamps, poses = self._path.labels()[in_map], self._path.poses()[in_map]
        if self._localise_only and self._localiser and (earlier := self._localiser.in_hindsight):
            stamps = np.append(stamps, [stamp for stamp, _ in earlier])
            order = np.argsort(stamps, kind="stable")
            return Trajectory(stamps[order], np.concatenate([poses, [pose for _, pose in earlier]])[order])
        return Trajectory(stamps, poses)

    def memory(self) -> TrackingState:
        """The path of this run and of those before it, and what a later run needs to find itself in this map."""
        return self._saved.state(RelativePoses(self._graph, 1) if self._localise_only else self._path)

    def odometry_fix(self) -> OdometryFix | None:
        """What a restarted stage needs to go on from here."""
        if self._latest is None:
            return self._earlier_fix
        stamp, relative, odometry = self._latest
        if odometry is None or self._graph.fragments[relative.node] != MAIN:
            return None
        return OdometryFix(stamp, self._graph.pose_of(relative), odometry)

    def _locate(self, frame: Frame) -> tuple[FrontEnd, Estimate | Failure]:
        self._front_end = self._front_end or self._choose_front_end(frame)
        estimate = self._front_end.locate(frame)
        if self._config.slam.poses == "auto" and self.tracks and frame.map_pose is not None and self._graph.scaled:
            camera = estimate.relative if isinstance(estimate, Estimate) else None
            if camera or not (self._latest and 0.0 <= frame.stamp - self._latest[0] < _HANDOVER_S):
                logger.info("Poses: external, since an outside SLAM has started. The map moves into its frame.")
                self._front_end.finish()
                camera = hand_over(self._graph, camera, frame.map_pose)
                self.source, self._front_end = "external", ExternalFrontEnd(self._graph, self._check, camera)
                estimate = self._front_end.locate(frame)
        return self._front_end, self._checked(frame, estimate) if isinstance(estimate, Estimate) else estimate

    def _checked(self, frame: Frame, estimate: Estimate) -> Estimate | Failure:
        """With what moves in its view marked, if the rest agrees with the map."""
        if frame.depth is None:
            return estimate
        if (view := estimate.view) is None:
            view = DepthFrame(frame)
            self._detector.mark(view, estimate.relative)
        if self._localise_only and self._localiser and self.tracks:
            return estimate  # the localiser has held it against the map
        if not self._check.passes(view, estimate.relative):
            return "mislocalised"
        if self.source == "external":
            self._references.add_if_new(estimate.relative, view)
        return replace(estimate, view=view)

    def _keyframes(self, frame: Frame, estimate: Estimate, drifts: bool) -> list[Keyframe]:
        relative, view, insist = estimate.relative, estimate.view, self._config.slam.every_frame
        in_motion = view is not None and view.moving is not None
        wanted = view is not None and (insist or self._policy.wants(frame, self._graph.pose_of(relative), in_motion))
        if self._droid:
            if wanted:
                self._droid.keep(frame, relative)
            return self._settled_keyframes()
        if view is None:
            found = self._triangulator.estimate(frame, relative, insist)
            return [self._keyframe(replace(frame, depth=found[0]), relative, drifts, found[1])] if found else []
        if not wanted:
            return []
        return [
            replace(self._keyframe(frame, relative, drifts), moving=view.moving_in(view.level) if in_motion else None)
        ]

    def _keyframe(self, frame: Frame, relative: RelativePose, drifts: bool, variance: Array | None = None) -> Keyframe:
        id, self._next_id = self._next_id, self._next_id + 1
        reach = ODOMETRY_REACH_M if drifts and self.source == "external" else REACH_M
        viewpoint = self._submaps.viewpoint(id, relative, drifts, reach)
        view = id, frame.stamp, frame.camera, frame.colour, frame.depth, viewpoint
        return Keyframe(
            *view,
            odometry_pose=frame.odometry_pose,
            colour_trusted=self._exposure.settled,
            depth_variance=variance,
            mount=frame.mount,
        )

    def _settled_keyframes(self) -> list[Keyframe]:
        """DROID's come late, and again if their depth changes. The colours of those have been used already."""
        keyframes = []
        for view in self._droid.handovers() if self._droid else []:
            keyframe = self._keyframe(view.frame, view.relative, True, view.variance)
            keyframes.append(replace(keyframe, colour_trusted=False) if view.revised else keyframe)
        return keyframes

    def _enter(self, state: State) -> None:
        if state != self._state and (self.tracks or "mislocalised" in (state, self._state)):
            if state in WARNINGS:
                logger.warning(WARNINGS[state])
            elif self._state != "waiting":
                logger.info("Tracking in the map again.")
        self._state = state

    def _advice(self) -> str:
        if self._state in ("unconstrained", "mislocalised", "unlocalised"):
            return WARNINGS[self._state]
        if self._droid:
            return "DROID-SLAM starts only once the camera has moved a good way. Record more, or use `--poses track`."
        if isinstance(self._front_end, MonoTracker):
            return "Tracking found too little texture in them: without depth, it needs well-lit corners."
        if self.source == "track":
            return "Tracking found too little depth in them: check the depth topic and its unit."
        frame_id = self._config.input.map_frame
        return f"Give TF from '{frame_id}' to the camera, odometry or a pose file, or use `--poses track`."

    def _choose_front_end(self, frame: Frame) -> FrontEnd:
        if self.source == "auto":
            self.source = "external" if frame.map_pose is not None else "track"
        if self.source == "external":
            logger.info("Poses: external.")
            return ExternalFrontEnd(self._graph, self._check)
        if self._install:
            if self._next_id or len(self._graph):
                raise UserError(
                    "DROID-SLAM cannot find itself in an existing map. Start a new one, or use `--poses track`."
                )
            from freeocc_ros.slam.droid.front_end import DroidFrontEnd  # it loads torch

            self._droid = DroidFrontEnd(
                self._install, self._config, self._graph, self._references, frame, self._background
            )
            logger.info("Poses: DROID-SLAM, %s.", "monocular" if frame.depth is None else "with depth")
            return self._droid
        odometry = frame.odometry_pose is not None
        logger.info("Poses: tracked%s.", ", with odometry as a prior" if odometry else "")
        # Each fragment has a keyframe, so counting on from the keyframes avoids the ids of a saved map's fragments.
        resumed = self._next_id or len(self._graph)
        fragment = max(self._next_id, int(self._graph.fragments.max(initial=MAIN))) + 1 if resumed else MAIN
        if frame.depth is None:
            return MonoTracker(self._graph, self._references, fragment, frame, self._config.robot.camera_height)
        # These load GTSAM.
        from freeocc_ros.slam.localisation.front_ends import ExtendingFrontEnd, LocalisingFrontEnd
        from freeocc_ros.slam.rgbd.tracker import Tracker

        if self._localiser:
            self._saved.share_submaps()
            if self._localise_only:
                return LocalisingFrontEnd(self._graph, self._localiser)
        tracker = Tracker(
            self._graph, self._references, self._check, fragment, odometry, self._background, self._earlier_fix
        )
        return ExtendingFrontEnd(self._graph, self._localiser, tracker) if self._localiser else tracker
