"""The bundled bag through all five nodes over DDS, with the real model, against the room's truth."""

import json
import os
import signal
import subprocess
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from freeocc_ros.srv import QuerySpace
from nav_msgs.msg import Path as PathMessage
from sensor_msgs.msg import PointCloud2
from visualization_msgs.msg import Marker, MarkerArray

from benchmarks.live_camera import cells_of, cloud_points
from freeocc_ros.core.config import Config
from freeocc_ros.nodes.launching.background import FREEOCC
from freeocc_ros.nodes.messages.vectors import xyz_of
from freeocc_ros.recordings.opening import open_recording

DEMO = Path(__file__).parents[2] / "demo"
TRUTH = json.loads((DEMO / "room.json").read_text())
THINGS = {thing["name"]: thing for thing in TRUTH["objects"]}


def freeocc(*arguments):
    return subprocess.run([*FREEOCC, *arguments], check=True, capture_output=True, text=True).stdout


def within(points, thing, margin):
    return (np.abs(np.subtract(points, thing["centre"])) <= np.divide(thing["size"], 2) + margin).all(axis=-1)


def is_found_in_place(suite, name):
    reply = suite.client.ask(name)
    return reply.found and within(xyz_of(reply.matches[0].position), THINGS[name], 0.05)


@pytest.fixture(scope="module")
def suite(start):
    with start(nodes="slam,gaussian,semantic,occupancy,query") as suite:
        suite.first_reply = suite.client.ask("red cup")
        freeocc("play", DEMO / "room", "--rate", "2")
        suite.settle()
        yield suite


def test_before_the_first_frame_nothing_is_found(suite):
    assert not suite.first_reply.found
    assert suite.first_reply.message


def test_the_map_is_that_of_the_offline_command(suite, tmp_path):
    tally = json.loads(freeocc("map", DEMO / "room", "-o", tmp_path / "map", "--no-semantics", "--json"))
    freeocc("export", tmp_path / "map", "--format", "npz", "-o", tmp_path / "map.npz")
    assert (suite.count("slam", "frames"), suite.count("gaussian", "fused")) == (tally["frames"], tally["fused"])
    assert suite.cells() == cells_of(np.load(tmp_path / "map.npz")["occupied"])


def test_the_voxels_lie_on_the_room_and_its_furniture(suite):
    points = suite.points()
    # Depth at 5 m has a σ of 9.5 cm, and no ray clears what that puts behind a wall.
    on_shell = within(points, TRUTH["room"], 0.19) & ~within(points, TRUTH["room"], -0.15)
    on_things = [within(points, thing, 0.08) for thing in TRUTH["objects"]]
    assert np.mean(on_shell | np.any(on_things, axis=0)) > 0.99
    assert all(mask.any() for mask in on_things)


def test_the_red_cup_is_red_in_the_cloud(suite):
    cloud = suite.latest(PointCloud2, "occupancy")
    assert (cloud.header.frame_id, [field.name for field in cloud.fields]) == ("map", ["x", "y", "z", "rgb"])
    bits = np.frombuffer(cloud.data, "<u4")[3::4][within(cloud_points(cloud), THINGS["red cup"], 0.02)].astype(int)
    assert ((bits >> 16 > 2 * (bits >> 8 & 255)) & (bits >> 16 > 2 * (bits & 255))).any()


def test_the_2d_map_has_the_furniture_and_the_path_is_free(suite):
    ground, path = suite.ground(), suite.latest(PathMessage, "path")
    assert ground(*THINGS["table"]["centre"][:2]) == 100
    assert len(path.poses) == suite.count("slam", "frames")
    assert {ground(pose.pose.position.x, pose.pose.position.y) for pose in path.poses} == {0}


@pytest.mark.parametrize("name", ["red cup", "yellow cup", "sofa", "guitar", "teddy bear"])
def test_things_are_found_where_they_are(suite, name):
    assert is_found_in_place(suite, name), suite.client.ask(name)


@pytest.mark.parametrize("text", ["bicycle", "", "x" * 100_000], ids=["absent", "empty", "endless"])
def test_what_is_not_there_gets_a_message(suite, text):
    reply = suite.client.ask(text)
    assert (reply.found, reply.matches) == (False, [])
    assert 0 < len(reply.message) < 500


def test_ask_prints_the_services_answer_and_rviz_gets_it(suite):
    answer, match = json.loads(freeocc("ask", "sofa", "--json")), suite.client.ask("sofa").matches[0]
    assert (answer["text"], answer["found"], answer["frame_id"]) == ("sofa", True, "map")
    assert answer["matches"][0]["position"] == pytest.approx(xyz_of(match.position), abs=1e-3)
    x, y, yaw = answer["matches"][0]["goal"]
    assert suite.ground()(x, y) == 0
    assert np.cos(yaw - np.arctan2(match.position.y - y, match.position.x - x)) > 0.99

    highlighted = cloud_points(suite.latest(PointCloud2, "highlight"))[: match.voxels]
    assert np.mean(within(highlighted, THINGS["sofa"], 0.1)) > 0.8
    wipe, box, label, *_ = suite.latest(MarkerArray, "matches").markers
    assert (wipe.action, box.pose.position, len(box.points)) == (Marker.DELETEALL, match.position, 24)
    assert label.text.startswith("sofa")


def test_what_is_here_matches_the_colouring_and_its_legend(suite):
    things = suite.client.things()
    assert {"sofa", "guitar"} <= {thing.name for thing in things}
    legend = {marker.text: marker.color for marker in suite.latest(MarkerArray, "legend").markers[1:]}
    cloud = suite.latest(PointCloud2, "semantic")
    bits = np.frombuffer(cloud.data, "<u4")[3::4][within(cloud_points(cloud), THINGS["sofa"], 0.0)]
    red, green, blue = (round(255 * getattr(legend["sofa"], channel)) for channel in "rgb")
    assert np.mean(bits == (red << 16 | green << 8 | blue)) > 0.5


def test_planners_get_the_state_of_points_and_boxes(suite):
    table = np.array(THINGS["table"]["centre"])
    top, air = suite.points()[within(suite.points(), THINGS["table"], 0.0)][0], table + np.array([0, 0, 0.7])
    reply = suite.client.points([top, air, (50, 0, 0), (np.nan, 0, 0)])
    kinds = QuerySpace.Response
    assert list(reply.states) == [kinds.OCCUPIED, kinds.FREE, kinds.UNKNOWN, kinds.UNKNOWN]
    assert reply.probabilities[0] > 0.5 > reply.probabilities[1]
    assert np.isnan(reply.probabilities[2])
    boxes = [(table - 0.5, table + 0.5), (air - 0.05, air + 0.05), ((9, 9, 0), (10, 10, 1))]
    assert [suite.client.box(*box).states[0] for box in boxes] == [kinds.OCCUPIED, kinds.FREE, kinds.UNKNOWN]
    for low, high in [((1, 1, 1), (0, 0, 0)), ((-900,) * 3, (900,) * 3), ((np.nan,) * 3, (1, 1, 1))]:
        assert not suite.client.box(low, high).success


def test_every_node_reports_its_health(suite):
    assert all(suite.count(node.removesuffix("_node"), "memory MB") > 0 for node in suite.nodes)
    assert (suite.value("slam", "state"), suite.value("slam", "poses")) == ("tracking", "external")
    assert suite.count("gaussian", "tagged") > 0
    assert float(suite.value("query", "tagged share")) > 0.8


def test_a_reset_empties_every_output_and_a_load_brings_all_back(suite):
    cells = suite.cells()
    assert suite.client.save_map("room").success
    assert suite.client.reset().success
    suite.settle()
    assert not suite.cells()
    assert not suite.client.ask("sofa").found
    assert suite.client.load_map("room").success
    suite.settle()
    assert suite.cells() == cells
    assert is_found_in_place(suite, "red cup")


@pytest.mark.parametrize("node", ["query", "occupancy", "gaussian"])
@pytest.mark.slow
def test_the_suite_outlives_a_killed_node(suite, node):
    cells = suite.cells()
    suite.until(lambda: suite.value("gaussian", "unsaved") == "False")
    suite.kill(node)
    suite.settle()
    assert suite.cells() == cells
    assert is_found_in_place(suite, "red cup")


@pytest.mark.slow
def test_a_restarted_semantic_node_catches_up_on_what_it_missed(suite):
    assert suite.client.reset().success
    suite.plug_in()
    suite.settle()
    os.kill(suite.count("semantic", "pid"), signal.SIGSTOP)
    fused = suite.count("gaussian", "fused")
    for frame in islice(open_recording(DEMO / "room", Config().input).frames(), 6):
        suite.camera.show(frame)
    suite.until(lambda: suite.count("gaussian", "fused") > fused and suite.value("slam", "pending") == "0")
    suite.kill("semantic")
    suite.settle()
    assert is_found_in_place(suite, "red cup")
