"""The user's own DROID-SLAM, for `--poses droid`."""

from pydantic import Field

from freeocc_ros.core.config.group import Group


class DroidConfig(Group):
    path: str = ""
    """The folder into which DROID-SLAM was cloned. Empty means that its `droid_slam` folder is on PYTHONPATH."""
    weights: str = ""
    """Its weights file. Empty means `droid.pth` in the clone."""
    buffer: int = Field(default=512, ge=32, le=4096)
    """Keyframes that it holds on the GPU, at about 4 MB each. Loops are closed only among those held together."""
