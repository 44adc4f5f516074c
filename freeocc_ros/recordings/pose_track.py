"""The poses of one moving frame over time."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from freeocc_ros.core.poses import Pose
from freeocc_ros.core.rotations import pose_from, slerp
from freeocc_ros.recordings.pairing import nearest

MAX_GAP_S = 0.55
"""Poses further apart than this say too little about the motion between them."""
_SAME_MOMENT_S = 0.02

Sample = Sequence[float]
"""x, y, z, qx, qy, qz, qw. Most samples are never looked up, so they are kept as they come."""


def pose_of(sample: Sample) -> Pose:
    """A broken sample gives a pose that is not finite."""
    with np.errstate(all="ignore"):
        return pose_from(sample[:3], sample[3:])


class PoseTrack:
    def __init__(self) -> None:
        self.stamps: list[float] = []
        self.samples: list[Sample] = []

    def add(self, stamp: float, sample: Sample) -> None:
        """Samples may come in any order. The first one for a stamp stands."""
        index = bisect_left(self.stamps, stamp)
        if self.stamps[index : index + 1] != [stamp]:
            self.stamps.insert(index, stamp)
            self.samples.insert(index, sample)

    def forget_oldest(self, count: int) -> None:
        del self.stamps[:count], self.samples[:count]

    def at(self, stamp: float) -> Pose | None:
        """The pose at this moment, or None if it is not known."""
        if not self.stamps:
            return None
        after = bisect_left(self.stamps, stamp)
        if 0 < after < len(self.stamps) and self.stamps[after] != stamp:
            gap = self.stamps[after] - self.stamps[after - 1]
            if gap <= MAX_GAP_S:
                fraction = (stamp - self.stamps[after - 1]) / gap
                first, second = np.array(self.samples[after - 1 : after + 1])
                with np.errstate(all="ignore"):
                    position = first[:3] + fraction * (second[:3] - first[:3])
                    return pose_from(position, slerp(first[3:], second[3:], fraction))
        index = nearest(self.stamps, stamp)
        return pose_of(self.samples[index]) if abs(self.stamps[index] - stamp) <= _SAME_MOMENT_S else None
