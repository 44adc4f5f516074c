"""What the launch files share."""

import re
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_path
from launch.actions import DeclareLaunchArgument, GroupAction, OpaqueFunction
from launch.conditions import evaluate_condition_expression
from launch.launch_description import LaunchDescription
from launch.substitutions import LaunchConfiguration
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
    "other_cameras": "input.other_cameras",
    "odometry_topic": "input.odometry_topic",
    "imu_topic": "input.imu_topic",
    "map_dir": "live.map_dir",
    "map": "live.map",
    "extend": "live.extend",
    "initial_pose": "slam.initial_pose",
}
_PREFIX = "freeocc_"


def scoped(*actions: Any) -> LaunchDescription:
    """Includes share their arguments, and Nav2 has a `namespace` and a `params_file` too.

    So our defaults stay in a scope, and within it an argument `freeocc_NAME` replaces `NAME`.
    """
    return LaunchDescription([GroupAction([OpaqueFunction(function=_take_prefixed), *actions])])


def is_set(context: Any, name: str) -> bool:
    """Of an argument that is true or false, in any spelling that `launch` takes."""
    return bool(evaluate_condition_expression(context, [LaunchConfiguration(name)]))


def suite_actions(use_sim_time: bool = False) -> list[Any]:
    """The arguments that every launch file takes, and the nodes."""
    return [
        DeclareLaunchArgument("namespace", default_value=NAMESPACE, description="The nodes' namespace."),
        DeclareLaunchArgument("use_sim_time", default_value=str(use_sim_time).lower(), description="true or false."),
        DeclareLaunchArgument("params_file", default_value="", description="A file of settings, such as a preset."),
        DeclareLaunchArgument("nodes", default_value="", description="Only some, such as semantic,query."),
        DeclareLaunchArgument("rviz", default_value="false", description="Start RViz too."),
        *(DeclareLaunchArgument(name, default_value="", description=f"Sets {to}.") for name, to in _SETTINGS.items()),
        OpaqueFunction(function=_nodes),
    ]


def _take_prefixed(context: Any) -> None:
    given = context.launch_configurations
    given |= {name.removeprefix(_PREFIX): value for name, value in given.items() if name.startswith(_PREFIX)}


def _nodes(context: Any) -> list[Node]:
    given = context.launch_configurations
    settings = read_settings(Path(given["params_file"]).expanduser(), shared=True) if given["params_file"] else {}
    ours = {name: given[name] for name in _SETTINGS if given[name]}
    if given["map"].endswith((".yaml", ".yml")):  # that one is for Nav2's map server
        del ours["map"]
    settings |= {_SETTINGS[name]: value for name, value in ours.items()}
    names, parameters = plan(settings, given["nodes"])
    # Untyped, launch would read a text such as "2027" as YAML.
    typed = {name: ParameterValue(value, value_type=type(value)) for name, value in parameters.items()}
    clock = {"use_sim_time": is_set(context, "use_sim_time")}
    namespace = given["namespace"] or NAMESPACE  # Nav2's default is empty
    nodes = [
        Node(
            package="freeocc_ros",
            executable=name,
            namespace=namespace,
            parameters=[typed | clock],
            output="screen",
            respawn=True,
            respawn_delay=RESPAWN_DELAY_S,
            sigterm_timeout=str(GRACE_S),
        )
        for name in names
    ]
    if is_set(context, "rviz"):
        layout = get_package_share_path("freeocc_ros") / "config/freeocc.rviz"
        frame = parameters.get("input.map_frame", "map")
        moved = [(topic, topic.removeprefix(NAMESPACE + "/")) for topic in _shown_topics(layout)]
        options = {"arguments": ["-d", str(layout), "-f", frame], "parameters": [clock], "remappings": moved}
        nodes.append(Node(package="rviz2", executable="rviz2", namespace=namespace, **options))
    return nodes


def _shown_topics(layout: Path) -> list[str]:
    return [*re.findall(rf"{NAMESPACE}/\w+", layout.read_text()), f"{NAMESPACE}/map_updates"]
