"""The commands for a map that is lived in."""

import json
import shutil

import numpy as np
import pytest

from freeocc_ros.storage.map_file import save_map
from scenes.bag import write_bag
from scenes.layouts import furnished_room
from scenes.second_day import later_day

from ..second_day_tools import ELSEWHERE, changed_room, room_map, sparse_map, turning


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    save_map(path := tmp_path_factory.mktemp("saved") / "room.map", room_map())
    return path


def test_localise_writes_trusted_poses_and_only_reads_the_map(freeocc, path, tmp_path):
    drive, content, output = turning(-0.2, -0.1, 1.0, 0.0), path.read_bytes(), tmp_path / "poses.txt"
    bag = write_bag(tmp_path / "bag", later_day(changed_room().scene, drive))
    freeocc("localise", bag, path, "-o", output, "--initial-pose", -0.5, -0.4, 1.3)
    assert np.loadtxt(output)[:, 1:4] == pytest.approx(drive.poses[:, :3, 3], abs=0.06)
    assert path.read_bytes() == content


@pytest.mark.slow
def test_diff_and_merge(freeocc, path, tmp_path):
    save_map(later := tmp_path / "later.map", sparse_map(changed_room().scene, furnished_room().stops, ELSEWHERE, 1))
    lines = list(map(json.loads, freeocc("diff", path, later, "--json").stdout.splitlines()))
    assert sorted((line["change"], line["name"], line["from"] is None) for line in lines) == [
        ("appeared", None, True),
        ("moved", None, False),
        ("vanished", None, True),
    ]
    freeocc("merge", path, later, "-o", both := tmp_path / "both.map")
    assert not freeocc("diff", later, both, "--json").stdout
    save_map(later, room_map(1))
    assert "no place in common" in freeocc("merge", path, later, "-o", tmp_path / "none", status=2).stderr
    assert not (tmp_path / "none").exists()


@pytest.mark.slow
def test_names_and_repair(freeocc, path, tmp_path):
    own = shutil.copy(path, tmp_path)
    freeocc("name", own, "printer corner", -1.5, -0.5, -3)
    answer = json.loads(freeocc("query", own, "Go to the Printer Corner!", "--json").stdout)
    assert (answer["status"], answer["matches"][0]["goal"]) == ("found", [-1.5, -0.5, -3.0])
    before = json.loads((info := freeocc("info", own, "--json")).stdout)
    assert [name["name"] for name in before["names"]] == ["printer corner"]
    assert "numba" not in info.imported
    assert "empty" in freeocc("name", own, "", 0, 0, status=2).stderr
    assert "no detached part 4" in freeocc("drop", own, 4, status=2).stderr
    freeocc("erase", own, -3, -3, -1, 0, 3, 3)
    freeocc("name", own, "printer corner", "--remove")
    after = json.loads(freeocc("info", own, "--json").stdout)
    assert (after["names"], after["bounds"][0][0] > -0.11) == ([], True)
