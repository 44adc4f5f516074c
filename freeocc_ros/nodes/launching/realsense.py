"""The RealSense driver's settings."""

import os
from pathlib import Path
from typing import Any

_INTEL = ":8086:"  # as in the name of a HID device, such as 0003:8086:0B3A.0001


def driver_settings(name: str, serial: str, profile: str, imu: bool) -> dict[str, Any]:
    serial = serial.strip("'\"_ ")
    return {
        "camera_name": name,
        "serial_no": serial and f"_{serial}",  # ROS would read bare digits as a number; the driver drops the _
        "depth_module.depth_profile": profile,
        "rgb_camera.color_profile": profile,
        "align_depth.enable": True,
        "enable_sync": True,
        "enable_gyro": imu,
        "enable_accel": imu,
        "unite_imu_method": 2 if imu else 0,  # one `imu` topic, interpolated
        "enable_infra1": False,
        "enable_infra2": False,
    }


def imu_obstacle(root: Path = Path("/")) -> str:
    """Why the driver could not start the IMU, if there is a reason. It would then reset the camera again and again."""
    if os.statvfs(root / "sys/devices").f_flag & os.ST_RDONLY:
        return "/sys is read-only, as it is in a container"
    for device in (root / "sys/bus/iio/devices").glob("iio:device*"):
        files = device / "buffer/enable", root / "dev" / device.name
        if _INTEL in str(device.resolve()) and not all(os.access(file, os.R_OK | os.W_OK) for file in files):
            return f"{device.name} is not open to this user: install librealsense's udev rules, and replug the camera"
    return ""
