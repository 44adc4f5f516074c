import pytest

from freeocc_ros.core.config.loading import build_config, fields, read_settings
from freeocc_ros.core.errors import UserError


@pytest.mark.parametrize(
    "saved",
    [
        b"map:\n  voxel: 0.1\n",
        b"map.voxel: 0.1",
        b"map:\r\n  voxel: '0.1'\r\n",
        b"map:\n  voxel: 1e-1\nrobot:\n",
        "map:\n  voxel: 0.1 # größer\n".encode("utf-8-sig"),
        "map:\n  voxel: 0.1\n".encode("utf-16"),
        b"/**:\n  ros__parameters:\n    use_sim_time: true\n    map:\n      voxel: 0.1\n",
    ],
)
def test_a_settings_file_means_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "settings.yaml").write_bytes(saved)
    assert build_config(read_settings(tmp_path / "settings.yaml")) == build_config({"map.voxel": 0.1})


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("map:\n  voxle: 0.1", "Did you mean 'map.voxel'"),
        ("voxel: 0.1", "Did you mean 'map.voxel'"),
        ("map:\n  voxel: 0,1", "map.voxel = '0,1'"),
        ("map:\n  voxel: .nan", "finite"),
        ("map:\n  voxel: 0.001", "0.005"),
        ("map:\n  voxel: 0.005", "--max-range"),
        ("map:\n  voxel: yes", "map.voxel"),
        ("map:\n\tvoxel: 0.1", "line 2"),
        ("map.voxel:0.1", "space after the colon"),
        ("map:\n  voxel: 0.1\nmap:\n  max_range: 3", "duplicate key"),
        ("map: &map\n  more: *map", "refer to itself"),
        ("map:\n  voxel: &list [*list]", "map.voxel"),
        ("map: " + "[" * 2000, "Cannot read"),
    ],
)
def test_a_bad_settings_file_is_refused_with_its_cause(tmp_path, saved, cause):
    (tmp_path / "settings.yaml").write_text(saved)
    with pytest.raises(UserError, match=cause):
        build_config(read_settings(tmp_path / "settings.yaml"))


def test_every_setting_is_described():
    assert [name for name, field in fields() if not field.description] == []
