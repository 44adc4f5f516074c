"""Dataset folders in the TUM, Replica and ScanNet layouts."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.config.input import InputConfig
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.poses import Pose
from freeocc_ros.recordings.capture import MAX_IMU_SAMPLES, Capture
from freeocc_ros.recordings.datasets.pose_files import read_matrix, read_pose_matrix, read_pose_rows, read_stamped_poses
from freeocc_ros.recordings.datasets.text_tables import read_listing, read_numbers, read_text
from freeocc_ros.recordings.decoding.depth_units import DepthUnit
from freeocc_ros.recordings.decoding.image_files import read_colour_file, read_depth_file
from freeocc_ros.recordings.decoding.lens import HOW_TO_CALIBRATE, Lens, make_lens, read_lens
from freeocc_ros.recordings.decoding.rig import Rig
from freeocc_ros.recordings.recording import Recording
from freeocc_ros.recordings.sync.association import partner

_NUMBERED_RATE_HZ = 30.0
_TUM_CAMERAS = {
    "1": Camera(640, 480, 517.3, 516.5, 318.6, 255.3),
    "2": Camera(640, 480, 520.9, 521.0, 325.1, 249.7),
    "3": Camera(640, 480, 535.4, 539.2, 320.1, 247.6),
}
_REPLICA_CAMERA = Camera(1200, 680, 600.0, 600.0, 599.5, 339.5)


class Folder(Recording):
    """Image files with stamps. Each layout says where they are, and gives its intrinsics and poses."""

    UNITS_PER_METRE: float

    def __init__(self, path: Path, config: InputConfig, with_poses: bool) -> None:
        self._colours = self._colour_files(path)
        self._depths = self._depth_files(path) if config.use_depth else {}
        if config.use_depth and not self._depths:
            raise UserError(f"{path} has no depth images. To map from colour alone, pass --no-depth.")
        self._stamps = list(self._depths or self._colours)
        super().__init__(path, config.map_frame, len(self._stamps))
        self._unit = DepthUnit(1.0 / self.UNITS_PER_METRE, config.depth_unit)
        calibration = Path(config.camera_info).expanduser() if config.camera_info else path / "camera_info.yaml"
        if config.camera_info or calibration.exists():
            lens = read_lens(calibration)
            self._rig = Rig(lens, lens)
        else:
            self._rig = self._published_rig()
        self._poses = self._read_poses(self._stamps) if with_poses else [None] * self.length

    def depth_file(self, stamp: float) -> Path:
        """The depth image of the frame with this stamp."""
        return self._depths[stamp]

    def captures(self) -> Iterator[Capture]:
        colour_stamps, colour_files = list(self._colours), list(self._colours.values())
        imu, imu_start = self._read_imu(), 0
        # Whether a run uses outside poses is decided on its first frame, so that one must have its pose.
        awaiting_pose = any(pose is not None for pose in self._poses)
        for stamp, pose in zip(self._stamps, self._poses, strict=True):
            index = partner(stamp, self._stamps, colour_stamps)
            if index is None:
                self.losses.add("no colour image near their stamp")
                continue
            if awaiting_pose and pose is None:
                self.losses.add("no pose")
                continue
            awaiting_pose = False
            imu_end = int(np.searchsorted(imu[:, 0], stamp, "right"))
            samples, imu_start = imu[imu_start:imu_end][-MAX_IMU_SAMPLES:], imu_end
            colour = partial(read_colour_file, colour_files[index])
            depth = partial(read_depth_file, self.depth_file(stamp)) if self._depths else None
            yield Capture(stamp, self._rig, colour, depth, self._unit, pose, None, samples if len(samples) else None)

    @abstractmethod
    def _colour_files(self, path: Path) -> dict[float, Path]: ...

    @abstractmethod
    def _depth_files(self, path: Path) -> dict[float, Path]: ...

    @abstractmethod
    def _published_rig(self) -> Rig: ...

    @abstractmethod
    def _read_poses(self, stamps: list[float]) -> list[Pose | None]: ...

    def _read_imu(self) -> Array:
        return np.empty((0, 7))


class TumFolder(Folder):
    UNITS_PER_METRE = 5000.0

    def _colour_files(self, path: Path) -> dict[float, Path]:
        return read_listing(path / "rgb.txt")

    def _depth_files(self, path: Path) -> dict[float, Path]:
        return read_listing(path / "depth.txt") if (path / "depth.txt").exists() else {}

    def _published_rig(self) -> Rig:
        # The published listings name their sequence in a comment, so a renamed folder is still known.
        clues = f"{read_text(self.path / 'rgb.txt')[:500]} {self.path.resolve().name}"
        if not (match := re.search(r"(?:freiburg|(?<![a-z])fr)([123])(?!\d)", clues)):
            raise UserError(f"The intrinsics of {self.path} are unknown. {HOW_TO_CALIBRATE}")
        lens = Lens(_TUM_CAMERAS[match[1]])
        return Rig(lens, lens)

    def _read_poses(self, stamps: list[float]) -> list[Pose | None]:
        path = self.path / "groundtruth.txt"
        if not path.exists():
            return [None] * len(stamps)
        track = read_stamped_poses(path)
        poses = [track.at(stamp) for stamp in stamps]
        if all(pose is None for pose in poses):
            raise UserError(
                f"No pose in {path} ({track.stamps[0]:.2f} to {track.stamps[-1]:.2f} s) is near an image "
                f"({stamps[0]:.2f} to {stamps[-1]:.2f} s). Use one clock for both, or pass --poses track."
            )
        return poses

    def _read_imu(self) -> Array:
        path = self.path / "accelerometer.txt"
        if not path.exists():
            return super()._read_imu()
        _, table = read_numbers(path, 4, "seconds ax ay az")
        table = table[np.isfinite(table).all(1)]
        table = table[np.argsort(table[:, 0], kind="stable")]
        # The Kinect's accelerometer has x left and y up. Its gravity is within about 5° of the motion capture's.
        return np.column_stack([table[:, 0], np.full((len(table), 3), np.nan), table[:, 1:] * (-1.0, -1.0, 1.0)])


class ReplicaFolder(Folder):
    UNITS_PER_METRE = 6553.5

    def _colour_files(self, path: Path) -> dict[float, Path]:
        return _numbered(path / "results", "frame")

    def _depth_files(self, path: Path) -> dict[float, Path]:
        return _numbered(path / "results", "depth")

    def _published_rig(self) -> Rig:
        return Rig(Lens(_REPLICA_CAMERA), Lens(_REPLICA_CAMERA))

    def _read_poses(self, stamps: list[float]) -> list[Pose | None]:
        path = self.path / "traj.txt"
        poses = read_pose_rows(path) if path.exists() else []
        return [poses[number] if number < len(poses) else None for number in map(_frame_number, stamps)]


class ScanNetFolder(Folder):
    UNITS_PER_METRE = 1000.0

    def _colour_files(self, path: Path) -> dict[float, Path]:
        return _numbered(path / "color")

    def _depth_files(self, path: Path) -> dict[float, Path]:
        return _numbered(path / "depth")

    def _published_rig(self) -> Rig:
        lenses = []
        for stream in ("color", "depth" if self._depths else "color"):
            path = self.path / "intrinsic" / f"intrinsic_{stream}.txt"
            if not path.exists():
                raise UserError(f"The intrinsics are unknown, since {path} is missing. {HOW_TO_CALIBRATE}")
            lenses.append(make_lens(str(path), 0, 0, read_matrix(path)[:3]))
        return Rig(lenses[0], lenses[1])

    def _read_poses(self, stamps: list[float]) -> list[Pose | None]:
        files = self._depths or self._colours
        return [read_pose_matrix(self.path / "pose" / f"{files[stamp].stem}.txt") for stamp in stamps]


def folder_layout(path: Path) -> type[Folder] | None:
    """The reader for this folder, if it is a dataset's."""
    if (path / "rgb.txt").is_file():
        return TumFolder
    if (path / "results").is_dir():
        return ReplicaFolder
    return ScanNetFolder if (path / "color").is_dir() else None


def _numbered(folder: Path, prefix: str = "") -> dict[float, Path]:
    """Images named by a frame number, padded or not, under the stamps that a steady camera would give them."""
    pattern = re.compile(prefix + r"([0-9]{1,9})\.(?:png|jpe?g)", re.IGNORECASE)
    matches = ((pattern.fullmatch(file.name), file) for file in folder.glob("*"))
    return dict(sorted((int(match[1]) / _NUMBERED_RATE_HZ, file) for match, file in matches if match))


def _frame_number(stamp: float) -> int:
    return round(stamp * _NUMBERED_RATE_HZ)
