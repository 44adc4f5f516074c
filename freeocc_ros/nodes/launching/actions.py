"""What the launch files share."""

from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_path
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from freeocc_ros.core.config.loading import read_settings
from freeocc_ros.nodes import NAMESPACE
from freeocc_ros.nodes.launching.suite import GRACE_S, RESPAWN_DELAY_S, plan

_SETTINGS = {
    "poses": "slam.poses",
    "semantics": "semantics.enabled",
    "colour_topic": "input.colour_topic",
    "depth_topic": "input.depth_topic",
    "odometry_topic": "input.odometry_topic",
    "imu_topic": "input.imu_topic",
    "map_dir": "live.map_dir",
}
_RVIZ_TOPICS = ("occupancy", "semantic", "legend", "map", "map_updates", "path", "pose", "highlight", "matches")


def suite_actions(use_sim_time: bool = False) -> list[Any]:
    """The arguments that every launch file takes, and the nodes."""
    flag = ["true", "false"]
    return [
        DeclareLaunchArgument("namespace", default_value=NAMESPACE, description="The nodes' namespace."),
        DeclareLaunchArgument("use_sim_time", default_value=str(use_sim_time).lower(), choices=flag),
        DeclareLaunchArgument("params_file", default_value="", description="A file of settings, such as a preset."),
        DeclareLaunchArgument("nodes", default_value="", description="Only some, such as semantic,query."),
        DeclareLaunchArgument("rviz", default_value="false", choices=flag, description="Start RViz too."),
        *(DeclareLaunchArgument(name, default_value="", description=f"Sets {to}.") for name, to in _SETTINGS.items()),
        OpaqueFunction(function=_nodes),
    ]


def _nodes(context: Any) -> list[Node]:
    given = context.launch_configurations
    settings = read_settings(Path(given["params_file"]).expanduser()) if given["params_file"] else {}
    settings |= {setting: given[name] for name, setting in _SETTINGS.items() if given[name]}
    names, parameters = plan(settings, given["nodes"])
    # Untyped, launch would read a text such as "2027" as YAML.
    typed = {name: ParameterValue(value, value_type=type(value)) for name, value in parameters.items()}
    clock = {"use_sim_time": given["use_sim_time"] == "true"}
    nodes = [
        Node(
            package="freeocc_ros",
            executable=name,
            namespace=given["namespace"],
            parameters=[typed | clock],
            output="screen",
            respawn=True,
            respawn_delay=RESPAWN_DELAY_S,
            sigterm_timeout=str(GRACE_S),
        )
        for name in names
    ]
    if given["rviz"] == "true":
        layout = get_package_share_path("freeocc_ros") / "config/freeocc.rviz"
        frame = parameters.get("input.map_frame", "map")
        moved = [(f"{NAMESPACE}/{topic}", topic) for topic in _RVIZ_TOPICS]
        options = {"arguments": ["-d", str(layout), "-f", frame], "parameters": [clock], "remappings": moved}
        nodes.append(Node(package="rviz2", executable="rviz2", namespace=given["namespace"], **options))
    return nodes
