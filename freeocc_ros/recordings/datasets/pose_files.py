"""Camera-to-world poses in text files. A few bad ones among good ones are left out."""

import logging
from pathlib import Path

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.poses import MAX_DISTANCE_M, Pose
from freeocc_ros.core.rotations import pose_from, quaternion_from_matrix
from freeocc_ros.recordings.capture import pose_fault
from freeocc_ros.recordings.datasets.text_tables import check_repeats, read_numbers, read_rows
from freeocc_ros.recordings.sync.pose_buffer import PoseBuffer, pose_of

log = logging.getLogger(__name__)

_STAMPED = "seconds tx ty tz qx qy qz qw"
_MOST_FAULTS = 0.25


def is_stamped(path: Path) -> bool:
    """Whether it is a trajectory in TUM's format."""
    return _row_length(path) == 8


def poses_at(path: Path, stamps: list[float]) -> list[Pose | None]:
    """From a trajectory in TUM's format."""
    table, valid = _read_stamped(path)
    track = PoseBuffer()
    for stamp, *sample in sorted(table[valid].tolist()):
        track.add(stamp, sample)
    check_repeats(path, len(track.stamps), len(np.unique(table[valid], axis=0)))
    poses = [track.at(stamp) for stamp in stamps]
    if all(pose is None for pose in poses):
        raise UserError(
            f"No pose in {path} ({track.stamps[0]:.2f} to {track.stamps[-1]:.2f} s) is near an image "
            f"({stamps[0]:.2f} to {stamps[-1]:.2f} s). Use one clock for both, or pass --poses track."
        )
    return poses


def read_pose_list(path: Path) -> list[Pose | None]:
    """In the file's order: TUM's rows, a matrix on each line, or matrices row by row, as in Open3D's .log files."""
    if (length := _row_length(path)) == 8:
        table, valid = _read_stamped(path)
        return [pose_of(row[1:].tolist()) if good else None for row, good in zip(table, valid, strict=True)]
    if length in (12, 16):
        lines, table = read_numbers(path, length, f"the {length} numbers of a matrix")
    else:
        rows = {line: row for line, row in read_rows(path, "a row of a 4x4 matrix", (3, 4)) if len(row) == 4}
        if not rows or len(rows) % 4:
            raise UserError(f"{path} has {len(rows)} rows of 4 numbers, and so no whole 4x4 matrices.")
        lines, table = list(rows)[::4], np.array(list(rows.values())).reshape(-1, 16)
    return _rigid({f"The pose on line {line} of {path}": row for line, row in zip(lines, table, strict=True)})


def read_pose_files(paths: list[Path | None]) -> list[Pose | None]:
    """A matrix in each."""
    matrices = {}
    for path in filter(None, paths):
        numbers = [number for _, row in read_rows(path, "4 numbers of a 4x4 matrix") for number in row]
        if len(numbers) not in (12, 16):
            raise UserError(f"{path} has {len(numbers)} numbers, but should hold a 4x4 matrix.")
        matrices[f"The pose in {path}"] = np.array(numbers)
    poses = iter(_rigid(matrices))
    return [next(poses) if path else None for path in paths]


def _row_length(path: Path) -> int:
    return next((len(row) for _, row in read_rows(path, "a row of numbers")), 0)


def _read_stamped(path: Path) -> tuple[Array, Array]:
    """The table, and which of its rows are poses."""
    lines, table = read_numbers(path, 8, _STAMPED)
    found = np.isfinite(table[:, 1:4]).any(1)
    with np.errstate(all="ignore"):
        near = np.linalg.norm(table[:, 1:4], axis=1) <= MAX_DISTANCE_M
        valid = near & np.isfinite(table[:, 0]) & (np.abs(np.linalg.norm(table[:, 4:], axis=1) - 1.0) < 0.05)
    if not found.any():
        raise UserError(f"{path} holds no poses. Fill it in, or pass --poses track.")
    if len(bad := np.flatnonzero(found & ~valid)):
        fault = pose_fault(pose_of(table[bad[0], 1:].tolist()))
        fault = fault or f"needs a finite stamp and a unit quaternion: `{_STAMPED}`."
        _report(f"The pose on line {lines[bad[0]]} of {path} {fault}", len(bad), int(found.sum()))
    return table, valid


def _rigid(matrices: dict[str, Array]) -> list[Pose | None]:
    """Of the 12 or 16 numbers under each name. One with no finite coordinate is a pose that its tracker lost."""
    poses: list[Pose | None] = []
    faults = []
    for name, numbers in matrices.items():
        pose = np.append(numbers, (0.0, 0.0, 0.0, 1.0))[:16].reshape(4, 4)
        if (fault := pose_fault(pose)) and np.isfinite(pose[:3, 3]).any():
            faults.append(f"{name} {fault}")
        poses.append(None if fault else pose_from(pose[:3, 3], quaternion_from_matrix(pose)))  # undoes rounding
    if faults:
        _report(faults[0], len(faults), len(faults) + sum(pose is not None for pose in poses))
    return poses


def _report(first: str, count: int, total: int) -> None:
    if count > _MOST_FAULTS * total:
        raise UserError(first)
    log.warning("Leaving out %d of %d poses. %s", count, total, first)
