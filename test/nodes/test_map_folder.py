import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freeocc_ros.core.config.live import LiveConfig
from freeocc_ros.core.errors import UserError
from freeocc_ros.nodes.map_folder import MapFolder


def test_maps_live_under_the_ros_home(monkeypatch, tmp_path):
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    assert MapFolder(LiveConfig()).locate("a/b") == tmp_path / "freeocc/a/b"


def test_only_the_same_run_finds_its_last_autosave(tmp_path):
    folder = MapFolder(LiveConfig(map_dir=str(tmp_path), run="hall"))
    folder.autosave.parent.mkdir()
    for _ in range(12):
        folder.start_next_autosave()
        folder.autosave.touch()
    assert MapFolder(LiveConfig(map_dir=str(tmp_path), run="hall")).autosave == folder.autosave
    for run in ("", "hal", "hall-2"):
        assert not MapFolder(LiveConfig(map_dir=str(tmp_path), run=run)).autosave.exists()


@pytest.mark.parametrize(
    "name", ["autosave", "autosave/hall.1.freeocc/x", "a/../autosave", "~/x", "~", "~nobody-here/x"]
)
def test_no_save_gets_in_the_way_of_autosaves_or_mistakes_the_home_folder(tmp_path, name):
    with pytest.raises(UserError, match=r"kept for autosaves|not a file inside|no usable path"):
        MapFolder(LiveConfig(map_dir=str(tmp_path / "maps"))).locate_target(name)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("home") / "maps"
    root.mkdir()
    (root / "out").symlink_to(root.parent)
    (root / "loop").symlink_to(root / "loop")
    return MapFolder(LiveConfig(map_dir=str(root)))


@settings(derandomize=True, max_examples=500, deadline=None)
@given(
    parts=st.lists(st.sampled_from(["..", ".", "", "out", "loop", "maps", "maps2", "a", "\0", "é" * 200]), max_size=5)
)
def test_no_path_leads_out(folder, parts):
    try:
        path = folder.locate("/".join(parts))
    except UserError:
        return
    assert path.is_relative_to(folder.root)
    assert not any(step.is_symlink() for step in (path, *path.parents) if step.is_relative_to(folder.root))
