"""Names, lasting ids and things that have gone. Views are tagged with the vocabulary's embeddings, so no model runs."""

import copy
import itertools
from dataclasses import replace

import pytest

from freeocc_ros.core.annotations import Annotation, Kind
from freeocc_ros.core.config import Config
from freeocc_ros.gaussians.repair import give_name
from freeocc_ros.gaussians.stage import GaussianStage
from freeocc_ros.query.answers import Status
from freeocc_ros.storage.comparing import changes_between
from freeocc_ros.storage.indexing import save_indexed
from freeocc_ros.storage.map_file import load_map
from freeocc_ros.storage.saved_map import SavedMap
from freeocc_ros.storage.stored_summary import stored_summary
from freeocc_ros.storage.summary import describe, summarise

from ..detached_tools import ROOM, tagged_view

SPOTS = [ROOM.box(name).centre for name in ("table", "sofa", "chair")] + [(-1.7, 0.3, 0.4)]


def visit(stage, scene, stamp):
    stage.watch_changes()
    for spot, x in itertools.product(SPOTS, (0.0, 0.0, 0.0, 0.5, 0.5, 0.5)):
        keyframe, features = tagged_view(scene, spot, 0, stage.next_keyframe_id, (x, 0.3, 1.2))
        stage.fuse(replace(keyframe, stamp=stamp + keyframe.id))
        stage.tag(features)
    return stage


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    """On the second, the sofa has gone and the chair has moved."""
    first, second = (tmp_path_factory.mktemp("days") / name for name in ("first.map", "second.map"))
    stage, later = visit(GaussianStage(Config()), ROOM, 100.0), copy.deepcopy(ROOM)
    found = SavedMap(stage.state()).query.ask
    give_name(stage, Annotation(Kind.POSE_NAME, (0.5, 0.0, 0.0), text="table", yaw=2.0))
    give_name(stage, Annotation(Kind.POSE_NAME, (-1.0, -1.0, 0.0), text="Ada's corner"))
    for name, noun in (("throne", "chair"), ("the old one", "sofa")):
        match = found(noun).matches[0]
        give_name(stage, Annotation(Kind.OBJECT_NAME, match.position, match.size, name))
    save_indexed(first, stage.state(), Config())
    later.remove("sofa")
    later.move("chair", (0.2, 1.5, 0.0))
    save_indexed(second, visit(GaussianStage(Config(), load_map(first)), later, 5000.0).state(), Config())
    return SavedMap.open(first), SavedMap.open(second), later, second


def test_a_name_wins_alone_and_as_a_landmark(days):
    ask = days[0].query.ask
    assert [match.goal for match in ask("Where is the TABLE?").matches] == [(0.5, 0.0, 2.0)]
    assert ask("take me to ada's corner").matches[0].goal[:2] == (-1.0, -1.0)
    assert ask("the chair nearest to Ada's corner").matches[0].id == ask("chair").matches[0].id


def test_a_thing_that_was_taken_away_is_gone_with_its_last_place_and_time(days):
    ask = days[1].query.ask
    for answer in map(ask, ("sofa", "the old one")):
        assert (answer.status, answer.found, answer.matches[0].goal) == (Status.GONE, False, None)
        assert ROOM.box("sofa").contains(answer.matches[0].position)
        assert 100.0 <= answer.matches[0].last_seen < 200.0
    assert ask("bed").status == ask("how many sofas are there").status == Status.NOT_SEEN


def test_a_thing_that_moved_keeps_its_id_and_its_name(days):
    before, now = (day.query.ask("chair").matches[0] for day in days[:2])
    assert now.id == before.id
    assert days[2].box("chair").contains(now.position)
    assert days[2].box("chair").contains(days[1].query.ask("throne").matches[0].position)


def test_what_changed(days):
    assert days[0].query.ask("what changed?").status == Status.NOT_SEEN
    assert days[1].query.ask("What's changed?").found
    assert {(one.name, one.change) for one in days[1].query.changes()} == {("sofa", "vanished"), ("chair", "moved")}


def test_diff_names_what_changed(days):
    changes = changes_between(days[0].state, days[1].state, Config())
    assert {(one.name, one.change) for one in changes} == {("sofa", "vanished"), ("chair", "moved")}


def test_the_stored_summary_is_the_true_one_and_only_for_its_settings(days, tmp_path):
    path = days[3]
    assert stored_summary(path, Config(), as_json=False) == describe(summarise(SavedMap.open(path)))
    other = Config(robot={"radius": 0.4})
    (cut := tmp_path / "cut.map").write_bytes(path.read_bytes()[:-1])
    assert stored_summary(path, other, False) is stored_summary(cut, Config(), False) is None
