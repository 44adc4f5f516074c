"""A RealSense D435i's driver and the five nodes."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from freeocc_ros.nodes.launching.actions import suite_actions


def generate_launch_description() -> LaunchDescription:
    name, namespace = LaunchConfiguration("camera_name"), LaunchConfiguration("camera_namespace")
    profile = ParameterValue(LaunchConfiguration("profile"), value_type=str)
    settings = {
        "camera_name": ParameterValue(name, value_type=str),
        "serial_no": ParameterValue(LaunchConfiguration("serial_no"), value_type=str),
        "depth_module.depth_profile": profile,
        "rgb_camera.color_profile": profile,
        "align_depth.enable": True,
        "enable_sync": True,
        "enable_gyro": True,
        "enable_accel": True,
        "unite_imu_method": 2,  # one `imu` topic, interpolated
        "enable_infra1": False,
        "enable_infra2": False,
    }
    return LaunchDescription(
        [
            DeclareLaunchArgument("camera_namespace", default_value="camera"),
            DeclareLaunchArgument("camera_name", default_value="camera", description="Also begins its TF frames."),
            DeclareLaunchArgument("serial_no", default_value="", description="Picks one of several cameras."),
            DeclareLaunchArgument("profile", default_value="848x480x30", description="Width, height and rate."),
            DeclareLaunchArgument("colour_topic", default_value=["/", namespace, "/", name]),
            Node(
                package="realsense2_camera",
                executable="realsense2_camera_node",
                namespace=namespace,
                name=name,
                parameters=[settings],
                output="screen",
                respawn=True,
                respawn_delay=2.0,
            ),
            *suite_actions(),
        ]
    )
