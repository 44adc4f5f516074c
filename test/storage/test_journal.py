import errno
import os
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import MAIN, PoseCorrection, Trajectory, Viewpoint
from freeocc_ros.core.packing import pack
from freeocc_ros.core.rotations import pose_from
from freeocc_ros.core.updates import FeatureView
from freeocc_ros.gaussians.state import Appearance, TrackingState
from freeocc_ros.slam.graph.database import RelocalisationDatabase, Snapshot
from freeocc_ros.storage import journal
from freeocc_ros.storage.journal import Journal
from freeocc_ros.storage.map_file import load_map, save_map
from scenes.layouts import furnished_room

from ..mapping_tools import CAMERA, Mapper

ROOM = furnished_room()
VIEWS = [ROOM.scene.render(CAMERA, stop) for stop in ROOM.stops]


class Life:
    """All that can happen to a map, each drawn at random."""

    def __init__(self, seed):
        self.mapper, self.rng = Mapper({"map.voxel": 0.1}), np.random.default_rng(seed)
        self.stage, self.snapshots, self.submaps = self.mapper.gaussians, [], []

    def _view(self, fragment=MAIN):
        index = int(self.rng.integers(len(VIEWS)))
        self.submaps.append(submap := index % 4 if fragment == MAIN else 10 + len(self.submaps))
        return VIEWS[index], Viewpoint(ROOM.stops[index], submap, np.eye(4), fragment)

    def look(self, fragment=MAIN):
        view, viewpoint = self._view(fragment)
        # Where the depth is stretched, earlier surfaces are seen through.
        self.mapper.fuse(view.colour, view.depth * np.float32(self.rng.choice([1.0, 1.02, 1.3])), viewpoint)

    def stray(self):
        self.look(fragment=1)

    def tag(self):
        view, viewpoint = self._view()
        self.stage.tag(FeatureView("model", 0, viewpoint, CAMERA, view.depth, self.rng.random((4, 4, 8)).astype("f2")))

    def correct(self):
        moved = pose_from(self.rng.uniform(-0.3, 0.3, 3), (0.0, 0.0, 0.05, 1.0))
        self.stage.correct(PoseCorrection(np.array(self.submaps[-1:], int), moved[None], np.array([MAIN])))

    def copy(self):
        self.stage.state()  # drops unused patches

    def track(self):
        path, rng = self.stage.tracking.trajectory, self.rng
        poses = np.concatenate([path.poses[: rng.integers(len(path.poses) + 1)], rng.random((rng.integers(5), 4, 4))])
        new = Snapshot(CAMERA, *rng.integers(0, 255, (2, 5000), np.uint8))
        self.snapshots = [one for one in self.snapshots if rng.random() < 0.8] + [new]
        memory = np.frombuffer(
            pack(RelocalisationDatabase(rng.random((len(self.snapshots), 4, 4)), self.snapshots)), np.uint8
        )
        self.stage.tracking = TrackingState(Trajectory(np.arange(len(poses), dtype=float), poses), memory)

    def refine(self):
        looks = self.rng.random((1, 14), np.float32)
        self.stage.appearance = Appearance(np.zeros(1), np.eye(4)[None], np.ones(1), looks, np.zeros((1, 3), np.uint8))


def essence(state):
    """Without what a save need not keep: the order of voxels and patches, their chains, and unused patches."""
    fragments = []
    for part in state.fragments:
        order = np.lexsort(part.cells.T)
        fields = [part.gaussians[name][order] for name in part.gaussians.dtype.names if name != "next"]
        fragments.append(replace(part, gaussians=fields, cells=part.cells[order]))
    patches, used = state.patches, np.concatenate([part.gaussians["patch"] for part in state.fragments])
    rows = np.intersect1d(patches.ids, used, return_indices=True)[1]
    columns = {name: getattr(patches, name)[rows] for name in ("ids", "codes", "scales", "weights")}
    return pack(replace(state, fragments=fragments, patches=replace(patches, **columns)))


@pytest.fixture
def saved(tmp_path):
    """A room that is saved, and has changed since."""
    mapper = Mapper({"map.voxel": 0.1}).look(ROOM.scene, *ROOM.stops[:-1])
    file = Journal(tmp_path / "room.map", mapper.gaussians)
    file.prepare()()
    return file, mapper.look(ROOM.scene, ROOM.stops[-1]).gaussians


EVENTS = st.sampled_from(["look", "look", "stray", "tag", "correct", "copy", "track", "refine"])


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 99), st.lists(st.lists(EVENTS, max_size=4), min_size=3, max_size=8))
@example(0, [["stray"], ["correct", "stray"], ["track", "track"], ["tag", "refine"], ["track"], []])
def test_an_amended_file_holds_the_present_map(tmp_path_factory, seed, rounds):
    life = Life(seed)
    life.look()
    file = Journal(tmp_path_factory.mktemp("maps") / "room.map", life.stage)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(journal, "_MOST_GROWTH", np.inf)
        for events in rounds:
            for event in events:
                getattr(life, event)()
            file.prepare()()
            assert essence(load_map(file.path)) == essence(life.stage.state())


def test_a_save_writes_only_what_changed(tmp_path):
    life = Life(0)
    for place in range(8):
        life.mapper.look(
            ROOM.scene, *ROOM.stops[::3], submap=place, error=pose_from((20.0 * place, 0, 0), (0, 0, 0, 1))
        )
        life.track()
    file = Journal(tmp_path / "rooms.map", life.stage)
    file.prepare()()
    whole = file.path.stat()
    life.mapper.look(ROOM.scene, ROOM.stops[1])
    file.prepare()()
    assert file.path.stat().st_ino == whole.st_ino
    assert 0 < (amended := file.path.stat().st_size) - whole.st_size < whole.st_size / 10
    file.prepare()()
    assert file.path.stat().st_size - amended < 5000  # less than one of the tracker's snapshots


def test_the_file_does_not_grow_with_the_number_of_saves(saved, tmp_path):
    file, stage = saved
    mapper, sizes = Mapper(), []
    mapper.gaussians = stage
    for stop in ROOM.stops:
        mapper.look(ROOM.scene, stop)
        file.prepare()()
        sizes.append(file.path.stat().st_size)
    assert max(sizes) < 2 * save_map(tmp_path / "whole.map", stage.state()).length


def test_a_full_disk_leaves_the_last_map_and_the_next_save_loses_nothing(saved, monkeypatch):
    def refuse(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    file, stage = saved
    before = essence(load_map(file.path))
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", refuse)
        with pytest.raises(UserError, match="No space left"):
            file.prepare()()
    assert essence(load_map(file.path)) == before
    file.prepare()()
    assert essence(load_map(file.path)) == essence(stage.state()) != before


def test_a_kill_during_an_amendment_leaves_the_last_map(saved):
    script = (
        "import os, sys, pathlib; from freeocc_ros.storage import amendments, map_file\n"
        "from freeocc_ros.gaussians.state import MapChanges\n"
        "path = pathlib.Path(sys.argv[1]); state = map_file.load_map(path); seal = map_file.save_map(path, state)\n"
        "os.fsync = lambda _: os.kill(os.getpid(), 9)\n"
        "map_file.amend_map(path, seal, amendments.amendment(MapChanges(state, []), state.tracking, None))"
    )
    path = saved[0].path
    before, size = essence(load_map(path)), path.stat().st_size
    assert subprocess.run([sys.executable, "-c", script, path], check=False).returncode == -signal.SIGKILL
    assert path.stat().st_size > size
    assert essence(load_map(path)) == before


def test_a_cut_between_two_amendments_is_noticed(saved):
    file, _ = saved
    size = file.path.stat().st_size
    file.prepare()()
    os.truncate(file.path, size)
    with pytest.raises(UserError, match="cut short"):
        load_map(file.path)


@pytest.mark.parametrize("meddle", [os.remove, lambda path: save_map(path, Mapper().gaussians.state())])
def test_a_file_that_was_removed_or_replaced_is_written_whole(saved, meddle):
    file, stage = saved
    meddle(file.path)
    file.prepare()()
    assert essence(load_map(file.path)) == essence(stage.state())
