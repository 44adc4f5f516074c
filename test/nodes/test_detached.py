"""A detached part through the real nodes. The test stands in for the slam and semantic nodes."""

from freeocc_ros.core.config import Config
from freeocc_ros.nodes import links
from freeocc_ros.nodes.links import Receiver, Sender, Step
from freeocc_ros.nodes.onlooker import onlooker
from freeocc_ros.nodes.vectors import xyz_of
from freeocc_ros.nodes.watch import Watch
from freeocc_ros.storage.saved_map import SavedMap
from test.detached_tools import JOIN, PART, ROOM, two_parts, views
from test.mapping_tools import contents


def test_a_part_is_told_of_and_shown_until_it_joins(start):
    with start("semantics.enabled:=true", nodes="gaussian,occupancy,query") as suite:
        client, node = suite.client, onlooker(suite.client, Config())
        node.on_tick = lambda _: None
        origin = Receiver(node, links.ORIGIN, lambda _: None)
        steps, features = (Sender(node, link, lambda: None) for link in (links.keyframes(Config()), links.FEATURES))
        suite.until(lambda: origin.in_step and steps.heard and features.heard)
        for sender in (steps, features):
            sender.restart(origin.epoch)
        suite.until(
            lambda: "waiting" not in [suite.value("gaussian", f"received {n}") for n in ("keyframes", "features")]
        )

        def show(views):
            for keyframe, view in views:
                steps.send(Step(keyframe=keyframe))
                suite.until(lambda done=keyframe.id: suite.count("gaussian", "fused") > done)
                features.send(view)
            suite.until(lambda: suite.count("gaussian", "tagged") > keyframe.id)
            suite.settle()

        sent = suite.value("gaussian", "sent detached")
        show(views()[:2])
        assert suite.value("gaussian", "sent detached") == sent
        show(views()[2:])
        sofa, cabinet = client.ask("sofa"), client.ask("cabinet")
        assert (sofa.found, sofa.matches, cabinet.found, len(cabinet.matches)) == (False, [], True, 1)
        assert all(f"detached part {PART}" in reply.message for reply in (sofa, cabinet))
        watch = Watch(client)
        assert contents(watch.detached.grids[PART]) == contents(SavedMap(two_parts().state()).detached[PART])

        steps.send(Step(correction=JOIN))
        suite.until(lambda: not watch.detached.grids)
        suite.settle()
        sofa = client.ask("sofa")
        assert sofa.message == "Found 1."
        assert ROOM.box("sofa").contains(xyz_of(sofa.matches[0].position))
