"""A RealSense D435i's driver and the five nodes."""

import os

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from freeocc_ros.nodes.launching.actions import is_set, scoped, suite_actions
from freeocc_ros.nodes.launching.realsense import driver_settings, imu_obstacle
from freeocc_ros.nodes.launching.running import DDS_PROFILE


def driver(context) -> list:
    given = context.launch_configurations
    obstacle = imu_obstacle() if given["imu"] == "auto" else ""
    imu = not obstacle if given["imu"] == "auto" else is_set(context, "imu")
    settings = driver_settings(given["camera_name"], given["serial_no"], given["profile"], imu)
    node = Node(
        package="realsense2_camera",
        executable="realsense2_camera_node",
        namespace=given["camera_namespace"],
        name=given["camera_name"],
        parameters=[{name: ParameterValue(value, value_type=type(value)) for name, value in settings.items()}],
        # It keeps only its last image, so one that overflows Fast DDS's default shared memory is lost.
        additional_env={name: path for name, path in DDS_PROFILE.items() if name not in os.environ},
        output="screen",
        respawn=True,
        respawn_delay=2.0,
    )
    return [LogInfo(msg=f"The IMU stays off, since {obstacle}."), node] if obstacle else [node]


def generate_launch_description() -> LaunchDescription:
    camera = ["/", LaunchConfiguration("camera_namespace"), "/", LaunchConfiguration("camera_name")]
    return scoped(
        DeclareLaunchArgument("camera_namespace", default_value="camera"),
        DeclareLaunchArgument("camera_name", default_value="camera", description="Also begins its TF frames."),
        DeclareLaunchArgument("serial_no", default_value="", description="Picks one of several cameras."),
        DeclareLaunchArgument("profile", default_value="848x480x30", description="Width, height and rate."),
        DeclareLaunchArgument("imu", default_value="auto", description="true, false, or auto: if it can be opened."),
        DeclareLaunchArgument("colour_topic", default_value=camera),
        OpaqueFunction(function=driver),
        *suite_actions(),
    )
