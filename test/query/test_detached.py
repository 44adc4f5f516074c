"""Things in a part that no loop has joined to the map."""

import numpy as np
import pytest

from freeocc_ros.core.config import Config
from freeocc_ros.core.packing import pack, unpack
from freeocc_ros.core.updates import DetachedUpdate
from freeocc_ros.gaussians.stage import GaussianStage
from freeocc_ros.nodes.transport import splitting
from freeocc_ros.occupancy.detached import DetachedParts
from freeocc_ros.query.stage import QueryStage
from freeocc_ros.storage.saved_map import SavedMap
from test.detached_tools import JOIN, PART, ROOM, show, two_parts, view_of, views
from test.mapping_tools import contents


@pytest.fixture(scope="module")
def saved():
    return SavedMap(two_parts().state())


def test_a_thing_only_in_a_part_is_told_of_but_not_found(saved):
    answer = saved.query.ask("sofa")
    assert (answer.found, answer.matches) == (False, [])
    assert f"Seen only in detached part {PART}." in answer.message
    (sighting,) = answer.detached
    assert (sighting.part, sighting.last_seen) == (PART, 103.0)
    np.testing.assert_allclose(sighting.size, ROOM.box("sofa").size, atol=0.15)


def test_the_matches_are_the_maps_alone(saved):
    both, table, absent = map(saved.query.ask, ("cabinet", "table", "bicycle"))
    (match,) = both.matches
    assert ROOM.box("cabinet").contains(match.position)
    assert f"Also seen in detached part {PART}," in both.message
    assert [sighting.part for sighting in both.detached] == [PART]
    assert (table.found, table.detached, absent.found, absent.detached) == (True, [], False, [])
    assert "detached" not in table.message + absent.message


def test_a_relation_holds_only_within_one_frame(saved):
    assert saved.query.ask("sofa on the floor").detached
    assert not saved.query.ask("sofa near the table").detached


def test_changes_add_up_to_the_part_and_end_when_it_joins(saved):
    gaussians, query = GaussianStage(Config()), QueryStage(Config())
    parts = DetachedParts()

    def hand_on():
        update = unpack(DetachedUpdate, pack(gaussians.detached_changes()))
        parts.apply(update)
        query.apply_detached(update)
        query.apply_voxels(gaussians.changes())
        query.apply_patches(gaussians.patch_changes())
        while query.refresh():
            pass
        return update

    for view in views():
        assert not query.ask("sofa").detached
        show(gaussians, [view])
        update = hand_on()
    assert not update.changes[0].gaussians.complete
    assert contents(parts.grids[PART]) == contents(saved.detached[PART])
    assert query.ask("sofa").detached == saved.query.ask("sofa").detached
    assert hand_on() == DetachedUpdate([PART], [])
    gaussians.correct(JOIN)
    assert hand_on() == DetachedUpdate([], [])
    answer = query.ask("sofa")
    assert (answer.message, answer.detached, parts.grids) == ("Found 1.", [], {})
    assert ROOM.box("sofa").contains(answer.matches[0].position)


def test_many_parts_arrive_in_pieces_and_the_message_stays_short(monkeypatch):
    gaussians = show(GaussianStage(Config()), [view_of("sofa", part, part) for part in range(1, 8)])
    monkeypatch.setattr(splitting, "PART_BYTES", 50_000)
    query, pieces = QueryStage(Config()), splitting.split_detached(gaussians.detached_snapshot())
    assert len(pieces) > 7
    query.apply_patches(gaussians.patch_snapshot())
    for piece in pieces:
        query.apply_detached(piece)
    answer = query.ask("sofa")
    assert answer.detached == SavedMap(gaussians.state()).query.ask("sofa").detached
    assert sorted(sighting.part for sighting in answer.detached) == list(range(1, 8))
    assert "and 2 more." in answer.message
