"""What all dataset folders have in common."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config.input import InputConfig
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.poses import Pose
from freeocc_ros.recordings.capture import MAX_IMU_SAMPLES, Capture, camera_pose
from freeocc_ros.recordings.datasets.intrinsics_files import find_intrinsics, read_depth_unit, read_intrinsics
from freeocc_ros.recordings.decoding.depth_units import DepthUnit
from freeocc_ros.recordings.decoding.image_files import read_colour_file, read_depth_file
from freeocc_ros.recordings.decoding.lens import HOW_TO_CALIBRATE
from freeocc_ros.recordings.decoding.rig import Rig
from freeocc_ros.recordings.recording import Recording
from freeocc_ros.recordings.sync.association import partner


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
        files = (Path(config.camera_info).expanduser(),) * 2 if config.camera_info else find_intrinsics(path)
        if files:
            self._rig = Rig(read_intrinsics(files[0]), read_intrinsics(files[bool(self._depths)]))
        elif rig := self._published_rig():
            self._rig = rig if self._depths else Rig(rig.colour, rig.colour)
        else:
            raise UserError(f"The intrinsics of {path} are unknown. {HOW_TO_CALIBRATE}")
        stated = read_depth_unit(files[1]) if files else 0.0
        self._unit = DepthUnit(stated or 1.0 / self.UNITS_PER_METRE, config.depth_unit)
        poses = self._read_poses(self._stamps) if with_poses else [None] * self.length
        self._poses = [
            None if pose is None else camera_pose(pose, config.camera_axes, config.invert_poses) for pose in poses
        ]

    @classmethod
    @abstractmethod
    def fits(cls, path: Path) -> bool:
        """Whether a folder has this layout."""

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
    def _published_rig(self) -> Rig | None: ...

    @abstractmethod
    def _read_poses(self, stamps: list[float]) -> list[Pose | None]: ...

    def _read_imu(self) -> Array:
        return np.empty((0, 7))
