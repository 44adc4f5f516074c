"""The commands on a map with a detached part. They are called in this process, which saves starting each."""

import json

import numpy as np
import pytest
from PIL import Image

from freeocc_ros.cli.reading import Format, export, info, query
from freeocc_ros.cli.view import view
from freeocc_ros.storage.map_file import save_map
from test.detached_tools import PART, PART_FROM_MAP, two_parts


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    save_map(path := tmp_path_factory.mktemp("parts") / "a.map", two_parts().state())
    return path


def test_info_lists_the_part_and_its_things(path, capsys):
    info(path, as_json=True)
    summary = json.loads(capsys.readouterr().out)
    (part,) = summary["detached"]
    assert (part["id"], part["gaussians"]) == (PART, summary["detached_gaussians"])
    np.testing.assert_allclose(np.array(part["bounds"])[:, 1] - PART_FROM_MAP[1, 3], (-2, 2), atol=0.11)
    assert ["sofa" in {thing["name"] for thing in one["things"]} for one in (summary, part)] == [False, True]
    info(path)
    assert ["sofa" in text for text in capsys.readouterr().out.split(f"Detached part {PART}\n")] == [False, True]


def test_query_names_the_part_and_gives_no_position(path, capsys):
    query(path, ["sofa"], as_json=True)
    answer = json.loads(capsys.readouterr().out)
    assert (answer["found"], answer["matches"], answer["detached"][0]["part"]) == (False, [], PART)
    assert list(answer["detached"][0]) == ["part", "score", "size", "last_seen"]


def test_an_export_leaves_the_part_out_and_says_so(path, tmp_path, caplog):
    export(path, Format.npz, tmp_path / "a.npz")
    (warning,) = caplog.messages
    assert "1 detached part" in warning
    assert np.abs(np.load(tmp_path / "a.npz")["occupied"]).max() < 3


def test_the_picture_has_room_for_the_part(path, tmp_path):
    view(path, output=tmp_path / "a.png")
    assert Image.open(tmp_path / "a.png").height > 950
