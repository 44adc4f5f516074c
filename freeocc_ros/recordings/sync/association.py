"""Which colour image belongs to a depth image. Only header stamps decide."""

from bisect import bisect_left
from collections.abc import Sequence

MAX_OFFSET_S = 0.12
"""Over half a frame at the slowest rates that cameras offer."""


def nearest(stamps: Sequence[float], stamp: float) -> int:
    """The index of the nearest of some sorted stamps. The earlier wins a tie."""
    after = bisect_left(stamps, stamp)
    if after == len(stamps) or (after > 0 and stamp - stamps[after - 1] <= stamps[after] - stamp):
        return after - 1
    return after


def partner(stamp: float, depth_stamps: Sequence[float], colour_stamps: Sequence[float]) -> int | None:
    """The index of the nearest colour image, unless it is far away or clearly belongs to another depth image.

    Streams that are half a frame apart lose nothing, and depth that is faster than colour is thinned out.
    """
    if not colour_stamps:
        return None
    index = nearest(colour_stamps, stamp)
    colour = colour_stamps[index]
    rival = depth_stamps[nearest(depth_stamps, colour)]
    return index if abs(colour - stamp) <= min(MAX_OFFSET_S, 2.5 * abs(colour - rival)) else None
