"""The poses of one moving frame over time."""

import math
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from freeocc_ros.core.poses import Pose
from freeocc_ros.core.rotations import pose_from, slerp
from freeocc_ros.recordings.sync.association import nearest

MAX_GAP_S = 0.55
"""Poses further apart than this say too little about the motion between them."""
_SAME_MOMENT_S = 0.02
_MAX_STILL_GAP_S = 5.0  # between equal samples, as when a fixed joint is published slowly
LIVE_CAPACITY = 8192

Sample = Sequence[float]
"""x, y, z, qx, qy, qz, qw. Most samples are never looked up, so they are kept as they come."""


def pose_of(sample: Sample) -> Pose:
    """A broken sample gives a pose that is not finite."""
    with np.errstate(all="ignore"):
        return pose_from(sample[:3], sample[3:])


def is_lost(sample: Sample) -> bool:
    """Whether it is no pose, as when a tracker that is lost sends zeros. No place on earth is 10⁸ m away."""
    return not (math.hypot(*sample[:3]) < 1e8 and 1e-3 < math.hypot(*sample[3:]) < 1e3)


class PoseBuffer:
    """Past its capacity, if it has one, the oldest samples go."""

    def __init__(self, capacity: int | None = None) -> None:
        self._capacity = capacity
        self.stamps: list[float] = []
        self.samples: list[Sample] = []

    def add(self, stamp: float, sample: Sample) -> None:
        """Samples may come in any order. The first one for a stamp stands."""
        index = bisect_left(self.stamps, stamp)
        if self.stamps[index : index + 1] != [stamp]:
            self.stamps.insert(index, stamp)
            self.samples.insert(index, sample)
        if self._capacity and len(self.stamps) > self._capacity:
            del self.stamps[0], self.samples[0]

    def settled_at(self, stamp: float) -> Pose | None:
        """Like `at`, but None until the samples have reached this moment, so that later ones cannot change it."""
        return self.at(stamp) if self.stamps and self.stamps[-1] >= stamp - 1e-6 else None

    def at(self, stamp: float) -> Pose | None:
        """The pose at this moment, or None if it is not known."""
        if not self.stamps:
            return None
        after = bisect_left(self.stamps, stamp)
        if 0 < after < len(self.stamps) and self.stamps[after] != stamp:
            gap = self.stamps[after] - self.stamps[after - 1]
            still = self.samples[after] == self.samples[after - 1]
            if gap <= (_MAX_STILL_GAP_S if still else MAX_GAP_S):
                fraction = (stamp - self.stamps[after - 1]) / gap
                first, second = np.array(self.samples[after - 1 : after + 1])
                with np.errstate(all="ignore"):
                    position = first[:3] + fraction * (second[:3] - first[:3])
                    return pose_from(position, slerp(first[3:], second[3:], fraction))
        index = nearest(self.stamps, stamp)
        return pose_of(self.samples[index]) if abs(self.stamps[index] - stamp) <= _SAME_MOMENT_S else None
