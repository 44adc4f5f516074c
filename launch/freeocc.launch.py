"""The five nodes, for any RGB-D camera that is already running."""

from launch import LaunchDescription

from freeocc_ros.nodes.launching.actions import scoped, suite_actions


def generate_launch_description() -> LaunchDescription:
    return scoped(*suite_actions())
