import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from freeocc_ros.storage.map_file import load_map, save_map
from scenes.bag import write_bag
from scenes.messages import DEPTH, TF


def test_help_loads_nothing_heavy(freeocc):
    run = freeocc("--help")
    commands = ["map", "query", "export", "info", "view", "up", "play", "ask", "localise", "merge", "diff"]
    commands += ["name", "erase", "drop", "eval", "doctor", "download"]
    assert [line.split()[0] for line in run.stdout.partition("Commands:\n")[2].splitlines()] == commands
    assert "typer" in run.imported
    assert not run.imported & {"numpy", "numba", "torch", "rclpy"}


def test_map_reports_on_stdout_and_talks_on_stderr(mapping, frames):
    report = json.loads(mapping.stdout)
    assert list(report) == ["frames", "fused", "tagged", "dropped", "gaussians", "loops", "seconds"]
    assert list(report["seconds"]) == ["read", "track", "fuse", "project", "semantics", "total"]
    assert [report[key] for key in ("frames", "tagged", "dropped", "loops")] == [len(frames), 0, 0, 0]
    assert 0 < report["fused"] <= len(frames)
    assert "external" in mapping.stderr
    assert not mapping.imported & {"rclpy", "torch"}


def test_info_and_export_agree(freeocc, mapping, tmp_path):
    info = freeocc("info", mapping.path, "--json")
    export = freeocc("export", mapping.path, "--format", "npz", "-o", tmp_path / "voxels")
    summary, arrays = json.loads(info.stdout), np.load(tmp_path / "voxels")
    assert (summary["occupied"], summary["free"]) == (len(arrays["occupied"]), len(arrays["free"]))
    assert summary["gaussians"] == json.loads(mapping.stdout)["gaussians"]
    assert {place["storey"] for place in summary["submaps"]} == {0}
    assert summary["floor"] == pytest.approx(-0.025, abs=0.03)
    np.testing.assert_allclose(np.array(summary["bounds"])[:, :2], [(-2.5, -2), (2.5, 2)], atol=0.11)
    assert (summary["things"], summary["detached_fragments"], info.stderr, export.stderr) == ([], 0, "", "")
    assert not (info.imported | export.imported) & {"rclpy", "torch"}


def test_info_tells_of_fragments_that_no_loop_joined(freeocc, mapping, tmp_path):
    state = load_map(mapping.path)
    main = state.fragments[0]
    save_map(tmp_path / "a.map", replace(state, fragments=[main, replace(main, id=7)]))
    assert (
        f"{len(main.gaussians):,} Gaussians in 1 fragment(s) that no loop" in freeocc("info", tmp_path / "a.map").stdout
    )


def test_view_draws_a_picture_without_ros_or_rerun(freeocc, mapping, tmp_path):
    run = freeocc("view", mapping.path, "-o", tmp_path / "room.png")
    assert Image.open(tmp_path / "room.png").size == (1700, 950)
    assert not run.imported & {"rclpy", "torch", "rerun"}


def refusal(freeocc, *arguments):
    run = freeocc(*arguments, status=2)
    assert run.stdout == ""
    message = run.stderr.partition("Error: ")[2]
    assert 1 <= len(message.splitlines()) <= 2
    return message


BAD_INPUTS = {
    "missing": (lambda path, _: path, [], "does not exist"),
    "empty": (lambda path, _: write_bag(path, []), [], "(?i)empty|no messages"),
    "unreadable": (lambda path, _: path.write_bytes(b"\x89MCAP0\r\n" + bytes(range(99))) and path, [], "in.mcap"),
    "no depth topic": (lambda path, frames: write_bag(path, frames, without=[DEPTH]), [], "depth.*--no-depth"),
    "no pose": (lambda path, frames: write_bag(path, frames, without=[TF]), ["--poses", "external"], "--poses track"),
    "bad value": (write_bag, ["--voxel", "-1"], "map.voxel"),
    "misspelt setting": (write_bag, ["-p", "robot.raduis:=1"], "Did you mean 'robot.radius'"),
}


@pytest.mark.parametrize("case", BAD_INPUTS)
def test_bad_input_is_refused_and_the_old_map_stays(freeocc, mapping, frames, tmp_path, case):
    make, flags, complaint = BAD_INPUTS[case]
    target = shutil.copy(mapping.path, tmp_path)
    source = make(tmp_path / "in.mcap", frames[:3])
    assert re.search(complaint, refusal(freeocc, "map", source, "-o", target, "--no-semantics", *flags))
    assert (tmp_path / "room.map").read_bytes() == mapping.path.read_bytes()


def test_a_damaged_map_states_its_loss_and_is_refused_only_if_nothing_is_left(freeocc, mapping, tmp_path):
    (tmp_path / "cut.map").write_bytes(mapping.path.read_bytes()[: mapping.path.stat().st_size // 2])
    assert "has lost" in freeocc("query", tmp_path / "cut.map", "sofa", "--json").stderr
    (tmp_path / "cut.map").write_bytes(mapping.path.read_bytes()[:100])
    assert "damaged" in refusal(freeocc, "query", tmp_path / "cut.map", "sofa", "--json")


def test_a_picture_never_replaces_a_map(freeocc, mapping, tmp_path):
    path = shutil.copy(mapping.path, tmp_path / "map.png")
    assert "is a map file" in refusal(freeocc, "view", path, "-o", path)
    assert path.read_bytes() == mapping.path.read_bytes()


def test_with_no_screen_view_says_how_to_get_a_file(freeocc, mapping, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    assert "-o OUT.png" in refusal(freeocc, "view", mapping.path)
