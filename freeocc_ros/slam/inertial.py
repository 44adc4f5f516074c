"""The camera's motion since its last pose, by GTSAM's IMU preintegration."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import Pose
from freeocc_ros.slam.rigid import to_twist

_WINDOW_S = 1.5
_SHORTEST_WINDOW_S = 0.4
_LONGEST_SILENCE_S = 0.1
_WORST_FIT_M = 0.02
_BIAS_MEMORY_S = 10.0


@dataclass(frozen=True)
class _State:
    """At one frame, in the axes of the first: the tracked position, and what the accelerometer alone adds up to."""

    stamp: float
    rotation: Array
    position: Array
    inertial_position: Array
    inertial_velocity: Array


class Preintegrator:
    """Velocity and gravity are fitted to the last poses: p(t) = p₀ + v₀·t + g·t²/2 + ∬R·a.

    So the map need not be level, and g takes up most of the accelerometer's bias.
    """

    def __init__(self) -> None:
        self._window: deque[_State] = deque()
        self._sum: Any = None  # of the samples since the last pose; None if some are missing
        self._stamp = math.nan
        self._gyro_bias = np.zeros(3)

    def integrate(self, frame: Frame) -> None:
        samples = np.zeros((0, 7)) if frame.imu is None else frame.imu[np.isfinite(frame.imu).all(axis=1)]
        start, self._stamp = self._stamp, frame.stamp
        # Each sample stands for the time that is nearer to it than to another.
        bounds = np.clip([start, *(samples[1:, 0] + samples[:-1, 0]) / 2.0, frame.stamp], start, frame.stamp)
        spans = np.diff(bounds)
        if not (len(samples) and frame.stamp > start and spans.max() < _LONGEST_SILENCE_S):
            self._sum = None
        elif self._sum is not None:
            for sample, span in zip(samples[spans > 0.0], spans[spans > 0.0], strict=True):
                self._sum.integrateMeasurement(sample[4:], sample[1:4], span)

    def turn(self) -> Array | None:
        """The (3, 3) rotation of last_from_now."""
        return None if self._sum is None else np.asarray(self._sum.deltaRij().matrix())

    def shift(self) -> Array | None:
        """Its translation, if the accelerometer has agreed with the tracker of late."""
        window = self._window
        if self._sum is None or len(window) < 4 or window[-1].stamp - window[0].stamp < _SHORTEST_WINDOW_S:
            return None
        last, elapsed = window[-1], self._sum.deltaTij()
        times = np.array([state.stamp for state in window]) - last.stamp
        rests = np.array([state.position - state.inertial_position for state in window])
        (half_gravity, velocity, _), misfits, *_ = np.polyfit(times, rests, 2, full=True)
        if misfits.sum() > _WORST_FIT_M**2 * len(window) or not 4.4 < np.linalg.norm(half_gravity) < 5.4:
            return None
        coasted = (last.inertial_velocity + velocity + half_gravity * elapsed) * elapsed
        return np.asarray(coasted @ last.rotation + self._sum.deltaPij())

    def restart(self, frame: Frame, motion: Pose | None, measured: bool) -> None:
        """The frame got a pose, at `motion` from the last. If that was not `measured`, it teaches nothing of bias."""
        total, window = self._sum, self._window
        if motion is None or total is None or not window:
            window.clear()
            window.append(_State(frame.stamp, np.eye(3), *np.zeros((3, 3))))
        else:
            last = window[-1]
            pushed = last.inertial_velocity * total.deltaTij() + last.rotation @ total.deltaPij()
            tracked = last.rotation @ motion[:3, :3], last.position + last.rotation @ motion[:3, 3]
            inertial = last.inertial_position + pushed, last.inertial_velocity + last.rotation @ total.deltaVij()
            window.append(_State(frame.stamp, *tracked, *inertial))
            while frame.stamp - window[0].stamp > _WINDOW_S:
                window.popleft()
            if measured:
                excess = np.eye(4)
                excess[:3, :3] = motion[:3, :3].T @ total.deltaRij().matrix()
                self._gyro_bias += np.clip(to_twist(excess)[:3], -0.01, 0.01) / _BIAS_MEMORY_S
        self._stamp, self._sum = frame.stamp, None if frame.imu is None else self._empty_sum()

    def _empty_sum(self) -> Any:
        import gtsam  # it takes long to load

        bias = gtsam.imuBias.ConstantBias(np.zeros(3), self._gyro_bias)
        return gtsam.PreintegratedImuMeasurements(gtsam.PreintegrationParams(np.zeros(3)), bias)
