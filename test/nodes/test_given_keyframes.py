"""Detached parts and moving things through real nodes. The tests stand in for the slam and semantic nodes, in order."""

from dataclasses import replace

import numpy as np
import pytest

from freeocc_ros.core.config import Config
from freeocc_ros.core.poses import transform
from freeocc_ros.nodes.messages.keyframes import SlamUpdate
from freeocc_ros.nodes.messages.vectors import xyz_of
from freeocc_ros.nodes.tools.client_node import client_node
from freeocc_ros.nodes.tools.watch import Watch
from freeocc_ros.nodes.transport import links
from freeocc_ros.nodes.transport.links import Receiver, Sender
from freeocc_ros.occupancy.grid import State
from freeocc_ros.storage.saved_map import SavedMap
from test.detached_tools import CAMERA, JOIN, PART, ROOM, two_parts, views
from test.mapping_tools import contents


@pytest.fixture(scope="module")
def suite(start):
    with start("semantics.enabled:=true", "live.report_interval:=0.1", nodes="gaussian,occupancy,query") as suite:
        node = client_node(suite.client, Config())
        node.on_tick = lambda _: None
        run_start = Receiver(node, links.RUN_START, lambda _: None)
        senders = [Sender(node, link, lambda: None) for link in (links.keyframes(Config()), links.FEATURES)]
        suite.until(lambda: run_start.in_step and all(sender.heard for sender in senders))
        for sender in senders:
            sender.restart(run_start.epoch)
        suite.until(
            lambda: "waiting" not in [suite.value("gaussian", f"received {n}") for n in ("keyframes", "features")]
        )
        suite.steps, suite.features = senders
        yield suite


def show(suite, views):
    for keyframe, features in views:
        for sender, value, tally in (
            (suite.steps, SlamUpdate(keyframe=keyframe), "fused"),
            (suite.features, features, "tagged"),
        ):
            if value:
                before = suite.count("gaussian", tally)
                sender.send(value)
                suite.until(lambda tally=tally, before=before: suite.count("gaussian", tally) > before)
    suite.settle()


def test_nothing_is_sent_while_no_part_is_detached(suite):
    sent = suite.value("gaussian", "sent detached")
    show(suite, views()[:2])
    assert suite.value("gaussian", "sent detached") == sent


def test_a_part_is_told_of_and_shown_until_it_joins(suite):
    show(suite, views()[2:])
    sofa, cabinet = suite.client.ask("sofa"), suite.client.ask("cabinet")
    assert (sofa.found, sofa.matches, cabinet.found, len(cabinet.matches)) == (False, [], True, 1)
    assert all(f"detached part {PART}" in reply.message for reply in (sofa, cabinet))
    watch = Watch(suite.client)
    assert contents(watch.detached.grids[PART]) == contents(SavedMap(two_parts().state()).detached[PART])
    suite.steps.send(SlamUpdate(correction=JOIN))
    suite.until(lambda: not watch.detached.grids)
    suite.settle()
    sofa = suite.client.ask("sofa")
    assert sofa.message == "Found 1."
    assert ROOM.box("sofa").contains(xyz_of(sofa.matches[0].position))


def test_a_moving_thing_is_an_obstacle_until_the_next_keyframe_and_is_not_saved(suite):
    keyframe, mask = views()[0][0], np.zeros((CAMERA.height, CAMERA.width), bool)
    mask[40:80, 60:100] = True
    depth = np.where(mask, np.float32(0.7), keyframe.depth)
    point = transform(keyframe.viewpoint.pose, CAMERA.unproject(depth)[60, 80])
    show(suite, [(replace(keyframe, id=10, depth=depth, moving=mask), None)])
    assert (suite.client.points([point]).states[0], suite.ground()(*point[:2])) == (State.OCCUPIED, State.OCCUPIED)
    assert suite.client.save_map("a.map").success
    assert SavedMap.open(suite.maps / "a.map").grid.states([point]) == State.FREE
    show(suite, [(replace(keyframe, id=11), None)])
    assert suite.client.points([point]).states[0] == State.FREE
    assert suite.ground()(*point[:2]) != State.OCCUPIED
