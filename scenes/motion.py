"""What a path feels like: poses between frames, an IMU and drifting odometry."""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation, RotationSpline

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import Trajectory

GRAVITY = 9.81
IMU_RATE = 200.0

_GYRO_NOISE, _GYRO_BIAS = 0.003, 0.001  # rad/s
_ACCEL_NOISE, _ACCEL_BIAS = 0.02, 0.02  # m/s²


class Motion:
    """A smooth curve through a path of two poses or more."""

    def __init__(self, path: Trajectory) -> None:
        self._stamps = path.stamps
        self._position = CubicSpline(path.stamps, path.poses[:, :3, 3])
        self._rotation = RotationSpline(path.stamps, Rotation.from_matrix(path.poses[:, :3, :3]))

    def poses(self, stamps: Array) -> Array:
        poses = np.tile(np.eye(4), (len(stamps), 1, 1))
        poses[:, :3, :3] = self._rotation(stamps).as_matrix()
        poses[:, :3, 3] = self._position(stamps)
        return poses

    def imu(self, rng: np.random.Generator | None) -> list[Array]:
        """`Frame.imu` for each pose of the path; exact without `rng`."""
        count = int((self._stamps[-1] - self._stamps[0]) * IMU_RATE + 1e-3) + 1
        stamps = self._stamps[0] + np.arange(count) / IMU_RATE
        force = self._rotation(stamps).inv().apply(np.add(self._position(stamps, 2), (0, 0, GRAVITY)))
        readings = np.hstack([self._rotation(stamps, 1), force])
        if rng is not None:
            readings += rng.normal(0, np.repeat([_GYRO_BIAS, _ACCEL_BIAS], 3))
            readings += rng.normal(0, np.repeat([_GYRO_NOISE, _ACCEL_NOISE], 3), readings.shape)
        ends = np.searchsorted(stamps, self._stamps[:-1] + 1e-6)
        return np.split(np.column_stack([stamps, readings]), ends)


def odometry(path: Trajectory, drift: float) -> Array:
    """(N, 4, 4) odom_from_camera, which starts true and stays level, as wheel odometry does.

    Distances read `drift` too long. The heading veers left at the steady rate that leaves the worst position about
    `drift` times the whole distance from the truth.
    """
    steps = np.diff(path.poses[:, :3, 3], axis=0, prepend=path.poses[:1, :3, 3])
    lengths = np.linalg.norm(steps[:, :2], axis=1)
    travelled = np.cumsum(lengths)
    lever = np.linalg.norm(np.cumsum(steps[:, :2] * travelled[:, None], axis=0), axis=1).max()
    veer = drift * travelled[-1] / lever if lever > 1e-9 else 0.0
    turns = Rotation.from_rotvec(np.outer(veer * travelled, (0, 0, 1)))
    poses = path.poses.copy()
    poses[:, :3, :3] = turns.as_matrix() @ path.poses[:, :3, :3]
    poses[:, :3, 3] = path.poses[0, :3, 3] + np.cumsum(turns.apply(steps * (1 + drift, 1 + drift, 1)), axis=0)
    return poses
