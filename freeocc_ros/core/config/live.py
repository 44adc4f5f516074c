"""The running suite."""

from pydantic import Field

from freeocc_ros.core.config.group import Group


class LiveConfig(Group):
    map_dir: str = ""
    """The only folder in which services save and load maps. Empty means `freeocc` under the ROS home."""
    map: str = ""
    """A saved map to localise in, which is only read. A name that is no file is looked for in `live.map_dir`."""
    extend: bool = False
    """Map on from `live.map`, into the autosave."""
    run: str = Field(default="", pattern=r"^[\w-]*$", max_length=100)
    """Names the autosave files. A run that has some goes on from its last. Empty means a new run, named by the time."""
    autosave_interval: float = Field(default=30.0, ge=0.0, le=86400.0)
    """Seconds between saves of a changing map. 0 turns autosave off, also at shutdown."""
    backlog: int = Field(default=4, ge=1, le=10000)
    """Frames that may wait for a busy stage before the oldest is shed."""
    publish_interval: float = Field(default=0.1, ge=0.0, le=3600.0)
    """Least time between two occupancy clouds, in seconds. The other whole-map outputs wait five times as long."""
    report_interval: float = Field(default=1.0, ge=0.05, le=2.0)
    """Seconds between a node's diagnostics, and between its heartbeats to the other nodes."""
    view_bandwidth: float = Field(default=8.0, ge=0.1, le=10000.0)
    """The most that compressed views for the semantic node may use, in Mbit/s."""
    publish_tf: bool = True
    """Put the tracked pose on TF. Poses that come from outside are never sent back."""
    path_topic: str = ""
    """An outside SLAM's corrected nav_msgs/Path, which the map then follows. Empty means jumps of TF alone."""
