"""The vision-language model."""

from freeocc_ros.core.config.group import Group


class SemanticsConfig(Group):
    enabled: bool = True
    """Tag the map with features. Without them it has geometry only."""
