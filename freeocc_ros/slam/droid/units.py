"""Levels DROID's map, and gives a monocular one its metres."""

import logging

import numpy as np

from freeocc_ros.core.frames import Frame
from freeocc_ros.core.rotations import pose_from
from freeocc_ros.slam.droid.session import COARSENESS
from freeocc_ros.slam.droid.track import DroidKeyframe, Track
from freeocc_ros.slam.graph.pose_graph import PoseGraph
from freeocc_ros.slam.mono.scale import ScaleAligner, metres_per_unit

logger = logging.getLogger(__name__)


class Units:
    """Odometry gives both. Without it, they are left to the floor."""

    def __init__(self, graph: PoseGraph, camera_height: float, first: Frame) -> None:
        self._graph = graph
        self._aligner = (
            ScaleAligner(graph, camera_height, first.imu is not None) if first.odometry_pose is None else None
        )
        self._seen = -1  # the newest node that the aligner has seen

    def observe(self, track: Track, settled: int) -> None:
        """Take in the first `settled` keyframes."""
        graph, keys = self._graph, dict(zip(track.nodes[:settled], track.keys, strict=False))
        if self._aligner is None:
            if not graph.scaled:
                self._scale_by_odometry(keys)
            return
        camera = track.session.camera.strided(COARSENESS)
        for node, key in keys.items():
            if node > self._seen and key.coarse is not None and (self._aligner.on_trial or not self._aligner.settled):
                self._aligner.observe(graph.poses[node], camera.unproject(graph.growth / key.coarse).reshape(-1, 3))
                self._seen = node

    def _scale_by_odometry(self, keys: dict[int, DroidKeyframe]) -> None:
        graph = self._graph
        positions = {node: key.odometry_pose[:3, 3] for node, key in keys.items() if key.odometry_pose is not None}
        driven = np.linalg.norm(np.diff(np.reshape(list(positions.values()), (-1, 3)), axis=0), axis=1)
        tracked = np.linalg.norm(np.diff(graph.poses[list(positions), :3, 3], axis=0), axis=1)
        if factor := metres_per_unit(driven, tracked):
            origin = graph.poses[0, :3, 3].copy()
            graph.rescale(factor)
            graph.move(np.arange(len(graph)), pose_from(origin - graph.poses[0, :3, 3], (0, 0, 0, 1)))
            logger.info("The map is now in metres, by odometry.")
