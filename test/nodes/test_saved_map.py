"""The running suite in a saved map."""

import math
import subprocess

import pytest
from freeocc_ros.msg import Changes
from geometry_msgs.msg import PoseWithCovarianceStamped
from tf2_msgs.msg import TFMessage

from freeocc_ros.core.annotations import NAMES
from freeocc_ros.nodes.launching.background import FREEOCC
from freeocc_ros.storage.map_file import load_map, save_map
from scenes.second_day import later_day

from ..second_day_tools import changed_room, room_map, turning

pytestmark = [pytest.mark.usefixtures("ros"), pytest.mark.slow]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    save_map(path := tmp_path_factory.mktemp("saved") / "room.map", room_map())
    return path


def initial_pose(frame, x, y, yaw):
    message = PoseWithCovarianceStamped()
    message.header.frame_id, pose = frame, message.pose.pose
    pose.position.x, pose.position.y = x, y
    pose.orientation.z, pose.orientation.w = math.sin(yaw / 2), math.cos(yaw / 2)
    return message


def test_it_localises_follows_the_present_and_leaves_the_file_alone(start, path):
    content, room, drive = path.read_bytes(), changed_room(), turning(0.2, 0.1, 0.6, -1.2)
    frames = list(later_day(room.scene, drive))
    with start(f"live.map:={path}", nodes="slam,gaussian,occupancy,query") as suite:
        suite.plug_in()
        rviz = suite.client.node.create_publisher(PoseWithCovarianceStamped, "/initialpose", 10)
        suite.until(rviz.get_subscription_count)
        for pose in (("odom", 0.0, 0.0, 0.0), ("map", 40.0, 0.0, 0.0), ("map", 0.5, 0.3, 0.9)):
            rviz.publish(initial_pose(*pose))
        suite.until(
            lambda: (suite.count("slam", "initial poses"), suite.count("slam", "initial poses refused")) == (1, 2)
        )
        assert "is in the frame 'odom'" in suite.log
        assert "outside the map" in suite.log

        with suite.listening(TFMessage, "/tf", 100) as heard:
            suite.show(frames[:1])
            assert suite.value("slam", "state") == "unlocalised"
            assert not [one for message in heard for one in message.transforms if one.header.frame_id == "map"]
            suite.show(frames[1:4])
            suite.show(frames[4:])
            suite.until(lambda: any(one.header.frame_id == "map" for message in heard for one in message.transforms))
        base = suite.latest(PoseWithCovarianceStamped, "amcl_pose").pose
        assert (base.pose.position.x, base.pose.position.y) == pytest.approx((0.2, 0.1), abs=0.05)
        assert 0.0 < base.covariance[0] < 0.1**2

        crate = room.scene.box("crate")
        assert crate.contains(suite.points(), 0.05).sum() > 50
        with suite.listening(Changes, "changes") as changes:
            suite.until(lambda: changes and changes[-1].changes)
        new = changes[-1].changes[0]
        assert new.change == "appeared"
        assert crate.contains((new.position.x, new.position.y, new.position.z), 0.05)

        client = suite.client
        assert "save_map" in client.name("dock", 0.5, 0.0, 1.0).message
        suite.until(lambda: client.ask("go to the dock").found)
        assert not any(
            reply.success for reply in (client.name("", 0, 0), client.name("far", 50, 0), client.drop_part(3))
        )
        assert client.erase_box(crate.low - 0.1, crate.high + 0.1).success
        assert client.save_map("today").success
        assert client.remove_name("Dock").success
    assert path.read_bytes() == content
    assert not list(suite.maps.glob("autosave/*.freeocc"))
    assert len(list(suite.maps.glob(".last-pose-*"))) == 1
    assert [one.text for one in load_map(suite.maps / "today").annotations if one.kind in NAMES] == ["dock"]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--initial-pose", "-40", "0", "0"], "outside the map"),
        (["-p", "input.map_frame:=world"], "in the frame 'map'"),
    ],
)
def test_a_start_that_cannot_be_right_is_refused(path, tmp_path, options, complaint):
    command = [*FREEOCC, "up", "--nodes=gaussian", "-p", f"live.map_dir:={tmp_path}", "--map", path, *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert (done.returncode, complaint in done.stderr) == (2, True), done.stderr
