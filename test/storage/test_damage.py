"""A damaged file gives up only its damaged part, and that part is never taken for free space."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from freeocc_ros.core.errors import UserError
from freeocc_ros.core.updates import UNTAGGED
from freeocc_ros.storage.autosave import Autosave
from freeocc_ros.storage.database.schema import CONTENTS, DERIVED, HEADERS, PAGE_BYTES
from freeocc_ros.storage.map_file import load_map, load_stored, save_map
from freeocc_ros.storage.saved_map import SavedMap
from freeocc_ros.storage.summary import describe, summarise

from ..mapping_tools import Mapper, as_set
from .lives import LASTING, ROOM, Life, essence

IDENTITY = {*range(60, 64), *range(68, 72)}  # the bytes that say what the file is


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """An autosave that has been updated."""
    life = Life(3)
    life.mapper.look(ROOM.scene, *ROOM.stops[::2], submap=5)
    file = Autosave(tmp_path_factory.mktemp("maps") / "room.map", life.stage)
    for events in (
        ["look", "look", "tag", "name", "track"],
        ["correct", "stray", "track", "refine"],
        ["look", "tag", "track"],
    ):
        for event in events:
            getattr(life, event)()
        file.prepare()()
    return file.path


@pytest.fixture(scope="module")
def whole(original):
    return SavedMap.open(original)


def opened(content, folder):
    (path := folder / "damaged.map").write_bytes(content)
    state = load_map(path)
    assert path.read_bytes() == content
    return state


def flipped(content, at, bit=0):
    return content[:at] + bytes([content[at] ^ 1 << bit]) + content[at + 1 :]


def spoiled(original, folder, table, condition):
    (path := folder / "spoiled.map").write_bytes(original.read_bytes())
    with closing(sqlite3.connect(path)) as database, database:
        assert database.execute(f"UPDATE {table} SET checksum = checksum + 1 WHERE {condition}").rowcount
    return path


def gaussians(state):
    columns = np.column_stack([state.main.cells, *(state.main.gaussians[name] for name in LASTING if name != "patch")])
    return {row.tobytes() for row in columns}


def assert_claims_nothing_new(state, whole):
    assert gaussians(state) <= gaussians(whole.state)
    assert as_set(SavedMap(state).grid.free_cells()) <= as_set(whole.grid.free_cells())


def test_a_flipped_bit_is_harmless_or_its_loss_is_stated(original, whole, tmp_path):
    content, rng, shares = original.read_bytes(), np.random.default_rng(0), []
    anywhere = rng.integers(len(content), size=40)
    in_page_headers = rng.integers(len(content) // PAGE_BYTES, size=40) * PAGE_BYTES + rng.integers(16, size=40)
    for at in sorted({*anywhere, *in_page_headers} - IDENTITY):
        state = opened(flipped(content, at, rng.integers(8)), tmp_path)
        if state.loss:
            assert_claims_nothing_new(state, whole)
            shares.append(len(state.main.gaussians) / len(whole.gaussians))
        else:
            assert essence(state) == essence(whole.state)
    assert len(shares) > 20
    assert np.median(shares) > 0.98


def test_the_first_page_holds_nothing_that_can_be_lost(original, whole, tmp_path):
    content, rng = original.read_bytes(), np.random.default_rng(0)
    for at in sorted({*rng.integers(130, size=25), *rng.integers(PAGE_BYTES, size=25)} - IDENTITY):
        assert essence(opened(flipped(content, at, rng.integers(8)), tmp_path)) == essence(whole.state), at


@pytest.mark.parametrize("kept", [0.3, 0.6, 0.9, None])
def test_a_file_that_is_cut_off_gives_what_is_left(whole, tmp_path, kept):
    save_map(path := tmp_path / "whole.map", whole.state)
    content = path.read_bytes()
    state = opened(content[: int(kept * len(content)) if kept else -1], tmp_path)
    assert state.loss
    assert_claims_nothing_new(state, whole)
    assert len(state.main.gaussians) / len(whole.gaussians) > (kept - 0.3 if kept else 0.95)


def test_what_is_derived_is_lost_first_and_costs_nothing_else(whole, tmp_path):
    save_map(path := tmp_path / "whole.map", whole.state)
    assert load_stored(path, "surface")
    state = opened(path.read_bytes()[:-5000], tmp_path)
    assert state.loss.endswith("rows of derived")
    assert essence(replace(state, loss="")) == essence(whole.state)
    assert load_stored(tmp_path / "damaged.map", "surface") is None


def test_no_lost_obstacle_becomes_free_space_even_in_a_copy(original, whole, tmp_path):
    state = load_map(spoiled(original, tmp_path, "blocks", "part = 0 AND (x + 2 * y + 3 * z) % 7 = 0"))
    assert len(state.main.gaussians) < len(whole.gaussians)
    assert_claims_nothing_new(state, whole)
    assert len(SavedMap(state).grid.free_cells()) > 0.5 * len(whole.grid.free_cells())
    for copy in (state, Mapper(state=state).gaussians.state()):
        save_map(tmp_path / "copy.map", copy)
        assert_claims_nothing_new(load_map(tmp_path / "copy.map"), whole)


@pytest.mark.parametrize("table", [table.name for table in CONTENTS if table is not DERIVED])
def test_a_lost_row_is_named_and_the_map_goes_on(original, whole, tmp_path, table, caplog):
    saved = SavedMap.open(spoiled(original, tmp_path, table, f"rowid = (SELECT min(rowid) FROM {table})"))
    assert saved.state.loss.startswith("1 of")
    assert saved.state.loss.endswith(table)
    assert saved.state.loss in caplog.text
    assert_claims_nothing_new(saved.state, whole)
    assert len(saved.gaussians) > 0.95 * len(whole.gaussians)
    assert set(saved.gaussians["patch"]) <= {UNTAGGED, *saved.state.patches.ids}
    assert set(saved.gaussians["submap"]) <= {submap.id for submap in saved.state.main.submaps}
    save_map(tmp_path / "next.map", Mapper(state=saved.state).look(ROOM.scene, ROOM.stops[0]).gaussians.state())
    assert not load_map(tmp_path / "next.map").loss


def test_free_space_outlives_the_submaps_that_saw_it(original, whole, tmp_path):
    saved = SavedMap.open(spoiled(original, tmp_path, "submaps", "1"))
    assert as_set(saved.grid.free_cells()) == as_set(whole.grid.free_cells())


def test_info_states_the_loss(tmp_path):
    save_map(tmp_path / "a.map", Mapper({"map.voxel": 0.2}).look(ROOM.scene, ROOM.stops[0]).gaussians.state())
    summary = summarise(SavedMap.open(spoiled(tmp_path / "a.map", tmp_path, "blocks", "rowid < 3")))
    assert summary.loss.startswith("2 of")
    assert summary.loss in describe(summary)


def test_either_header_will_do(original, whole, tmp_path):
    for table in HEADERS:
        assert essence(load_map(spoiled(original, tmp_path, table.name, "1"))) == essence(whole.state)
    with pytest.raises(UserError, match="damaged"):
        opened(original.read_bytes()[:PAGE_BYTES], tmp_path)


@pytest.mark.parametrize("name", ["format-1.map", "format-2.map"])
def test_damage_to_an_old_format_is_noticed(name, tmp_path):
    content = Path(__file__).with_name(name).read_bytes()
    for damaged in (content[:-1], content[:30], flipped(content, 8, 2), flipped(content, len(content) // 2)):
        with pytest.raises(UserError, match="damaged"):
            opened(damaged, tmp_path)
