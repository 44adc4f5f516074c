"""What a lone camera can't see for itself: which way is up, and how long a metre is."""

import logging
import math
from collections import deque

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import MAIN
from freeocc_ros.core.poses import Pose
from freeocc_ros.slam.graph.pose_graph import PoseGraph
from freeocc_ros.slam.gravity import gravity_alignment
from freeocc_ros.slam.mono.floor import floor_below

logger = logging.getLogger(__name__)

_SHORTEST_STEP_M = 0.02
_SHORTEST_DRIVE_M = 0.5
_WITNESSES = 3  # keyframes in a row that must agree on the floor
_SAME_TILT, _SAME_HEIGHT = math.radians(3.0), 0.06
_LOWER = 1.2
_TRIAL_HEIGHTS = 6.0
"""A plane that is _LOWER times as far down shows that the first was a table, unless the camera has since gone
_TRIAL_HEIGHTS times its own height. Then it is the foot of a stair."""
_CONE_LEVEL, _CONE_GRAVITY, _CONE_UNKNOWN = math.radians(8.0), math.radians(20.0), math.radians(50.0)


def metres_per_unit(driven: Array, tracked: Array) -> float | None:
    """From the lengths of the same steps by odometry and by tracking, once they add up to enough."""
    telling = (driven > _SHORTEST_STEP_M) & (tracked > 0)
    # Medians, since wheels slip and odometry may start afresh.
    if not telling.any() or telling.sum() * np.median(driven[telling]) < _SHORTEST_DRIVE_M:
        return None
    return float(np.median(driven[telling] / tracked[telling]))


class ScaleAligner:
    """Levels the main fragment on the first broad plane under the camera, and scales it on the first floor."""

    def __init__(self, graph: PoseGraph, camera_height: float, gravity: bool) -> None:
        self._graph = graph
        self.camera_height = camera_height
        self._cone = _CONE_GRAVITY if gravity else _CONE_UNKNOWN
        self._ups: deque[Array] = deque(maxlen=_WITNESSES)
        self._heights: deque[float] = deque(maxlen=_WITNESSES)
        self._trial_start: Array | None = None  # where the scale was set, until it is beyond doubt

    @property
    def on_trial(self) -> bool:
        """Whether `observe` may yet find a lower floor."""
        return self._trial_start is not None

    @property
    def settled(self) -> bool:
        return self._cone == _CONE_LEVEL and (self._graph.scaled or not self.camera_height)

    def height(self, pose: Pose, points: Array) -> float | None:
        """Of a keyframe above the floor, if its points show that."""
        plane = floor_below(points, pose[2, :3], self._cone)
        return plane.distance if plane and plane.lowest else None

    def observe(self, pose: Pose, points: Array) -> float:
        """Take a keyframe's points, in its own axes. Returns the factor by which the graph was rescaled."""
        start = self._trial_start
        if start is not None and np.linalg.norm(pose[:3, 3] - start) > _TRIAL_HEIGHTS * self.camera_height:
            self._trial_start = None
        plane = floor_below(points, pose[2, :3], self._cone)
        if plane is None:
            return 1.0
        self._ups.append(pose[:3, :3] @ plane.normal)
        self._heights.append(plane.distance if plane.lowest else math.nan)
        up = np.mean(self._ups, axis=0)
        if len(self._ups) < _WITNESSES or (np.array(self._ups) @ up).min() < math.cos(_SAME_TILT):
            return 1.0
        graph = self._graph
        if self._cone != _CONE_LEVEL:
            members, turn = graph.fragments == MAIN, gravity_alignment(up, np.zeros(3))
            graph.move(members, turn)
            self._cone, self._ups = _CONE_LEVEL, deque((turn[:3, :3] @ one for one in self._ups), _WITNESSES)
        height = float(np.mean(self._heights))
        wanted = not self.settled or (self.on_trial and height > _LOWER * self.camera_height)
        if not (wanted and np.ptp(self._heights) < _SAME_HEIGHT * height):
            return 1.0
        self._trial_start = pose[:3, 3] * self.camera_height / height
        self._heights += [math.nan] * _WITNESSES  # they were in the old unit
        graph.rescale(self.camera_height / height)
        logger.info("Found the floor: the map is now in metres, by robot.camera_height.")
        return self.camera_height / height
