"""Moves a finished map onto the truth, projects it there and scores it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config import Config
from freeocc_ros.core.frames import MAIN, PoseCorrection
from freeocc_ros.core.poses import Pose
from freeocc_ros.evaluation.alignment import Alignment, align
from freeocc_ros.evaluation.scores import Scores, score
from freeocc_ros.evaluation.truth import Truth
from freeocc_ros.gaussians.stage import GaussianStage
from freeocc_ros.gaussians.state import MapState
from freeocc_ros.occupancy.grid import VoxelGrid
from freeocc_ros.storage.exports import label_voxels
from freeocc_ros.storage.saved_map import SavedMap

TOP_K = (10, 20, 30, 40)


@dataclass(frozen=True)
class Evaluation:
    truth: Truth
    alignment: Alignment
    grid: VoxelGrid  # in the truth's frame
    label: Array | None  # of each of `grid.occupied()`
    scores: Scores

    def report(self) -> dict[str, Any]:
        """Plain values: percentages, but for the alignment."""
        scores = self.scores
        top_k = [
            {"k": k, "largest": _rounded(scores.miou_of_largest(k)), "best": _rounded(scores.miou_of_best(k))}
            for k in TOP_K
            if k <= len(scores.classes)
        ]
        names = ("iou", "surface_recall", "false_free", "free_recall", "miou")
        return {name: _rounded(getattr(scores, name)) for name in names} | {
            "top_k": top_k,
            "classes": [{"name": c.name, "voxels": c.voxels, "iou": _rounded(c.iou)} for c in scores.classes],
            "voxel": self.truth.voxel,
            "frames": len(self.truth.trajectory.stamps),
            "poses": self.alignment.poses,
            "ate": round(self.alignment.error, 5),
            "scale": round(self.alignment.scale, 5),
        }


def evaluate_map(state: MapState, truth: Truth, config: Config) -> Evaluation:
    """The map and the truth have one voxel size."""
    alignment = align(state.tracking.trajectory, truth.trajectory, with_scale=not config.input.use_depth)
    saved = SavedMap(_moved(state, alignment.true_from_map, config), config)
    label = label_voxels(saved, truth.classes) if state.patches.encoder else None
    grid = saved.grid
    return Evaluation(truth, alignment, grid, label, score(truth, grid.occupied()["cell"], grid.free_cells(), label))


def _moved(state: MapState, motion: Pose, config: Config) -> MapState:
    submaps = state.main.submaps
    ids = np.array([submap.id for submap in submaps], np.int64)
    anchor_poses = motion @ np.array([submap.anchor_pose for submap in submaps]).reshape(-1, 4, 4)
    stage = GaussianStage(config, state)
    stage.correct(PoseCorrection(ids, anchor_poses, np.full(len(ids), MAIN)))
    return stage.state()


def _rounded(percentage: float | None) -> float | None:
    return None if percentage is None else round(percentage, 2)
