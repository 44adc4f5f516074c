"""Which submap a keyframe is fused into."""

import sys

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import PoseCorrection, Viewpoint
from freeocc_ros.slam.graph.pose_graph import PoseGraph, RelativePose, RelativePoses
from freeocc_ros.slam.graph.state import AnchoredPoses

UNMOVED_M = 1e-9
REACH_M = 1.5
ODOMETRY_REACH_M = 0.5  # drift within a submap is there to stay, and wheels drift far faster than the tracker
_AGREED_DRIFT_M = 0.4
_CROWD = 4  # anchors within reach


class Submaps:
    """A submap serves cameras within reach of its anchor, so their number follows the scene and not the clock."""

    def __init__(self, graph: PoseGraph) -> None:
        self._graph = graph
        self._anchors = RelativePoses(graph, sys.maxsize)
        self._growths: list[float] = []  # the graph's, when each anchor was made
        self._known = self._current()
        self._revision = graph.revision
        self._active: int | None = None
        self._restored = AnchoredPoses()  # the first anchors, as a saved map had them
        self.of_node: dict[int, int] = {}  # the submap of each node's first keyframe

    def restore(self, submaps: list[int], anchors: list[RelativePose]) -> None:
        """Take on those submaps of a saved map that may yet move."""
        for submap, anchor in zip(submaps, anchors, strict=True):
            self._add(submap, anchor)
        self._known = self._current()
        self._restored = self.anchors()

    def anchors(self) -> AnchoredPoses:
        now = self._current()
        return AnchoredPoses(now.anchor_poses, now.fragments, now.submaps)

    def viewpoint(self, keyframe: int, relative: RelativePose, drifts: bool, reach: float) -> Viewpoint:
        """Assign a keyframe, which may become an anchor itself."""
        pose, fragment = self._graph.pose_of(relative), int(self._graph.fragments[relative.node])
        distances = np.linalg.norm(self._known.anchor_poses[:, :3, 3] - pose[:3, 3], axis=1)
        near = (distances < reach) & (self._known.fragments == fragment)
        if self._active is None or not near[self._active]:
            usable = self._agreeing(near, relative.node) if drifts and near.any() else near
            if usable.any():
                self._active = int(np.argmin(np.where(usable, distances, np.inf)))
            else:
                self._active = len(self._anchors)
                self._add(keyframe, relative)
                self._known = self._current()
        submap, anchor_pose = int(self._known.submaps[self._active]), self._known.anchor_poses[self._active]
        self.of_node.setdefault(relative.node, submap)
        return Viewpoint(pose, submap, anchor_pose, fragment, self._graph.scaled)

    def correction(self) -> PoseCorrection | None:
        """All anchors but the restored ones that lie as they were saved, if the graph has moved since the last call."""
        if self._revision == self._graph.revision:
            return None
        self._revision, self._known = self._graph.revision, self._current()
        now, saved = self._known, self._restored
        told = np.ones(len(now.submaps), bool)
        shifts = np.abs(now.anchor_poses[: len(saved)] - saved.poses).max(axis=(1, 2), initial=0.0)
        told[: len(saved)] = (shifts > UNMOVED_M) | (now.fragments[: len(saved)] != saved.fragments)
        if not told.any():
            return None
        return PoseCorrection(now.submaps[told], now.anchor_poses[told], now.fragments[told], now.scaled)

    def _add(self, submap: int, anchor: RelativePose) -> None:
        self._anchors.append(submap, anchor)
        self._growths.append(float(self._graph.growth_at(anchor.node)))

    def _agreeing(self, near: Array, node: int) -> Array:
        """What is fused into an old submap with a drifted pose can never be put right, so only a crowd excuses it."""
        close, fixed = list(self._graph.drift_bounds(node, _AGREED_DRIFT_M)), self._graph.fixed
        saved = (self._anchors.nodes() < fixed) & (min(close) < fixed)  # a saved map agrees with itself throughout
        agreeing = near & (saved | np.isin(self._anchors.nodes(), close))
        if not agreeing.any() and near.sum() >= _CROWD:
            agreeing[np.flatnonzero(near)[-1]] = True
        return agreeing

    def _current(self) -> PoseCorrection:
        anchors, poses = self._anchors, self._anchors.poses()
        poses[:, :3, :3] *= (self._graph.growth_at(anchors.nodes()) / self._growths)[:, None, None]
        return PoseCorrection(anchors.labels().astype(np.int64), poses, anchors.fragments(), self._graph.scaled)
