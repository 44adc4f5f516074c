import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from PIL import Image

from freeocc_ros.storage.saved_map import SavedMap
from freeocc_ros.viewing.picture import write_picture
from scenes.messages import COLOUR, OPTICAL_FRAME

pytest.importorskip("rclpy")


@pytest.fixture(autouse=True)
def own_domain(monkeypatch):
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
    monkeypatch.setenv("ROS_LOCALHOST_ONLY", "1")  # Humble's name for it
    monkeypatch.setenv("ROS_DOMAIN_ID", str(215 + os.getpid() % 15))


@contextmanager
def running(*arguments):
    with subprocess.Popen([sys.executable, "-m", "freeocc_ros.cli", *map(str, arguments)]) as process:
        try:
            yield
        finally:
            process.terminate()


def test_doctor_hears_the_camera_and_its_poses(freeocc, bag):
    with running("play", bag, "--loop"):
        run = freeocc("doctor", "--no-semantics", "--device", "cpu", "--json")
    findings = {finding["check"]: finding for finding in map(json.loads, run.stdout.splitlines())}
    statuses = {"install": "ok", "model": "note", "gpu": "note", "ros": "ok", "camera": "ok", "poses": "ok"}
    statuses["driving"] = "note"
    assert {check: finding["status"] for check, finding in findings.items()} == statuses
    assert findings["camera"]["message"] == f"160x120 frames at 10 Hz, from {COLOUR}."
    assert findings["poses"]["message"] == f"{OPTICAL_FRAME} has a pose in map."


@pytest.mark.slow
def test_view_draws_what_the_running_nodes_hold(freeocc, mapping, tmp_path):
    from freeocc_ros.nodes.client import Client
    from freeocc_ros.nodes.launching.running import ros_context

    with running("up", "--nodes", "gaussian,occupancy", "-p", f"live.map_dir:={tmp_path}"):
        shutil.copy(mapping.path, tmp_path)
        with ros_context(), Client(timeout=300) as client:
            assert client.load_map("room.map").success
            assert client.wait(lambda: client.points([(1.0, 0.0, 0.5)]).states[0] == 0, 300)
        freeocc("view", "-o", tmp_path / "live.png")
    saved = SavedMap.open(mapping.path)
    write_picture(tmp_path / "saved.png", saved.grid, saved.config.robot)
    assert Image.open(tmp_path / "live.png").tobytes() == Image.open(tmp_path / "saved.png").tobytes()
