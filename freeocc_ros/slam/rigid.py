"""Arithmetic on rigid poses."""

import numpy as np

from freeocc_ros.core.poses import Pose

Gap = tuple[float, float]
"""Metres and radians, as `separation` gives them."""


def inverse(pose: Pose) -> Pose:
    inverted = np.eye(4)
    inverted[:3, :3] = pose[:3, :3].T
    inverted[:3, 3] = -pose[:3, 3] @ pose[:3, :3]
    return inverted


def exceeds(gap: Gap, limit: Gap) -> bool:
    return gap[0] >= limit[0] or gap[1] >= limit[1]
