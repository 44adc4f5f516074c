import os
import resource
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import psutil
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from freeocc_ros.core.errors import UserError
from freeocc_ros.core.rotations import pose_from
from freeocc_ros.storage.autosave import Autosave
from freeocc_ros.storage.map_file import load_map, save_map

from ..mapping_tools import Mapper
from .lives import ROOM, Life, essence


@pytest.fixture
def saved(tmp_path):
    """A room that is saved, and has changed since."""
    mapper = Mapper({"map.voxel": 0.1}).look(ROOM.scene, *ROOM.stops[:-1])
    file = Autosave(tmp_path / "room.map", mapper.gaussians)
    file.prepare()()
    return file, mapper.look(ROOM.scene, ROOM.stops[-1]).gaussians


EVENTS = st.sampled_from(["look", "look", "stray", "tag", "correct", "copy", "track", "refine", "name"])


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(0, 99), st.lists(st.lists(EVENTS, max_size=4), min_size=3, max_size=8))
@example(0, [["stray"], ["correct", "stray"], ["track", "track"], ["tag", "refine"], ["track"], []])
def test_an_updated_file_holds_the_present_map(tmp_path_factory, seed, rounds):
    life = Life(seed)
    life.look()
    file = Autosave(tmp_path_factory.mktemp("maps") / "room.map", life.stage)
    for events in rounds:
        for event in events:
            getattr(life, event)()
        file.prepare()()
        assert essence(load_map(file.path)) == essence(life.stage.state())
        assert list(file.path.parent.iterdir()) == [file.path]


def test_a_save_writes_only_what_changed(tmp_path):
    life = Life(0)
    for place in range(8):
        life.mapper.look(
            ROOM.scene, *ROOM.stops[::3], submap=place, error=pose_from((20.0 * place, 0, 0), (0, 0, 0, 1))
        )
        life.track()
    file = Autosave(tmp_path / "rooms.map", life.stage)
    file.prepare()()
    before = file.path.read_bytes()
    life.mapper.look(ROOM.scene, ROOM.stops[1])
    assert 0 < bytes_written(file.prepare()) < len(before) / 2  # each page twice, for the journal
    assert file.path.read_bytes() != before
    assert bytes_written(file.prepare()) < 30_000


def bytes_written(job):
    before = psutil.Process().io_counters().write_chars
    job()
    return psutil.Process().io_counters().write_chars - before


def test_the_file_does_not_grow_with_the_number_of_saves(saved, tmp_path):
    file, stage = saved
    mapper, sizes = Mapper(), []
    mapper.gaussians = stage
    for stop in ROOM.stops:
        mapper.look(ROOM.scene, stop)
        file.prepare()()
        sizes.append(file.path.stat().st_size)
    save_map(tmp_path / "whole.map", stage.state())
    assert max(sizes) < 1.5 * (tmp_path / "whole.map").stat().st_size


@contextmanager
def files_limited_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_leaves_the_last_map_and_the_next_save_loses_nothing(saved):
    file, stage = saved
    before = essence(load_map(file.path))
    for _ in ("an update", "a whole file"):
        job = file.prepare()
        with files_limited_to(20_000), pytest.raises(UserError, match="Cannot write"):
            job()
        assert essence(load_map(file.path)) == before
        assert list(file.path.parent.iterdir()) == [file.path]
    file.prepare()()
    assert essence(load_map(file.path)) == essence(stage.state()) != before


def crash_in_a_transaction(path):
    script = (
        "import os, sqlite3, sys; database = sqlite3.connect(sys.argv[1]); database.execute('PRAGMA cache_size = 1')\n"
        "database.execute('UPDATE blocks SET gaussians = zeroblob(3000)'); os.kill(os.getpid(), 9)"
    )
    before = path.read_bytes()
    assert subprocess.run([sys.executable, "-c", script, path], check=False).returncode == -signal.SIGKILL
    assert path.read_bytes() != before


def test_a_kill_during_an_update_leaves_the_last_map(saved):
    path = saved[0].path
    before = essence(load_map(path))
    crash_in_a_transaction(path)
    assert essence(load_map(path)) == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("removed", [False, True])
def test_what_a_kill_left_behind_never_reaches_the_next_map_of_that_name(saved, removed):
    file, stage = saved
    crash_in_a_transaction(file.path)
    if removed:
        file.path.unlink()
    save_map(file.path, stage.state())
    assert essence(load_map(file.path)) == essence(stage.state())


def test_a_map_that_is_being_written_is_not_taken_for_a_damaged_one(saved, monkeypatch):
    monkeypatch.setattr("freeocc_ros.storage.database.connection._PATIENCE_S", 0.01)
    with closing(sqlite3.connect(saved[0].path)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        with pytest.raises(UserError, match=r"Cannot read.*locked"):
            load_map(saved[0].path)


@pytest.mark.parametrize("meddle", [os.remove, lambda path: save_map(path, Mapper().gaussians.state())])
def test_a_file_that_was_removed_or_replaced_is_written_whole(saved, meddle):
    file, stage = saved
    meddle(file.path)
    file.prepare()()
    assert essence(load_map(file.path)) == essence(stage.state())
