"""Folders whose images are named by a frame number or a stamp, as Open3D, ScanNet, 7-Scenes and Replica have it."""

import re
from pathlib import Path

from freeocc_ros.core.camera import Camera
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.poses import Pose
from freeocc_ros.recordings.datasets.folder import Folder
from freeocc_ros.recordings.datasets.pose_files import is_stamped, poses_at, read_pose_files, read_pose_list
from freeocc_ros.recordings.decoding.lens import Lens
from freeocc_ros.recordings.decoding.rig import Rig

_RATE_HZ = 30.0
_COLOUR, _DEPTH = "(colou?r|rgb|image)s?", "depths?"
_NUMBER = re.compile(r"([0-9]{1,19}(?:\.[0-9]+)?)[^0-9]*$")
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
_POSE_LISTS = re.compile(r"(.*[_-])?(traj(ectory)?|poses?|ground_?truth|odometry)\.(txt|log)|.*\.gt\.freiburg", re.I)
_REPLICA = Lens(Camera(1200, 680, 600.0, 600.0, 599.5, 339.5))
# The dataset gives only depth's. Colour's is the Kinect's nominal one.
_SEVEN_SCENES = Rig(Lens(Camera(640, 480, 525, 525, 320, 240)), Lens(Camera(640, 480, 585, 585, 320, 240)))


class NumberedFolder(Folder):
    """Each stream has a subfolder, or a word in its files' names."""

    UNITS_PER_METRE = 1000.0

    @classmethod
    def fits(cls, path: Path) -> bool:
        return not (path / "metadata.yaml").exists() and bool(_stream(path, _COLOUR, _IMAGE_SUFFIXES))

    def _colour_files(self, path: Path) -> dict[float, Path]:
        return _stream(path, _COLOUR, _IMAGE_SUFFIXES)

    def _depth_files(self, path: Path) -> dict[float, Path]:
        return _stream(path, _DEPTH, _IMAGE_SUFFIXES)

    def _published_rig(self) -> Rig | None:
        if re.fullmatch(r"seq-[0-9]+", self.path.resolve().name) and any(self.path.glob("frame-*.color.png")):
            return _SEVEN_SCENES
        return None

    def _read_poses(self, stamps: list[float]) -> list[Pose | None]:
        if files := _stream(self.path, "poses?", (".txt",)):
            return read_pose_files([files.get(stamp) for stamp in stamps])
        lists = [file for pattern in ("*", "scene/*") for file in sorted(self.path.glob(pattern))]
        path = next((file for file in lists if _POSE_LISTS.fullmatch(file.name)), None)
        if path is None:
            return [None] * len(stamps)
        timed = _is_timed((self._depths or self._colours)[stamps[0]])
        if timed and is_stamped(path):
            return poses_at(path, stamps)
        poses, numbers = read_pose_list(path), [round(stamp * _RATE_HZ) for stamp in stamps]
        if len(poses) == len(stamps):
            return poses
        if timed or (len(poses) <= numbers[-1] and numbers[0] > 0) or is_stamped(path):
            raise UserError(
                f"{path} has {len(poses)} poses for {len(stamps)} images, and nothing says which belong together. "
                "Give one for each image, or pass --poses track."
            )
        return [poses[number] if number < len(poses) else None for number in numbers]


class ReplicaFolder(NumberedFolder):
    UNITS_PER_METRE = 6553.5

    @classmethod
    def fits(cls, path: Path) -> bool:
        return any(path.glob("results/frame*"))

    def _colour_files(self, path: Path) -> dict[float, Path]:
        return _stream(path / "results", "frame", _IMAGE_SUFFIXES)

    def _depth_files(self, path: Path) -> dict[float, Path]:
        return _stream(path / "results", _DEPTH, _IMAGE_SUFFIXES)

    def _published_rig(self) -> Rig:
        return Rig(_REPLICA, _REPLICA)


def _stream(path: Path, word: str, suffixes: tuple[str, ...]) -> dict[float, Path]:
    """Files by their stamps, in order. Frame numbers get the stamps that a steady camera would give them."""
    entries = sorted(path.glob("*"))
    folders = [each for each in entries if re.fullmatch(f"{word}([_-](images?|frames))?", each.name, re.I)]
    files = [each for each in entries if re.search(f"(?<![a-z]){word}(?![a-z])", each.stem, re.I)]
    if word != _DEPTH:  # as in depth_image_1.png
        files = [each for each in files if "depth" not in each.stem.lower()]
    for candidates in (*(sorted(folder.glob("*")) for folder in folders), files):
        usable = [file for file in candidates if file.suffix.lower() in suffixes and not file.name.startswith(".")]
        if stamped := {_stamp(match[1]): file for file in usable if (match := _NUMBER.search(file.stem))}:
            return dict(sorted(stamped.items()))
    return {}


def _stamp(number: str) -> float:
    """A number with decimals is in seconds. A long one is since 1970, in the unit that makes it a recent date."""
    value = float(number)
    if "." not in number and value < 1e9:
        return value / _RATE_HZ
    while value > 1e11:
        value /= 1000.0
    return value


def _is_timed(file: Path) -> bool:
    return any("." in number or float(number) >= 1e9 for number in _NUMBER.findall(file.stem))
