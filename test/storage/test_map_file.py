import errno
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import PoseCorrection
from freeocc_ros.storage.database.schema import FORMAT_VERSION
from freeocc_ros.storage.map_file import load_map, save_map
from scenes.layouts import furnished_room

from ..mapping_tools import Mapper, contents
from .lives import essence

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


def test_a_newer_format_is_refused_by_name(saved):
    with closing(sqlite3.connect(saved)) as database:
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    with pytest.raises(UserError, match=f"format {FORMAT_VERSION + 1}.*Upgrade"):
        load_map(saved)


def test_a_map_is_one_file_that_opens_where_nothing_can_be_written(state, saved):
    script = "import sys; from freeocc_ros.storage.saved_map import *; print(SavedMap.open(sys.argv[1]).state.fused)"
    assert list(saved.parent.iterdir()) == [saved]
    saved.chmod(0o444)
    saved.parent.chmod(0o555)
    # Root would write all the same.
    bound = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    assert subprocess.check_output([*bound, sys.executable, "-c", script, saved], text=True) == f"{state.fused}\n"


@pytest.mark.parametrize("ending", ["-journal", "-wal"])
def test_a_file_that_is_named_like_a_journal_is_left_alone(state, saved, ending):
    (notes := saved.with_name(saved.name + ending)).write_text("mine")
    save_map(saved, state)
    assert essence(load_map(saved)) == essence(state)
    assert notes.read_text() == "mine"


def test_another_programs_database_is_no_map(state, tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "bag.db3")) as database:
        database.execute("CREATE TABLE messages (data)")
    for attempt in (load_map, lambda path: save_map(path, state)):
        with pytest.raises(UserError, match="not a map file"):
            attempt(path)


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
    assert essence(load_map(saved)) == essence(state)
    assert list(saved.parent.iterdir()) == [saved]


def test_a_kill_during_a_save_leaves_the_last_map(state, saved):
    script = (
        "import os, sys, pathlib; from freeocc_ros.storage.files import replacing\n"
        "with replacing(pathlib.Path(sys.argv[1])) as stream:\n"
        "    stream.write(b'half'); stream.flush(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, saved], check=False).returncode == -signal.SIGKILL
    assert essence(load_map(saved)) == essence(state)
