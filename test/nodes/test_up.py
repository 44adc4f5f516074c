"""Starting and ending the suite."""

import os
import signal
import subprocess
import sys
from dataclasses import replace

import psutil
import pytest

from freeocc_ros.core.patches import PatchUpdate
from freeocc_ros.nodes.launching.background import FREEOCC
from freeocc_ros.storage.map_file import load_map, save_map
from scenes.layouts import furnished_room
from scenes.paths import aimed

pytestmark = pytest.mark.usefixtures("ros")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["up", "-p", "map.voxl:=0.1"], "Did you mean 'map.voxel'"),
        (["up", "-p", "live.run:=../x"], "Bad setting live.run"),
        (["up", "--nodes", "slum"], "no node 'slum'"),
        (["up", "--namespace", "1 2"], "no ROS namespace"),
        (["play", "no such bag"], "Cannot read"),
    ],
)
def test_bad_input_gets_a_line_and_status_2(arguments, advice):
    result = subprocess.run([*FREEOCC, *arguments], capture_output=True, text=True)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert advice in result.stderr


def test_a_node_started_alone_checks_its_parameters():
    command = [sys.executable, "-m", "freeocc_ros.nodes", "semantic_node", "--ros-args", "-p", "map.voxel:=7"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2
    assert "Bad setting map.voxel = 7" in result.stderr


def test_geometry_outlives_a_missing_model_beside_another_robot_and_ctrl_c_saves_the_map(start, tmp_path):
    everything = "slam,gaussian,semantic,occupancy,query"
    with (
        start(f"semantics.model:={tmp_path}", nodes=everything, namespace="/robot1") as suite,
        start(nodes="gaussian,occupancy", namespace="/robot2") as other,
    ):
        suite.plug_in()
        suite.show(suite.frames(furnished_room().scene, [aimed((0, 0, 1), 0, 0.3)] * 5))
        assert len(suite.cells()) > 1000
        assert not other.cells()
        assert str(tmp_path) in suite.complaint("semantic")
        reply = suite.client.ask("table")
        assert not reply.found
        assert str(tmp_path) in reply.message
        assert suite.client.save_map("own").success
        save_map(suite.maps / "other", replace(load_map(suite.maps / "own"), patches=PatchUpdate("another/model")))
        reply = suite.client.load_map("other")
        assert (reply.success, "another/model" in reply.message) == (False, True)
        assert len(suite.cells()) > 1000
        names = {name for name, _ in suite.client.node.get_topic_names_and_types()}
        shared = {name for name in names if not name.startswith(("/robot1/", "/robot2/", "/camera/"))}
        assert shared <= {"/tf", "/tf_static", "/diagnostics", "/rosout", "/parameter_events"}

        fused, family = suite.count("gaussian", "fused"), psutil.Process(suite.process.pid).children()
        for pid in (suite.process.pid, *(child.pid for child in family)):
            os.kill(pid, signal.SIGINT)
        suite.process.wait()
        assert len(family) == 5
        assert not any(child.is_running() for child in family)
    (autosave,) = suite.maps.glob("autosave/*.freeocc")
    assert load_map(autosave).fused == fused
    assert f"Saved the map as {autosave}" in suite.log
    assert not list(other.maps.rglob("*.freeocc"))
