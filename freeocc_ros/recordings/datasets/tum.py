"""Folders in the layout of the TUM RGB-D benchmark."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.config.input import InputConfig
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.poses import Pose
from freeocc_ros.recordings.datasets.folder import Folder
from freeocc_ros.recordings.datasets.pose_files import poses_at
from freeocc_ros.recordings.datasets.text_tables import read_associations, read_listing, read_numbers, read_text
from freeocc_ros.recordings.decoding.image_files import read_depth_file
from freeocc_ros.recordings.decoding.lens import Lens
from freeocc_ros.recordings.decoding.rig import Rig
from freeocc_ros.recordings.losses import BadImageError

_TUM_CAMERAS = {
    "1": Camera(640, 480, 517.3, 516.5, 318.6, 255.3),
    "2": Camera(640, 480, 520.9, 521.0, 325.1, 249.7),
    "3": Camera(640, 480, 535.4, 539.2, 320.1, 247.6),
}
_ASSOCIATIONS = ("associations.txt", "association.txt", "associate.txt", "associated.txt")
_NEAREST_SCENE_M = 0.5


class TumFolder(Folder):
    UNITS_PER_METRE = 5000.0

    def __init__(self, path: Path, config: InputConfig, with_poses: bool) -> None:
        super().__init__(path, config, with_poses)
        if self._depths and not config.depth_unit and self._is_all_near():
            raise UserError(
                f"The depth in {path} is under {_NEAREST_SCENE_M} m throughout, at this layout's 5000 units a metre. "
                "If it is in millimetres, set input.depth_unit to 0.001. If it is right, set that to 0.0002."
            )

    @classmethod
    def fits(cls, path: Path) -> bool:
        return bool(_listing(path, "rgb"))

    def _colour_files(self, path: Path) -> dict[float, Path]:
        return _files(path, "rgb")

    def _depth_files(self, path: Path) -> dict[float, Path]:
        return _files(path, "depth")

    def _published_rig(self) -> Rig | None:
        # The published listings name their sequence in a comment, so a renamed folder is still known.
        clues = f"{read_text(_listing(self.path, 'rgb')[0])[:500]} {self.path.resolve().name}"
        match = re.search(r"(?:freiburg|(?<![a-z])fr)([123])(?!\d)", clues)
        return Rig(Lens(_TUM_CAMERAS[match[1]]), Lens(_TUM_CAMERAS[match[1]])) if match else None

    def _read_poses(self, stamps: list[float]) -> list[Pose | None]:
        paths = [*self.path.glob("groundtruth.txt"), *self.path.glob("*.gt.freiburg")]
        return poses_at(paths[0], stamps) if paths else [None] * len(stamps)

    def _is_all_near(self) -> bool:
        """By a few images from all over the recording."""
        medians = []
        for file in list(self._depths.values())[:: 1 + len(self._depths) // 16]:
            with suppress(BadImageError):
                depth = self._unit.metres(read_depth_file(file))[::8, ::8]
                medians += [np.median(depth[depth > 0])] if depth.any() else []
            if medians and medians[-1] >= _NEAREST_SCENE_M:
                return False
        return bool(medians)

    def _read_imu(self) -> Array:
        path = self.path / "accelerometer.txt"
        if not path.exists():
            return super()._read_imu()
        _, table = read_numbers(path, 4, "seconds ax ay az")
        table = table[np.isfinite(table).all(1)]
        table = table[np.argsort(table[:, 0], kind="stable")]
        # The Kinect's accelerometer has x left and y up. Its gravity is within about 5° of the motion capture's.
        return np.column_stack([table[:, 0], np.full((len(table), 3), np.nan), table[:, 1:] * (-1.0, -1.0, 1.0)])


def _listing(path: Path, stream: str) -> list[Path]:
    return [path / name for name in (f"{stream}.txt", *_ASSOCIATIONS) if (path / name).is_file()]


def _files(path: Path, stream: str) -> dict[float, Path]:
    for listing in _listing(path, stream):
        return read_associations(listing, stream == "depth") if listing.name in _ASSOCIATIONS else read_listing(listing)
    return {}
