"""Which submap a keyframe is fused into."""

import numpy as np

from freeocc_ros.core.frames import PoseCorrection, Viewpoint
from freeocc_ros.slam.graph import Graph, Placement, Placements

REACH_M = 1.5


class Submaps:
    """A submap serves cameras within reach of its anchor, so their number follows the scene and not the clock."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._anchors = Placements(graph)
        self._known = self._current()
        self._revision = graph.revision
        self._active: int | None = None

    def viewpoint(self, keyframe: int, placement: Placement) -> Viewpoint:
        """Assign a keyframe, which may become an anchor itself."""
        pose, fragment = self._graph.pose_of(placement), int(self._graph.fragments[placement.node])
        distances = np.linalg.norm(self._known.anchor_poses[:, :3, 3] - pose[:3, 3], axis=1)
        usable = (distances < REACH_M) & (self._known.fragments == fragment)
        if not usable.any():
            self._active = len(self._anchors)
            self._anchors.append(keyframe, placement)
            self._known = self._current()
        elif self._active is None or not usable[self._active]:
            self._active = int(np.argmin(np.where(usable, distances, np.inf)))
        return Viewpoint(pose, int(self._known.submaps[self._active]), self._known.anchor_poses[self._active], fragment)

    def correction(self) -> PoseCorrection | None:
        """All anchors, if the graph has moved since the last call."""
        if self._revision == self._graph.revision:
            return None
        self._revision, self._known = self._graph.revision, self._current()
        return self._known

    def _current(self) -> PoseCorrection:
        anchors = self._anchors
        return PoseCorrection(anchors.labels().astype(np.int64), anchors.poses(), anchors.fragments())
