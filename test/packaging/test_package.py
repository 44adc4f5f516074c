"""What is installed, and what the files beside the code say."""

import importlib.metadata
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from freeocc_ros.core.config.loading import read_settings
from freeocc_ros.nodes.launching.suite import NODES, plan

ROOT = Path(__file__).parents[2]


def test_colcon_and_pip_know_one_version():
    assert ElementTree.parse(ROOT / "package.xml").findtext("version") == importlib.metadata.version("freeocc_ros")


def test_the_install_is_a_ros_prefix():
    prefix = Path(sys.prefix)
    assert (prefix / "share/ament_index/resource_index/packages/freeocc_ros").exists()
    assert all(os.access(prefix / "lib/freeocc_ros" / node, os.X_OK) for node in NODES)


def test_the_ros_wheels_come_only_with_their_extra():
    wheels = [line for line in importlib.metadata.requires("freeocc_ros") if line.startswith("ros-")]
    assert wheels
    assert all('extra == "ros"' in line for line in wheels)


@pytest.mark.parametrize("preset", ["laptop", "gpu", "jetson"])
def test_a_preset_is_valid_and_changes_something(preset):
    names, parameters = plan(read_settings(ROOT / f"config/{preset}.yaml"))
    assert names == list(NODES)
    assert parameters.keys() > {"live.run"}


def test_parameters_are_typed_and_a_run_keeps_its_name():
    names, parameters = plan({"map.voxel": "1", "semantics.enabled": "false", "live.run": "2027"}, "query, semantic")
    assert (names, parameters) == (["query_node"], {"map.voxel": 1.0, "semantics.enabled": False, "live.run": "2027"})


def test_rviz_shows_only_documented_topics():
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/interfaces.md").read_text().split("## Outputs")[1]))
    displays = yaml.safe_load((ROOT / "config/freeocc.rviz").read_text())["Visualization Manager"]["Displays"]
    shown = {display["Topic"]["Value"].removeprefix("/freeocc/") for display in displays if "Topic" in display}
    assert {"occupancy", "map"} <= shown <= documented


def test_without_ros_the_offline_tool_maps_and_the_live_commands_say_why(tmp_path):
    hide_ros = "import sys; sys.modules.update(dict.fromkeys(['rclpy', 'freeocc_ros.msg', 'freeocc_ros.srv']))"
    freeocc = [sys.executable, "-c", f"{hide_ros}; from freeocc_ros.cli.app import main; main()"]
    subprocess.run([*freeocc, "map", ROOT / "demo/room", "-o", tmp_path / "map", "--no-semantics"], check=True)
    result = subprocess.run([*freeocc, "up"], capture_output=True, text=True)
    assert result.returncode == 2
    assert "needs ROS 2" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("beside_ros", [False, True])
def test_a_wheel_built_from_the_git_url_has_what_it_needs(tmp_path, beside_ros):
    environment = os.environ | ({"ROS_DISTRO": "jazzy"} if beside_ros else {})
    command = [
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "--no-cache-dir",
        f"git+{ROOT.as_uri()}",
        "-w",
        tmp_path,
    ]
    subprocess.run(command, check=True, env=environment)
    (wheel,) = tmp_path.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    tracked = subprocess.run(
        ["git", "ls-tree", "-r", "--name-only", "HEAD", "freeocc_ros"], cwd=ROOT, capture_output=True, text=True
    )
    assert set(tracked.stdout.split()) == {name for name in names if name.startswith("freeocc_ros/")}
    for generated in (
        "freeocc_ros/srv/_query_text.py",
        "tf2_msgs/msg/_tf_message.py",
        "map_msgs/__init__.py",
        "launch/d435i.launch.py",
    ):
        assert any(name.endswith(generated) for name in names) != beside_ros
    assert wheel.name.endswith("py3-none-any.whl") == beside_ros
