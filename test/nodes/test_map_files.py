"""What the running suite does when its files are in trouble."""

import subprocess
import sys

import pytest

from freeocc_ros.nodes.client import Client
from freeocc_ros.nodes.launching.background import FREEOCC, suite_running
from freeocc_ros.storage.map_file import load_map, save_map
from freeocc_ros.storage.retention import SPARES_KEPT

from ..detached_tools import two_parts

pytestmark = pytest.mark.usefixtures("ros")


@pytest.fixture(scope="module")
def state():
    return two_parts().state()


def options(maps, namespace="/freeocc"):
    settings = f"live.map_dir:={maps}", "live.run:=hall", "live.report_interval:=0.2"
    return ["--nodes=gaussian", f"--namespace={namespace}", *(f"--param={setting}" for setting in settings)]


def refusal(*command):
    result = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert result.returncode == 2
    return result.stderr


@pytest.mark.slow
def test_a_damaged_autosave_is_resumed_by_one_suite_only_and_spares_are_bounded(state, tmp_path):
    save_map(damaged := tmp_path / "autosave/hall.0.freeocc", state)
    damaged.write_bytes(content := damaged.read_bytes()[:-5000])
    log = tmp_path / "log"
    with (
        log.open("w") as stream,
        suite_running(*options(tmp_path), log=stream) as up,
        Client("/freeocc", 200) as client,
    ):
        assert client.save_map("rescued").success
        assert "has lost" in log.read_text()
        assert len(load_map(tmp_path / "rescued").main.gaussians) == len(state.main.gaussians)

        assert "running already" in refusal(*FREEOCC, "up", "--no-semantics")
        assert "running already" in refusal(sys.executable, "-m", "freeocc_ros.nodes", "gaussian_node")
        assert "Another suite" in refusal(*FREEOCC, "up", *options(tmp_path, "/other"))

        assert "has lost" in client.load_map("autosave/hall.0.freeocc").message
        for _ in range(SPARES_KEPT + 3):
            assert client.load_map("rescued").success
    assert up.returncode == 0
    assert damaged.read_bytes() == content
    # The damaged one, the map that was loaded from it, the spares, and the last map.
    assert len(list(tmp_path.glob("autosave/*.freeocc"))) == 2 + SPARES_KEPT + 1


def test_a_map_that_cannot_be_autosaved_is_not_given_up_in_silence(state, tmp_path):
    save_map(tmp_path / "room", state)
    (tmp_path / "autosave").mkdir()
    (tmp_path / "autosave/hall.0.freeocc").write_text("nothing of a map is left")
    log = tmp_path / "log"
    with (
        log.open("w") as stream,
        suite_running(*options(tmp_path), log=stream) as up,
        Client("/freeocc", 200) as client,
    ):
        assert client.save_map("empty").success
        assert "The map starts empty" in log.read_text()
        (tmp_path / "autosave/hall.2.freeocc").mkdir()
        assert client.load_map("room").success
        for reply in (client.reset(), client.load_map("empty")):
            assert (reply.success, "not a plain file" in reply.message) == (False, True)
        assert client.save_map("kept").success
    assert load_map(tmp_path / "kept").fused == state.fused
    assert up.returncode == 2
    assert "The map was not saved" in log.read_text()
