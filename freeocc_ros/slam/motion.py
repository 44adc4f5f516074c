"""Where the camera should be now: by odometry, else by the IMU, else by its last speed."""

import math
from dataclasses import dataclass, field

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import Pose, separation
from freeocc_ros.slam.inertial import Preintegrator
from freeocc_ros.slam.rigid import NO_PRIOR, from_twist, information, inverse, to_twist

TOP_SPEED = 2.0  # m/s
_COAST_S = 1.0  # for how long a speed says anything
# The error of a speed and of an acceleration, which make that of a position σv·t + σa·t²/2.
_COASTING, _INERTIAL = (0.05, 1.0), (0.03, 0.15)


@dataclass(frozen=True)
class Prediction:
    motion: Pose  # last_from_now, where `last` is the last frame that had a pose
    information: Array  # with which it holds an alignment
    measured: bool = False  # by odometry, so it stands even where the images say nothing
    inertial: bool = False  # by gyroscope and accelerometer, so it stands for a moment
    drift: Array = field(default_factory=lambda: np.eye(6))  # the covariance that it adds, where it has to stand alone
    blind_sigma: float = math.inf  # m, all that it has added since the images last fixed the whole pose


def odometry_drift(motion: Pose) -> Array:
    """The covariance of a motion by wheels: 5 cm and 1° over a metre, and 2° over a radian, as a random walk."""
    metres, radians = separation(np.eye(4), motion)
    return np.diag([1e-8 + 0.02**2 * metres + 0.03**2 * radians] * 3 + [1e-8 + 0.05**2 * metres] * 3)


class MotionModel:
    def __init__(self) -> None:
        self._stamp = self._constrained_stamp = math.nan
        self._odometry: Pose | None = None
        self._velocity: Array | None = None
        self._imu = Preintegrator()

    def predict(self, frame: Frame) -> Prediction:
        """Call once for every frame, with a pose or not."""
        self._imu.integrate(frame)
        if self._odometry is not None and frame.odometry_pose is not None:
            motion = inverse(self._odometry) @ frame.odometry_pose
            metres, radians = separation(np.eye(4), motion)
            prior = information((0.003 + 0.05 * metres, 0.003 + 0.05 * radians + 0.02 * metres))
            return Prediction(motion, prior, measured=True, drift=odometry_drift(motion), blind_sigma=0.0)
        elapsed = frame.stamp - self._stamp
        motion, prior, (speed, acceleration) = np.eye(4), NO_PRIOR, _COASTING
        if self._velocity is not None and 0.0 < elapsed < _COAST_S:
            motion = from_twist(0.9 * elapsed * self._velocity)
        else:
            speed = 0.25 * TOP_SPEED
        if (turn := self._imu.turn()) is not None:
            motion[:3, :3] = turn
            prior = information((0.3, 0.01 + 0.1 * separation(np.eye(4), motion)[1]))
        if (shift := self._imu.shift()) is not None:
            motion[:3, 3], (speed, acceleration) = shift, _INERTIAL
        if not elapsed >= 0.0:
            return Prediction(motion, prior)
        blind = np.array([self._stamp, frame.stamp]) - self._constrained_stamp
        before, now = speed * blind + 0.5 * acceleration * blind**2
        variance = now**2 - before**2 + 1e-6
        drift = np.diag([4.0 * variance if turn is None else (0.01 * elapsed) ** 2 + 1e-6] * 3 + [variance] * 3)
        return Prediction(motion, prior, inertial=shift is not None, drift=drift, blind_sigma=now)

    def accept(self, frame: Frame, motion: Pose | None, constrained: bool = True) -> None:
        """The frame got a pose. `motion` is as in a prediction, if it is known.

        `constrained` says that the images fixed all of the pose.
        """
        elapsed = frame.stamp - self._stamp
        self._velocity = to_twist(motion) / elapsed if motion is not None and 0.0 < elapsed < _COAST_S else None
        if constrained or self._odometry is not None:
            self._constrained_stamp = frame.stamp
        self._stamp, self._odometry = frame.stamp, frame.odometry_pose
        self._imu.restart(frame, motion, constrained)
