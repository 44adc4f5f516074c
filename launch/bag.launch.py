"""The five nodes, and a bag that starts to play once they listen."""

import sys

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction

from freeocc_ros.nodes.launching.actions import is_set, scoped, suite_actions


def play(context) -> list[ExecuteProcess]:
    given = context.launch_configurations
    flags = [flag for flag, name in (("--loop", "loop"), ("--clock", "use_sim_time")) if is_set(context, name)]
    command = [sys.executable, "-m", "freeocc_ros.cli", "play", "--rate", given["rate"], *flags, "--", given["bag"]]
    return [ExecuteProcess(cmd=command, name="play", output="screen")]


def generate_launch_description() -> LaunchDescription:
    return scoped(
        DeclareLaunchArgument("bag", description="A bag's folder or file."),
        DeclareLaunchArgument("rate", default_value="1.0", description="Times real time."),
        DeclareLaunchArgument("loop", default_value="false", description="true or false."),
        *suite_actions(use_sim_time=True),
        OpaqueFunction(function=play),
    )
