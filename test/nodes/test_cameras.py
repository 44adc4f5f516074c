"""Two cameras and a namespaced TF, as a robot's drivers publish them."""

import numpy as np
import pytest
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Imu
from tf2_msgs.msg import TFMessage

from freeocc_ros.core.poses import transform
from freeocc_ros.nodes.camera_topics import KINDS
from freeocc_ros.recordings.sync.messages import sample_of
from freeocc_ros.recordings.sync.pose_buffer import pose_of
from test.recordings.builders import ROS2, in_order, ros2
from test.recordings.test_other_cameras import ALIGNED, seen_by, share_near
from test.recordings.two_cameras import DEPTH_CAMERA, FRONT, REAR, base_poses, driver

pytestmark = pytest.mark.slow

TIMES = np.arange(45) / 10


class Robot:
    def __init__(self, node, events):
        static = [link for _, topic, message in events if topic == "/tf_static" for link in message.transforms]
        self.events = [event for event in in_order(events) if event[1] != "/tf_static"]
        self.events.insert(0, (-1.0, "/robot1/tf_static", ros2.new("tf2_msgs/TFMessage", static)))
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        kinds = {topic: KINDS[message.__msgtype__] for _, topic, message in self.events}
        self.publishers = {
            topic: node.create_publisher(kind, topic, latched if "static" in topic else 100)
            for topic, kind in kinds.items()
        }

    def heard(self, word):
        return all(one.get_subscription_count() for topic, one in self.publishers.items() if word in topic)

    def play_until(self, seconds):
        while self.events and self.events[0][0] < seconds:
            _, topic, message = self.events.pop(0)
            self.publishers[topic].publish(bytes(ROS2.serialize_cdr(message, message.__msgtype__)))


@pytest.fixture(scope="module")
def driven(start):
    events = driver("camera", FRONT, TIMES, (*ALIGNED, "depth")) + driver("rear", REAR, TIMES + 0.05)
    events += driver("loose", REAR, TIMES[:1], ("depth",), parent=None) + base_poses(4.6, "odom", "/robot1/tf")
    with start() as suite:
        node = suite.client.node
        robot, imu = Robot(node, events), node.create_publisher(Imu, "/camera/camera/imu", 1)
        suite.until(lambda: all(map(robot.heard, ("/camera/camera/color", "camera/depth/camera_info", "/robot1"))))
        suite.until(imu.get_subscription_count)
        with suite.listening(TFMessage, "/robot1/tf", 1000) as tf:
            robot.play_until(0.25)
            suite.until(lambda: robot.heard("/rear") and robot.heard("/camera/camera"))
            complaints = set()
            for seconds in TIMES[3:]:
                robot.play_until(seconds + 0.08)
                suite.client.wait(lambda: False, 0.1)
                complaints.add(suite.complaint("slam"))
            suite.settle()
        yield suite, robot, tf, " ".join(complaints)


def test_both_cameras_map_with_their_whole_depth_view(driven):
    suite, _, tf, _ = driven
    sent = [link for message in tf for link in message.transforms if link.header.frame_id == "map"]
    assert sent[-1].child_frame_id == "odom"  # in the robot's namespace, where its tree is
    points = transform(odom_from_map(sent[-1].transform), suite.points())
    for mount in (FRONT, REAR):
        assert share_near(seen_by(DEPTH_CAMERA, mount, TIMES[25:-2:4]), points, 0.08) > 0.97


def test_a_camera_that_tf_does_not_place_is_named_and_its_images_are_left_alone(driven):
    _, robot, _, complaints = driven
    assert "/loose/camera/depth/image_rect_raw is not in the map. TF does not join" in complaints
    assert not robot.heard("/loose/camera/depth/image")


def test_a_silent_imu_is_named(driven):
    assert "/camera/camera/imu is advertised but silent" in driven[3]


def odom_from_map(link):
    return np.linalg.inv(pose_of(sample_of(link.translation, link.rotation)))
