"""The one way in for recorded data."""

from pathlib import Path

from freeocc_ros.core.config.input import InputConfig
from freeocc_ros.core.errors import UserError
from freeocc_ros.recordings.datasets.folders import folder_layout
from freeocc_ros.recordings.recording import Recording


def open_recording(path: Path | str, config: InputConfig, poses: str = "auto") -> Recording:
    """Open a bag or a dataset folder. `poses` is the setting `slam.poses`: a tracker needs no outside poses."""
    path = Path(path)
    if not path.exists():
        raise UserError(f"{path} does not exist. Give a bag, or a TUM, Replica or ScanNet folder.")
    if layout := folder_layout(path):
        return layout(path, config, with_poses=poses in ("auto", "external"))
    from freeocc_ros.recordings.bags.recording import BagRecording  # rosbags is slow to import

    return BagRecording(path, config, poses)
