"""Where frames come from."""

from freeocc_ros.core.config.group import Group


class InputConfig(Group):
    map_frame: str = "map"
    """The fixed frame of the map."""
