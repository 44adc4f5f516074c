import errno
import os
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import PoseCorrection
from freeocc_ros.core.packing import pack
from freeocc_ros.storage.map_file import FORMAT_VERSION, load_map, save_map
from scenes.layouts import furnished_room

from ..mapping_tools import Mapper, contents

ROOM = furnished_room()


@pytest.fixture(scope="module")
def state():
    return Mapper({"map.voxel": 0.2}).look(ROOM.scene, *ROOM.stops[:3]).gaussians.state()


@pytest.fixture
def saved(state, tmp_path):
    save_map(tmp_path / "room.map", state)
    return tmp_path / "room.map"


@settings(derandomize=True, deadline=None, max_examples=6)
@given(st.integers(0, 16), st.sampled_from([0.05, 0.13]), st.floats(-1, 1))
def test_saving_and_loading_midway_changes_nothing(tmp_path_factory, split, voxel, shift):
    path, moved = tmp_path_factory.mktemp("maps") / "half.map", np.eye(4)
    moved[0, 3] = shift
    unbroken = Mapper({"map.voxel": voxel}).look(ROOM.scene, *ROOM.stops[:split])
    unbroken.gaussians.correct(PoseCorrection(np.array([0]), moved[None], np.array([0])))
    save_map(path, unbroken.gaussians.state())
    resumed = Mapper(state=load_map(path))
    assert contents(resumed.grid) == contents(unbroken.grid)
    for mapper in (unbroken, resumed):
        mapper.look(ROOM.scene, *ROOM.stops[split:])
    assert contents(resumed.grid) == contents(unbroken.grid)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_any_damage_is_noticed(state, tmp_path_factory, where, cut):
    path = tmp_path_factory.mktemp("maps") / "damaged.map"
    save_map(path, state)
    content = bytearray(path.read_bytes())
    at = int(where**4 * len(content))
    content[at] ^= 1
    path.write_bytes(content[:at] if cut else content)
    with pytest.raises(UserError, match=r"damaged|not a map file|map format"):
        load_map(path)


def test_a_newer_format_is_refused_by_name(saved):
    content = bytearray(saved.read_bytes())
    content[8] = FORMAT_VERSION + 1
    saved.write_bytes(content)
    with pytest.raises(UserError, match=f"format {FORMAT_VERSION + 1}.*Upgrade"):
        load_map(saved)


def test_only_a_map_is_ever_overwritten(state, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match="not a map file"):
        save_map(notes, state)
    assert notes.read_text() == "mine"


def test_a_full_disk_leaves_the_last_map(state, saved, monkeypatch):
    def refuse(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", refuse)
    with pytest.raises(UserError, match="No space left"):
        save_map(saved, replace(state, frame_id="other"))
    assert pack(load_map(saved)) == pack(state)
    assert list(saved.parent.iterdir()) == [saved]


def test_a_kill_during_a_save_leaves_the_last_map(state, saved):
    script = (
        "import os, sys, pathlib; from freeocc_ros.storage.files import replacing\n"
        "with replacing(pathlib.Path(sys.argv[1])) as stream:\n"
        "    stream.write(b'half'); stream.flush(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, saved], check=False).returncode == -signal.SIGKILL
    assert pack(load_map(saved)) == pack(state)
