"""IMU samples that wait for their frame."""

import math
from collections import deque
from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.recordings.capture import MAX_IMU_SAMPLES
from freeocc_ros.recordings.sync.messages import frame_of, stamp_of

_SILENT_AFTER_S = 0.5
_OLDEST_S = 30.0  # a sample further from its frame has a wild stamp


class ImuQueue:
    def __init__(self, has_gyro: bool) -> None:
        self.frame = ""
        self._has_gyro = has_gyro
        self._samples: deque[tuple[float, ...]] = deque(maxlen=MAX_IMU_SAMPLES)
        self._newest = -math.inf

    @property
    def heard(self) -> bool:
        return self._newest > -math.inf

    def add(self, message: Any) -> None:
        stamp, turn, push = stamp_of(message), message.angular_velocity, message.linear_acceleration
        # By the message's rules, a covariance that starts with -1 marks a quantity as absent.
        absent = not self._has_gyro or message.angular_velocity_covariance[0] == -1.0
        gyro = (math.nan,) * 3 if absent else (turn.x, turn.y, turn.z)
        if stamp != self._newest and math.isfinite(push.x + push.y + push.z):
            self._samples.append((stamp, *gyro, push.x, push.y, push.z))
            self.frame, self._newest = frame_of(message), stamp

    def lags(self, stamp: float) -> bool:
        """Whether samples up to this moment are still to be expected."""
        return stamp - _SILENT_AFTER_S < self._newest < stamp

    def take(self, stamp: float, camera_from_imu: Array | None) -> Array | None:
        """The samples up to this moment, as `Frame.imu` holds them. Without their axes they are of no use."""
        rows = [row for row in self._samples if stamp - _OLDEST_S < row[0] <= stamp]
        self._samples = deque((row for row in self._samples if stamp < row[0] < stamp + _OLDEST_S), MAX_IMU_SAMPLES)
        if not rows or camera_from_imu is None or not np.isfinite(camera_from_imu).all():
            return None
        samples, rotation = np.array(sorted(rows)), camera_from_imu[:3, :3]
        return np.column_stack([samples[:, 0], samples[:, 1:4] @ rotation.T, samples[:, 4:] @ rotation.T])

    def clear(self) -> None:
        self._samples.clear()
        self._newest = -math.inf
