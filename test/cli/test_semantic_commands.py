"""With the real model, on the bundled bag's first frames, which show the table and its cups."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest

from freeocc_ros.core.config import Config
from freeocc_ros.recordings.opening import open_recording
from scenes.bag import write_bag

DEMO = Path(__file__).parents[2] / "demo"
OBJECTS = {entry["name"]: entry for entry in json.loads((DEMO / "room.json").read_text())["objects"]}


@pytest.fixture(scope="module")
def tagged(freeocc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagged")
    bag = write_bag(folder / "bag", itertools.islice(open_recording(DEMO / "room", Config().input).frames(), 0, 3))
    run = freeocc("map", bag, "-o", folder / "a.map", "--json")
    assert json.loads(run.stdout)["tagged"] > 0
    assert "rclpy" not in run.imported
    return folder / "a.map"


def test_query_prints_a_line_for_each_text(freeocc, tagged):
    run = freeocc("query", tagged, "red cup", "bicycle", "--json")
    cup, bicycle = map(json.loads, run.stdout.splitlines())
    assert bicycle.pop("message").startswith("Not seen.")
    assert (bicycle.pop("status"), cup["status"], cup["look"]) == ("not_seen", "found", None)
    del bicycle["look"]
    assert bicycle == {"text": "bicycle", "found": False, "frame_id": "map", "matches": [], "detached": []}
    assert cup["found"]
    best = cup["matches"][0]
    assert list(best) == [
        "id",
        "score",
        "position",
        "size",
        "voxels",
        "last_seen",
        "goal",
        "room",
        "distance",
        "picture",
    ]
    assert 0 < best["score"] <= 1
    np.testing.assert_allclose(best["position"], OBJECTS["red cup"]["centre"], atol=0.1)
    assert "rclpy" not in run.imported


def test_exported_labels_count_blank_lines(freeocc, tagged, tmp_path):
    (tmp_path / "classes.txt").write_text("bicycle\n\ntable\nwall\n")
    freeocc("export", tagged, "--format", "npz", "--labels", tmp_path / "classes.txt", "-o", tmp_path / "a.npz")
    arrays, table = np.load(tmp_path / "a.npz"), OBJECTS["table"]
    on_table = (np.abs(arrays["occupied"] - table["centre"]) < np.divide(table["size"], 2) + 0.03).all(axis=1)
    assert np.bincount(arrays["label"][on_table]).argmax() == 2
    assert 1 not in arrays["label"]
