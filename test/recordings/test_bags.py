import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from freeocc_ros.core.errors import UserError

from .builders import (
    COLOUR,
    COLOUR_INFO,
    DEPTH,
    DEPTH_INFO,
    MOUNT,
    START,
    assert_shows_wall,
    drive,
    encode,
    pose,
    read,
    ros1,
    ros2,
    view,
    write_bag,
)


def assert_intact(frames, count):
    assert len(frames) == count
    for frame in frames:
        assert_shows_wall(frame)
        np.testing.assert_allclose(frame.map_pose, drive(frame.stamp - START) @ MOUNT, atol=1e-5)


def bag_file(tmp_path, storage, compression=None, count=6):
    """An infrared stream of noise keeps the file from compressing to almost nothing."""
    messages, noise = (
        ros1 if storage == "ros1" else ros2,
        np.random.default_rng(0).integers(0, 256, (count, 64, 64), "u1"),
    )
    events = messages.posed_events(count)
    events += [(n / 30, "/camera/camera/infra1/image", messages.image(n / 30, noise[n], "mono8")) for n in range(count)]
    if storage == "ros1":
        return write_bag(tmp_path / "run.bag", events, storage, compression)
    return next(write_bag(tmp_path / "run", events, storage, compression).glob("run*"))


CONTAINERS = [
    *[("mcap", mode) for mode in (None, "FILE", "MESSAGE", "STORAGE")],
    *[("sqlite3", mode) for mode in (None, "FILE", "MESSAGE")],
    *[("ros1", mode) for mode in (None, "BZ2", "LZ4")],
]


@pytest.mark.parametrize(("storage", "compression"), CONTAINERS)
def test_every_container_by_folder_or_file_with_or_without_metadata(tmp_path, storage, compression):
    (tmp_path / "made").mkdir()
    made = bag_file(tmp_path / "made", storage, compression)
    folder = made.parent.rename(tmp_path / "Küche 100% #2?")
    for _ in range(2):
        for path in (folder, folder / made.name):
            result = read(path)
            assert_intact(result.frames, 6)
            assert (result.length, result.dropped) == (6, 0)
        (folder / "metadata.yaml").unlink(missing_ok=True)


def test_a_humble_bag_has_no_type_definitions(tmp_path):
    file = bag_file(tmp_path, "sqlite3")
    with closing(sqlite3.connect(file)) as database:
        database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3;")
    assert_intact(read(file.parent).frames, 6)


@pytest.mark.parametrize(("storage", "suffix"), [("mcap", ".mcap"), ("sqlite3", ".db3")])
@pytest.mark.parametrize("name", ["walk_{}", "{0}_walk_2026_01_05-10_20_{0:02}"])
def test_a_split_bag_is_one_recording(tmp_path, storage, suffix, name):
    (folder := tmp_path / "walk").mkdir()
    events = ros2.posed_events(12)
    for part in range(11):
        share = [event for event in events if np.clip(event[0] // 0.035, 0, 10) == part]
        written = write_bag(tmp_path / f"part{part}", share, storage)
        shutil.move(next(written.glob(f"*{suffix}")), folder / (name.format(part) + suffix))
    assert_intact(read(folder).frames, 12)
    assert_intact(read(folder / (name.format(3) + suffix)).frames, 12)


def test_unrelated_bags_in_one_folder_are_not_joined(tmp_path):
    for name in ("a.bag", "b.bag"):
        write_bag(tmp_path / name, ros1.posed_events(), "ros1")
    with pytest.raises(UserError, match=r"several bags: a.bag, b.bag"):
        read(tmp_path)


def test_compressed_transports(tmp_path):
    colour, depth = view()
    events = [event for event in ros2.posed_events(1) if event[1] not in (COLOUR, DEPTH)] + [
        (0, f"{COLOUR}/compressed", ros2.compressed(0, encode(colour[..., ::-1]), "rgb8; png compressed bgr8")),
        (0, f"{DEPTH}/compressedDepth", ros2.compressed(0, bytes(12) + encode(depth), "16UC1; compressedDepth")),
    ]
    assert_intact(read(write_bag(tmp_path / "bag", events)).frames, 1)


@pytest.mark.parametrize(("storage", "compression"), CONTAINERS)
def test_a_bag_that_was_cut_off_gives_what_is_left(tmp_path, storage, compression, caplog):
    file = bag_file(tmp_path, storage, compression, count=90)
    data = file.read_bytes()
    file.write_bytes(data[: len(data) // 2])
    result = read(file)
    assert 5 <= len(result.frames) < 90
    assert_intact(result.frames, len(result.frames))
    assert result.dropped >= (1 if storage == "ros1" else max(1, 90 - len(result.frames)))
    assert "cut off or damaged" in caplog.text


def test_messages_still_in_the_write_ahead_log_are_read(tmp_path):
    file = bag_file(tmp_path, "sqlite3")
    with closing(sqlite3.connect(file)) as database:
        rows = database.execute("SELECT * FROM messages").fetchall()
        database.executescript("DELETE FROM messages; PRAGMA journal_mode = WAL;")
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows)
        database.commit()
        shutil.copytree(file.parent, tmp_path / "crashed")
    assert_intact(read(tmp_path / "crashed").frames, 6)


def test_a_damaged_chunk_costs_only_its_own_frames(tmp_path):
    file = bag_file(tmp_path, "ros1", "BZ2", count=30)
    data = bytearray(file.read_bytes())
    start = data.index(b"BZh", len(data) // 2)
    data[start + 20 : start + 60] = bytes(40)
    file.write_bytes(data)
    result = read(file)
    assert 26 <= len(result.frames) < 30
    assert_intact(result.frames, 30 - result.dropped)


@pytest.mark.parametrize("fault", ["message", "image"])
def test_one_corrupt_image_is_counted_and_skipped(tmp_path, fault, caplog):
    events = ros2.posed_events()
    image = [message for _, topic, message in events if topic == DEPTH][2]
    if fault == "message":
        image.spoil = lambda data: data[:100]
    else:
        image.data = image.data[:100]
    result = read(write_bag(tmp_path / "bag", events))
    assert_intact(result.frames, 5)
    assert result.dropped == 1
    assert "Skipped 1 of 6 frames" in caplog.text


def test_without_tf_frames_have_no_pose(tmp_path):
    bag = write_bag(tmp_path / "bag", ros2.camera_events())
    assert [frame.map_pose for frame in read(bag).frames] == [None] * 6
    with pytest.raises(UserError, match="no path from optical to map"):
        read(bag, poses="external")


def test_a_lone_transform_from_map_to_camera_is_enough(tmp_path):
    events = ros2.camera_events()
    events += [(t, "/tf", ros2.tf(t, "/map", "optical", drive(t) @ MOUNT)) for t, topic, _ in events if topic == DEPTH]
    assert_intact(read(write_bag(tmp_path / "bag", events)).frames, 6)


def test_what_is_sent_once_may_be_recorded_last(tmp_path):
    once = (COLOUR_INFO, DEPTH_INFO, "/tf_static")
    events = [(99 if topic in once else t, topic, message) for t, topic, message in ros2.posed_events(120)]
    assert_intact(read(write_bag(tmp_path / "bag", events)).frames, 120)


@pytest.mark.parametrize("late", [COLOUR, DEPTH, "/tf"])
def test_a_topic_may_be_recorded_long_after_the_others(tmp_path, late):
    events = [(t + 60 * (topic == late), topic, message) for t, topic, message in ros2.posed_events(120)]
    assert_intact(read(write_bag(tmp_path / "bag", events)).frames, 120)


def test_a_lost_file_of_a_split_bag_is_counted(tmp_path):
    metadata = bag_file(tmp_path, "mcap").parent / "metadata.yaml"
    metadata.write_text(metadata.read_text().replace("message_count: 6\n", "message_count: 10\n"))
    assert read(metadata.parent).dropped == 4


def test_colour_alone_must_be_asked_for(tmp_path):
    bag = write_bag(tmp_path / "bag", [event for event in ros2.posed_events() if event[1] not in (DEPTH, DEPTH_INFO)])
    with pytest.raises(UserError, match=f"no depth topic {DEPTH}"):
        read(bag)
    frames = read(bag, use_depth=False).frames
    assert [(frame.depth, frame.map_pose.shape) for frame in frames] == [(None, (4, 4))] * 6


def test_missing_camera_info_can_be_given_as_a_file(tmp_path):
    bag = write_bag(tmp_path / "bag", ros2.posed_events()[2:])
    with pytest.raises(UserError, match=r"input\.camera_info"):
        read(bag)
    file = tmp_path / "camera.yaml"
    file.write_text("{image_width: 96, image_height: 72, camera_matrix: {data: [80, 0, 47, 0, 82, 36.5, 0, 0, 1]}}")
    assert_intact(read(bag, camera_info=str(file)).frames, 6)


@pytest.mark.parametrize(("x", "limit"), [(1e9, "limit is 10000 m"), (np.nan, "NaN")])
def test_impossible_poses_are_refused(tmp_path, x, limit):
    events = [*ros2.camera_events(), (0, "/tf_static", ros2.tf(0, "map", "optical", pose((x, 0, 0))))]
    with pytest.raises(UserError, match=limit):
        read(write_bag(tmp_path / "bag", events))


def test_far_or_broken_frames_off_the_cameras_path_do_no_harm(tmp_path):
    others = [("utm", "map", 5e6), ("base_link", "marker", np.nan)]
    events = ros2.posed_events() + [(0, "/tf", ros2.tf(0, a, b, pose((x, 0, 0)))) for a, b, x in others]
    assert_intact(read(write_bag(tmp_path / "bag", events)).frames, 6)


@pytest.mark.parametrize(("wrong", "refused"), [(1, False), (4, True), (6, True)])
def test_depth_is_refused_when_most_of_it_is_implausible(tmp_path, wrong, refused):
    events = ros2.posed_events()
    for image in [message for _, topic, message in events if topic == DEPTH][:wrong]:
        image.data = (view()[1] * 10).view(np.uint8).ravel()
    bag = write_bag(tmp_path / "bag", events)
    if refused:
        with pytest.raises(UserError, match=r"input\.depth_unit"):
            read(bag)
    else:
        assert_intact(read(bag).frames, 6 - wrong)


@pytest.mark.parametrize("name", ["x.mcap", "x.db3", "x.bag", "x.mcap.zstd"])
@pytest.mark.parametrize("content", [b"", b"not a bag" * 200])
def test_a_file_that_is_no_bag(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match="is unreadable"):
        read(tmp_path / name)


def test_nothing_to_read(tmp_path):
    (tmp_path / "notes.txt").touch()
    cases = {
        "does not exist": tmp_path / "absent",
        "holds no bag": tmp_path,
        "is not a bag": tmp_path / "notes.txt",
        "is empty": write_bag(tmp_path / "empty", []),
        "no colour topic": write_bag(tmp_path / "tf", ros2.drive_events(1)),
    }
    for cause, path in cases.items():
        with pytest.raises(UserError, match=cause):
            read(path)
