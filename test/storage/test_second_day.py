"""Merging, comparing, naming and repairing saved maps."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.localisation import GEOMETRY
from freeocc_ros.core.annotations import CHANGES, NAMES, Annotation, Kind
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import MAIN, PoseCorrection
from freeocc_ros.core.names import checked_name, with_name, without_name
from freeocc_ros.core.poses import transform
from freeocc_ros.gaussians.differences import is_large
from freeocc_ros.gaussians.repair import drop_part, erase_box, give_name
from freeocc_ros.gaussians.stage import GaussianStage
from freeocc_ros.gaussians.state import anchors_of
from freeocc_ros.occupancy.grid import State
from freeocc_ros.pipeline import Pipeline
from freeocc_ros.query.changes import report
from freeocc_ros.storage.autosave import Autosave
from freeocc_ros.storage.comparing import changes_between
from freeocc_ros.storage.map_file import load_map, load_stored, save_map
from freeocc_ros.storage.merging import merged
from freeocc_ros.storage.saved_map import SavedMap
from freeocc_ros.storage.surface import unpacked_surface
from scenes.layouts import furnished_room
from scenes.paths import timed
from scenes.second_day import DAY_S, first_day

from ..detached_tools import PART, two_parts
from ..second_day_tools import ELSEWHERE, changed_room, room_map, room_surface, sparse_map

ROOM, CHANGED = furnished_room(), changed_room()


def named(state, text, *position):
    give_name(stage := GaussianStage(GEOMETRY, state), Annotation(Kind.POSE_NAME, position, text=text, yaw=0.0))
    return stage.state()


def names(state):
    return {one.text: one for one in state.annotations if one.kind in NAMES}


def through_a_file(state, folder):
    save_map(folder / "a.map", state)
    return load_map(folder / "a.map")


def check_changes(changes):
    found = {change.change: change for change in changes}
    assert (len(changes), len(found)) == (3, 3), list(map(str, changes))
    assert CHANGED.scene.box("crate").contains(found["appeared"].position, 0.05)
    assert ROOM.scene.box("chair").contains(found["vanished"].position, 0.05)
    assert ROOM.scene.box("bin").contains(found["moved"].previous, 0.05)
    assert CHANGED.scene.box("bin").contains(found["moved"].position, 0.05)


@pytest.fixture(scope="module")
def next_day():
    """In a frame of its own."""
    return sparse_map(CHANGED.scene, ROOM.stops, ELSEWHERE, day=1)


def test_two_robots_maps_become_one_with_single_walls_and_all_names(tmp_path):
    first = named(sparse_map(ROOM.scene, ROOM.stops[:10]), "dock", 0.0, 0.0, 0.0)
    second = sparse_map(ROOM.scene, ROOM.stops[6:], ELSEWHERE)
    second = named(named(second, "Dock", *transform(ELSEWHERE, np.array([1.0, -1.0, 0.0]))), "b", *ELSEWHERE[:3, 3])
    both = through_a_file(merged(first, second, GEOMETRY), tmp_path)
    points, whole = (SavedMap(state).grid.occupied()["point"] for state in (both, room_map()))
    assert not both.detached
    assert 0.85 * len(whole) < len(points) < 1.25 * len(whole)
    assert both.tracking.trajectory.poses[10:] == pytest.approx(np.array(ROOM.stops[6:]), abs=0.03)
    assert set(names(both)) == {"dock", "Dock 2", "b"}
    assert names(both)["Dock 2"].position == pytest.approx((1.0, -1.0, 0.0), abs=0.03)


@pytest.mark.parametrize("later_first", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_in_a_merge_of_two_days_the_later_one_decides(next_day, later_first):
    both = merged(*[room_map(), next_day][:: -1 if later_first else 1], GEOMETRY)
    points = transform(np.linalg.inv(ELSEWHERE) if later_first else np.eye(4), SavedMap(both).grid.occupied()["point"])
    above = points[points[:, 2] > 0.15]
    assert ROOM.scene.box("bin").contains(above, 0.05).sum() < 5
    assert CHANGED.scene.box("crate").contains(above, 0.05).sum() > 100
    inside = transform(ELSEWHERE if later_first else np.eye(4), CHANGED.scene.box("crate").centre[None])
    assert SavedMap(both).grid.states(inside)[0] != State.FREE


def test_maps_that_do_not_belong_together_are_refused_with_the_cause():
    ours = room_map()
    tagged = [replace(ours, patches=replace(ours.patches, encoder=name)) for name in ("one", "other")]
    for first, second, cause in [
        (ours, room_map(1), "no place in common"),
        (*tagged, "different encoders, one and other"),
        (ours, replace(ours, voxel=0.1), "0.05 and 0.1 m"),
    ]:
        with pytest.raises(UserError, match=cause):
            merged(first, second, GEOMETRY)
    with pytest.raises(UserError, match="different frames"):
        changes_between(ours, replace(ours, frame_id="world"), GEOMETRY)


def test_diff_says_what_appeared_vanished_and_moved(next_day):
    check_changes(changes_between(room_map(), next_day, GEOMETRY))
    assert not changes_between(room_map(), room_map(), GEOMETRY)


def test_changes_are_noted_as_they_are_seen_and_saved(tmp_path):
    pipeline, path = Pipeline(GEOMETRY, room_map()), timed(ROOM.stops * 4, 1.0)
    pipeline.run(replace(frame, stamp=frame.stamp + DAY_S) for frame in first_day(CHANGED.scene, path))
    state = through_a_file(pipeline.finish(), tmp_path)
    check_changes(report([one for one in state.annotations if one.kind in CHANGES and is_large(one, 0.05)], None))


def test_an_erased_box_is_unknown_and_stays_so(tmp_path):
    stage, box = GaussianStage(GEOMETRY, room_map()), ROOM.scene.box("sofa")
    stage.watch_changes()
    before = SavedMap(room_map()).grid
    assert erase_box(stage, box.high + 0.1, box.low - 0.1) > 100
    after = SavedMap(state := through_a_file(stage.state(), tmp_path)).grid
    assert (after.states(np.random.default_rng(0).uniform(box.low, box.high, (2000, 3))) == State.UNKNOWN).all()
    assert before.free().holds(after.free_cells()).all()
    outside = [grid.centres(grid.occupied()["cell"]) for grid in (before, after)]
    assert len({int((~box.contains(points, 0.25)).sum()) for points in outside}) == 1
    assert not state.annotations


@pytest.mark.parametrize(
    ("corners", "complaint"),
    [
        (((0, 0, 0), (1, 1, 0)), "no volume"),
        (((0, 0, math.nan), (1, 1, 1)), "no volume"),
        (((50, 0, 0), (math.inf, 1, 1)), "outside"),
    ],
)
def test_a_box_that_cannot_be_meant_erases_nothing(corners, complaint):
    with pytest.raises(UserError, match=complaint):
        erase_box(GaussianStage(GEOMETRY, room_map()), *corners)


def test_a_dropped_part_leaves_the_autosave_and_the_map_itself_cannot_be_dropped(tmp_path):
    file = Autosave(tmp_path / "a.map", stage := two_parts())
    file.prepare()()
    with pytest.raises(UserError, match=f"parts are {PART}"):
        drop_part(stage, MAIN)
    drop_part(stage, PART)
    file.prepare()()
    assert [len(part.gaussians) for part in load_map(file.path).fragments] == [len(stage)]


def test_a_name_moves_with_a_correction_and_can_be_removed(tmp_path):
    text = 'Bob\'s "dock"; DROP TABLE annotations <b>café</b> $(x)'
    stage = GaussianStage(GEOMETRY, through_a_file(named(room_map(), text, 1.0, 0.0, 0.0), tmp_path))
    anchors = anchors_of(stage.state().fragments)
    stage.correct(PoseCorrection(anchors.submaps, ELSEWHERE @ anchors.poses, anchors.fragments))
    name = names(through_a_file(stage.state(), tmp_path))[text]
    assert name.position == pytest.approx(transform(ELSEWHERE, np.array([1.0, 0.0, 0.0])))
    assert name.yaw == pytest.approx(math.atan2(ELSEWHERE[1, 0], ELSEWHERE[0, 0]))
    assert not without_name(stage.annotations, text.upper())


@pytest.mark.parametrize(
    ("text", "x", "complaint"),
    [
        (" ", 0, "empty"),
        ("?!", 0, "empty"),
        ("x" * 101, 0, "too long"),
        ("a\x1b[2J", 0, "control"),
        ("a", 99, "outside"),
        ("a", math.nan, "finite"),
    ],
)
def test_a_bad_name_changes_nothing(text, x, complaint):
    stage = GaussianStage(GEOMETRY, room_map())
    with pytest.raises(UserError, match=complaint):
        give_name(stage, Annotation(Kind.POSE_NAME, (x, 0, 0), text=text))
    assert not stage.annotations


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text(max_size=20))
def test_any_text_is_a_name_that_can_be_found_again_or_is_refused(text):
    try:
        name = Annotation(Kind.POSE_NAME, (0, 0, 0), text=checked_name(text))
    except UserError:
        return
    assert len(with_name(with_name([], name), name)) == 1
    assert not without_name(with_name([], name), text)


def test_the_stored_surface_is_never_that_of_an_earlier_state(tmp_path):
    save_map(path := tmp_path / "a.map", room_map())
    assert unpacked_surface(load_stored(path, "surface")[1]).surfels == pytest.approx(room_surface().surfels, abs=0.01)
    Autosave(path, GaussianStage(GEOMETRY, room_map(1))).prepare()()
    assert load_stored(path, "surface") is None
