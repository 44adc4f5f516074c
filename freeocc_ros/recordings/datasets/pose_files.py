"""Camera-to-world poses in text files. A pose without any finite coordinate is one that its tracker lost."""

from pathlib import Path

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.poses import MAX_DISTANCE_M, Pose
from freeocc_ros.core.rotations import pose_from, quaternion_from_matrix
from freeocc_ros.recordings.capture import check_pose
from freeocc_ros.recordings.datasets.text_tables import read_numbers
from freeocc_ros.recordings.sync.pose_buffer import PoseBuffer, pose_of


def read_stamped_poses(path: Path) -> PoseBuffer:
    """A trajectory in TUM's format."""
    lines, table = read_numbers(path, 8, "seconds tx ty tz qx qy qz qw")
    found = np.isfinite(table[:, 1:4]).any(1)
    with np.errstate(all="ignore"):
        near = np.linalg.norm(table[:, 1:4], axis=1) <= MAX_DISTANCE_M
        valid = near & np.isfinite(table[:, 0]) & (np.abs(np.linalg.norm(table[:, 4:], axis=1) - 1.0) < 0.05)
    for row in np.flatnonzero(found & ~valid)[:1]:
        name = f"The pose on line {lines[row]} of {path}"
        check_pose(pose_of(table[row, 1:].tolist()), name)
        raise UserError(f"{name} needs a finite stamp and a unit quaternion: `seconds tx ty tz qx qy qz qw`.")
    if not found.any():
        raise UserError(f"{path} holds no poses. Fill it in, or pass --poses track.")
    track = PoseBuffer()
    for stamp, *sample in sorted(table[found].tolist()):
        track.add(stamp, sample)
    return track


def read_pose_rows(path: Path) -> list[Pose | None]:
    """One matrix on each line."""
    lines, table = read_numbers(path, 16, "the 16 numbers of a 4x4 matrix")
    return [_rigid(row, f"The pose on line {line} of {path}") for line, row in zip(lines, table, strict=True)]


def read_pose_matrix(path: Path) -> Pose | None:
    """A file of one matrix. A missing file is a lost pose."""
    return _rigid(read_matrix(path), f"The pose in {path}") if path.exists() else None


def read_matrix(path: Path) -> Array:
    _, matrix = read_numbers(path, 4, "4 numbers of a 4x4 matrix")
    if len(matrix) != 4:
        raise UserError(f"{path} has {len(matrix)} rows, but should hold a 4x4 matrix.")
    return matrix


def _rigid(numbers: Array, name: str) -> Pose | None:
    pose = numbers.reshape(4, 4)
    if not np.isfinite(pose[:3, 3]).any():
        return None
    check_pose(pose, name)
    return pose_from(pose[:3, 3], quaternion_from_matrix(pose))  # undoes the file's rounding
