"""One typed config: the source of the ROS parameters, of `--config` and of the reference page."""

from typing import Literal

from freeocc_ros.core.config.droid import DroidConfig
from freeocc_ros.core.config.group import Group
from freeocc_ros.core.config.input import InputConfig
from freeocc_ros.core.config.live import LiveConfig
from freeocc_ros.core.config.map import MapConfig
from freeocc_ros.core.config.query import QueryConfig
from freeocc_ros.core.config.refinement import RefinementConfig
from freeocc_ros.core.config.robot import RobotConfig
from freeocc_ros.core.config.semantics import SemanticsConfig
from freeocc_ros.core.config.slam import SlamConfig


class Config(Group):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where the encoders and the projection run."""
    input: InputConfig = InputConfig()
    slam: SlamConfig = SlamConfig()
    droid: DroidConfig = DroidConfig()
    map: MapConfig = MapConfig()
    refinement: RefinementConfig = RefinementConfig()
    robot: RobotConfig = RobotConfig()
    semantics: SemanticsConfig = SemanticsConfig()
    query: QueryConfig = QueryConfig()
    live: LiveConfig = LiveConfig()
