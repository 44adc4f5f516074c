"""The slam stage's way into and out of a map."""

import numpy as np

from freeocc_ros.core.config import Config
from freeocc_ros.core.frames import OdometryFix, Trajectory
from freeocc_ros.gaussians.state import TrackingState
from freeocc_ros.slam.graph.database import RelocalisationDatabase
from freeocc_ros.slam.stage import SlamStage


def resume_slam(
    config: Config,
    first_keyframe_id: int,
    earlier: TrackingState,
    background: bool = False,
    fix: OdometryFix | None = None,
) -> SlamStage:
    return SlamStage(config, first_keyframe_id, background, RelocalisationDatabase.unpacked(earlier.memory), fix)


def tracking_state(slam: SlamStage, earlier: TrackingState) -> TrackingState:
    """`earlier` is what the stage was resumed from."""
    parts = earlier.trajectory, slam.trajectory()
    stamps, poses = np.concatenate([part.stamps for part in parts]), np.concatenate([part.poses for part in parts])
    return TrackingState(Trajectory(stamps, poses), slam.memory().packed())
