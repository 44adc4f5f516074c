"""The one way in for recorded data."""

from pathlib import Path

from freeocc_ros.core.config.input import InputConfig
from freeocc_ros.core.errors import UserError
from freeocc_ros.recordings.datasets.folder import Folder
from freeocc_ros.recordings.datasets.numbered import NumberedFolder, ReplicaFolder
from freeocc_ros.recordings.datasets.tum import TumFolder
from freeocc_ros.recordings.recording import Recording


def open_recording(path: Path | str, config: InputConfig, poses: str = "auto") -> Recording:
    """Open a bag or a dataset folder. `poses` is the setting `slam.poses`: a tracker needs no outside poses."""
    path = Path(path)
    if not path.exists():
        raise UserError(f"{path} does not exist. Give a bag, or a folder of images.")
    if layout := folder_layout(path):
        return layout(path, config, with_poses=poses in ("auto", "external"))
    from freeocc_ros.recordings.bags.recording import BagRecording  # rosbags is slow to import

    return BagRecording(path, config, poses)


def folder_layout(path: Path) -> type[Folder] | None:
    """The reader for this folder, if it is a dataset's."""
    return next((layout for layout in (TumFolder, ReplicaFolder, NumberedFolder) if layout.fits(path)), None)
