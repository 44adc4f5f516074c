"""Where the camera should be now: by odometry, else by the gyroscope and its last speed."""

import math
from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import Pose, separation
from freeocc_ros.slam.rigid import from_twist, information, inverse, to_twist

NO_PRIOR = information((0.3, 0.3))
_COAST_S = 1.0  # for how long a speed says anything


@dataclass(frozen=True)
class Prediction:
    motion: Pose  # last_from_now, where `last` is the last frame that had a pose
    information: Array
    measured: bool = False  # by odometry, so it stands even where the images say nothing


class MotionModel:
    def __init__(self) -> None:
        self._stamp = self._gyro_stamp = math.nan
        self._odometry: Pose | None = None
        self._velocity = np.zeros(6)
        self._turn: Pose | None = None

    def predict(self, frame: Frame) -> Prediction:
        """Call once for every frame, with a pose or not."""
        self._integrate_gyro(frame)
        if self._odometry is not None and frame.odometry_pose is not None:
            motion = inverse(self._odometry) @ frame.odometry_pose
            metres, radians = separation(np.eye(4), motion)
            return Prediction(
                motion, information((0.003 + 0.05 * metres, 0.003 + 0.05 * radians + 0.02 * metres)), True
            )
        elapsed = frame.stamp - self._stamp
        motion = from_twist(self._velocity * (0.9 * elapsed if 0.0 < elapsed < _COAST_S else 0.0))
        if self._turn is None:
            return Prediction(motion, NO_PRIOR)
        motion[:3, :3] = self._turn[:3, :3]
        return Prediction(motion, information((0.3, 0.01 + 0.1 * separation(np.eye(4), motion)[1])))

    def accept(self, frame: Frame, motion: Pose | None) -> None:
        """The frame got a pose. `motion` is as in a prediction, if it is known."""
        elapsed = frame.stamp - self._stamp
        self._velocity = to_twist(motion) / elapsed if motion is not None and 0.0 < elapsed < _COAST_S else np.zeros(6)
        self._stamp = self._gyro_stamp = frame.stamp
        self._odometry, self._turn = frame.odometry_pose, np.eye(4)

    def _integrate_gyro(self, frame: Frame) -> None:
        rates = np.zeros((0, 3)) if frame.imu is None else frame.imu[:, 1:4]
        rates = rates[np.isfinite(rates).all(axis=1)]
        elapsed, self._gyro_stamp = frame.stamp - self._gyro_stamp, frame.stamp
        if self._turn is not None and len(rates) and 0.0 < elapsed < _COAST_S:
            self._turn = self._turn @ from_twist(np.concatenate([rates.mean(axis=0) * elapsed, np.zeros(3)]))
        else:
            self._turn = None
