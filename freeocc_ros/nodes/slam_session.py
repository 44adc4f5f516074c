"""The slam stage over one map, with what the gaussian node may need from it again."""

import numpy as np

from freeocc_ros.core.config import Config
from freeocc_ros.core.frames import Frame, PoseCorrection
from freeocc_ros.core.poses import Pose
from freeocc_ros.nodes.messages.tracking import RunStart, TrackingChanges
from freeocc_ros.nodes.transport.tracking_changes import TrackingDiffer, applied
from freeocc_ros.slam.graph.state import TrackingState
from freeocc_ros.slam.stage import SlamResult, SlamStage


class SlamSession:
    def __init__(self, config: Config, start: RunStart) -> None:
        memory, fix = applied(TrackingState(), start.tracking), start.tracking.fix
        self.stage = SlamStage(config, start.next_keyframe_id, True, memory, fix, start.surface, start.localise_only)
        self._differ = TrackingDiffer()
        self._anchors: dict[int, tuple[Pose, int]] = {}
        self._scaled = True

    def process(self, frame: Frame) -> SlamResult:
        result = self.stage.process(frame)
        if correction := result.correction:
            places = zip(correction.anchor_poses, correction.fragments.tolist(), strict=True)
            self._anchors |= dict(zip(correction.submaps.tolist(), places, strict=True))
            self._scaled = correction.scaled
        return result

    def all_corrections(self) -> PoseCorrection | None:
        if not self._anchors:
            return None
        poses, fragments = map(np.array, zip(*self._anchors.values(), strict=True))
        return PoseCorrection(np.array(list(self._anchors)), poses, fragments, self._scaled)

    def tracking_changes(self) -> TrackingChanges:
        return self._differ.changes(self.stage.memory(), self.stage.odometry_fix())

    def tracking_snapshot(self) -> TrackingChanges:
        self._differ = TrackingDiffer()
        return self.tracking_changes()
