from pathlib import Path

import pytest

from freeocc_ros.core.config.loading import build_config, read_settings
from freeocc_ros.core.errors import UserError
from freeocc_ros.nodes.launching.realsense import driver_settings, imu_obstacle

NAV2 = Path(__file__).parents[2] / "config/nav2.yaml"


@pytest.mark.parametrize(
    ("given", "sent"), [("036522070669", "_036522070669"), ("_0365", "_0365"), ("''", ""), ("", "")]
)
def test_a_serial_number_cannot_be_read_as_a_number(given, sent):
    assert driver_settings("camera", given, "848x480x30", imu=True)["serial_no"] == sent


def test_a_file_that_is_shared_with_nav2_gives_only_our_settings(tmp_path):
    assert read_settings(NAV2, shared=True) == {}
    (tmp_path / "both.yaml").write_text(NAV2.read_text() + "mapper:\n  ros__parameters:\n    map.voxel: 0.1\n")
    assert read_settings(tmp_path / "both.yaml", shared=True) == {"map.voxel": 0.1}


@pytest.mark.parametrize("text", ["/**: {ros__parameters: {map.voxle: 0.1}}", "map: {voxle: 0.1}", "mpa: {voxel: 0.1}"])
def test_a_misspelt_setting_in_a_shared_file_is_still_refused(tmp_path, text):
    (tmp_path / "ours.yaml").write_text(text)
    with pytest.raises(UserError, match=r"map\.voxel"):
        build_config(read_settings(tmp_path / "ours.yaml", shared=True))


@pytest.mark.parametrize(
    ("vendor", "in_dev", "off"), [("8086", True, False), ("8086", False, True), ("045E", False, False)]
)
def test_the_imu_stays_off_if_the_driver_could_not_open_it(tmp_path, vendor, in_dev, off):
    device = tmp_path / f"sys/devices/usb2/0003:{vendor}:0B3A.0001/iio:device0"
    for folder in (device / "buffer", tmp_path / "sys/bus/iio/devices", tmp_path / "dev"):
        folder.mkdir(parents=True)
    (device / "buffer/enable").touch()
    (tmp_path / "sys/bus/iio/devices/iio:device0").symlink_to(device)
    if in_dev:
        (tmp_path / "dev/iio:device0").touch()
    assert ("udev rules" in imu_obstacle(tmp_path)) == off
