"""Going over from the tracker, or from odometry, to an outside SLAM that has started late."""

import logging

from freeocc_ros.core.frames import MAIN
from freeocc_ros.core.poses import Pose
from freeocc_ros.slam.graph.pose_graph import PoseGraph, RelativePose
from freeocc_ros.slam.rigid import inverse

logger = logging.getLogger(__name__)


def hand_over(graph: PoseGraph, camera: RelativePose | None, pose: Pose) -> RelativePose | None:
    """Move the camera's fragment so that the camera has the outside pose, and make it the map.

    A saved map is in that frame already. Returns the camera, if its node is still its own.
    """
    own = None if camera is None else graph.fragments[camera.node]
    if own == MAIN and graph.fixed:
        return None
    main = graph.fragments == MAIN
    if own != MAIN and not graph.fixed and main.any():
        logger.warning("What was mapped before tracking was lost is kept apart from the map.")
        graph.fragments[main] = graph.fragments.max() + 1
        graph.revision += 1
    if camera is not None:
        members = graph.fragments == own
        graph.move(members, pose @ inverse(graph.pose_of(camera)))
        graph.fragments[members] = MAIN
    return camera
