"""The five nodes, for any RGB-D camera that is already running."""

from launch import LaunchDescription

from freeocc_ros.nodes.launching.actions import suite_actions


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(suite_actions())
