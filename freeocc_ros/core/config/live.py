"""The running suite."""

from freeocc_ros.core.config.group import Group


class LiveConfig(Group):
    map_dir: str = ""
    """The only folder in which services save and load maps. Empty means `freeocc` under the ROS home."""
