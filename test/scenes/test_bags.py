import json
from collections import defaultdict
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from scipy.spatial.transform import Rotation

from freeocc_ros.core.poses import transform
from scenes.bag import write_bag
from scenes.film import VGA, film
from scenes.layouts import furnished_room
from scenes.messages import COLOUR, COLOUR_INFO, DEPTH, IMU, OPTICAL_FRAME, TF, TF_STATIC
from scenes.paths import aimed
from scenes.sensor import d435i

DEMO = Path(__file__).parents[2] / "demo" / "room"


def read(folder):
    messages = defaultdict(list)
    with AnyReader([folder]) as reader:
        for connection, _, raw in reader.messages():
            messages[connection.topic].append(reader.deserialize(raw, connection.msgtype))
    return messages


def camera_pose(messages, index, root):
    links = {link.child_frame_id: link for link in messages[TF_STATIC][0].transforms + messages[TF][index].transforms}
    pose, frame = np.eye(4), OPTICAL_FRAME
    while frame != root:
        q, t = links[frame].transform.rotation, links[frame].transform.translation
        step = np.eye(4)
        step[:3] = np.column_stack([Rotation.from_quat([q.x, q.y, q.z, q.w]).as_matrix(), (t.x, t.y, t.z)])
        pose, frame = step @ pose, links[frame].header.frame_id
    return pose


def decoded(messages, index):
    colour = cv2.imdecode(messages[f"{COLOUR}/compressed"][index].data, cv2.IMREAD_COLOR)[..., ::-1]
    return colour, cv2.imdecode(messages[f"{DEPTH}/compressedDepth"][index].data[12:], cv2.IMREAD_UNCHANGED) / 1000


def filmed(**options):
    room = furnished_room()
    return list(islice(film(room.scene, room.path(rate=2), d435i(64, 48), noise=True, **options), 4))


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_bag_holds_all_that_the_frames_carry(tmp_path, storage):
    frames = filmed(odometry_drift=0.1, imu=True)
    messages = read(write_bag(tmp_path / "bag", frames, storage=storage, mount=aimed((0.1, 0, 1), 0, 0.3)))
    last = frames[-1]
    np.testing.assert_array_equal(messages[COLOUR][-1].data, last.colour.ravel())
    np.testing.assert_allclose(messages[DEPTH][-1].data.view("<u2") / 1000, last.depth.ravel(), atol=1e-6)
    np.testing.assert_array_equal(messages[COLOUR_INFO][-1].k, last.camera.matrix.ravel())
    np.testing.assert_allclose(camera_pose(messages, -1, "map"), last.map_pose, atol=1e-9)
    np.testing.assert_allclose(camera_pose(messages, -1, "odom"), last.odometry_pose, atol=1e-9)
    forces = [message.linear_acceleration.y for message in messages[IMU]]
    assert forces == [reading[5] for frame in frames for reading in frame.imu]


def test_topics_can_be_compressed_or_left_out(tmp_path):
    frames = filmed(map_pose=False)
    messages = read(write_bag(tmp_path / "bag", frames, compressed=True, without=[TF_STATIC]))
    assert not {TF, TF_STATIC, IMU, COLOUR, DEPTH} & set(messages)
    colour, depth = decoded(messages, 0)
    np.testing.assert_allclose(depth, frames[0].depth, atol=1e-6)
    np.testing.assert_allclose(colour.mean(axis=(0, 1)), frames[0].colour.mean(axis=(0, 1)), atol=1)


@pytest.mark.parametrize(("name", "hue"), [("red cup", 0), ("yellow cup", 25)])
def test_the_demo_bag_shows_each_cup_where_its_truth_says(name, hue):
    assert sum(file.stat().st_size for file in DEMO.iterdir()) <= 15_000_000
    (cup,) = (thing for thing in json.loads(DEMO.with_suffix(".json").read_text())["objects"] if thing["name"] == name)
    messages = read(DEMO)
    colour, depth = decoded(messages, 0)
    points = transform(camera_pose(messages, 0, "map"), VGA.unproject(depth))
    painted = cv2.inRange(cv2.cvtColor(colour, cv2.COLOR_RGB2HSV), (hue - 5, 190, 120), (hue + 5, 255, 255)) > 0
    inside = (np.abs(points[painted] - cup["centre"]) < np.divide(cup["size"], 2) + 0.01).all(axis=1)
    assert inside.sum() > 2000
    assert inside.mean() > 0.9
