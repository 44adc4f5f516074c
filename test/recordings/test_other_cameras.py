import functools

import numpy as np
import pytest
from scipy.spatial import KDTree

from freeocc_ros.core.config.input import InputConfig
from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.poses import transform
from freeocc_ros.gaussians.moments import UNSEEN_GREY
from freeocc_ros.pipeline import Pipeline
from freeocc_ros.recordings.opening import open_recording
from freeocc_ros.recordings.sync.topics import select_other_cameras, select_topics

from .builders import pose, read, write_bag
from .test_topics import DRIVERS, REALSENSE, typed
from .two_cameras import COLOUR_CAMERA, DEPTH_CAMERA, FRONT, REAR, ROOM, base_at, base_poses, driver

TIMES = np.arange(12) / 10
ALIGNED = ("color", "aligned_depth_to_color")


@functools.cache
def front(streams=ALIGNED):
    return driver("camera", FRONT, TIMES, streams)


def mapped(tmp_path, events, **settings):
    config = build_config({"semantics.enabled": False} | settings)
    pipeline = Pipeline(config)
    pipeline.run(open_recording(write_bag(tmp_path / "bag", events), config.input, config.slam.poses).frames())
    pipeline.finish()
    return pipeline


def seen_by(camera, mount, times=TIMES):
    poses = [base_at(seconds) @ mount for seconds in times]
    return np.concatenate([transform(at, camera.unproject(ROOM.depth(camera, at))).reshape(-1, 3) for at in poses])[::3]


def share_near(points, others, metres=0.06):
    return np.mean(KDTree(others).query(points, distance_upper_bound=metres)[0] < metres)


@pytest.mark.parametrize("streams", [("color", "depth"), (*ALIGNED, "depth")])
def test_the_whole_depth_view_is_mapped_and_keeps_the_colours(tmp_path, streams):
    grid = mapped(tmp_path, front(streams) + base_poses(1.2)).grid
    (tmp_path / "narrow").mkdir()
    narrow = mapped(tmp_path / "narrow", front() + base_poses(1.2)).grid
    whole, voxels, coloured = seen_by(DEPTH_CAMERA, FRONT), grid.occupied(), narrow.occupied()
    assert share_near(whole, coloured["point"]) < 0.8
    assert share_near(whole, voxels["point"]) > 0.99
    assert share_near(voxels["point"], whole) > 0.99
    assert np.mean(grid.states(grid.centres(narrow.free_cells())) == 0) > 0.99  # no seam
    twins = voxels[KDTree(voxels["point"]).query(coloured["point"])[1]]
    assert np.median(np.abs(twins["colour"].astype(int) - coloured["colour"]).max(axis=1)) <= 2
    assert np.mean((twins["colour"] == UNSEEN_GREY).all(axis=1)) < 0.03  # slivers at the edge of the colour view


@pytest.mark.parametrize("streams", [ALIGNED, ("color", "depth"), ("depth",)])
def test_a_rear_camera_with_a_shutter_of_its_own_is_placed_by_tf(tmp_path, streams):
    times = TIMES[:-1] + 0.05
    grid = mapped(tmp_path, front() + driver("rear", REAR, times, streams) + base_poses(1.2)).grid
    rear = seen_by(DEPTH_CAMERA if "depth" in streams else COLOUR_CAMERA, REAR, times)
    assert share_near(rear, grid.occupied()["point"]) > 0.99
    assert share_near(grid.occupied()["point"], np.vstack([rear, seen_by(COLOUR_CAMERA, FRONT)]), 0.04) > 0.98
    assert np.linalg.norm(grid.position - transform(base_at(TIMES[-1]), np.array([0, 0, 1]))) < 0.1


def test_the_tracker_places_the_other_camera_where_there_are_no_poses(tmp_path):
    pipeline = mapped(tmp_path, front() + driver("rear", REAR, TIMES[:-1] + 0.05))
    true_from_map = base_at(0) @ FRONT @ np.linalg.inv(pipeline.slam.trajectory().poses[0])
    points = transform(true_from_map, pipeline.grid.occupied()["point"])
    assert share_near(seen_by(COLOUR_CAMERA, REAR, TIMES[:-1] + 0.05), points) > 0.97


def sensors(tmp_path, events, **settings):
    frames = read(write_bag(tmp_path / "bag", front() + base_poses(1.2) + events), **settings).frames
    assert len(frames) == len(TIMES)
    return [view.sensor for frame in frames for view in frame.others]


def test_a_camera_that_tf_does_not_place_is_reported_or_if_named_refused(tmp_path, caplog):
    assert not sensors(tmp_path, driver("rear", REAR, TIMES[:2], parent=None))
    assert "/rear/camera/depth/image_rect_raw is not in the map. TF does not join" in caplog.text
    with pytest.raises(UserError, match="TF does not join 'rear_depth_optical_frame'"):
        read(tmp_path / "bag", other_cameras="/rear")
    with pytest.raises(UserError, match="names /side, which has no depth"):
        read(tmp_path / "bag", other_cameras=["/rear", "/side"])


@pytest.mark.parametrize(
    ("setting", "parent", "count"), [("auto", "map", 0), ("/rear", "map", 2), ("none", "base_link", 0)]
)
def test_a_camera_off_the_robot_is_used_only_if_it_is_named(tmp_path, caplog, setting, parent, count):
    assert len(sensors(tmp_path, driver("rear", REAR, TIMES[:2], ("depth",), parent), other_cameras=setting)) == count
    assert not caplog.text


def test_a_damaged_image_of_another_camera_costs_only_itself(tmp_path):
    rear = driver("rear", REAR, TIMES[:3], ("depth",))
    rear[-1][2].step = 1
    assert len(sensors(tmp_path, rear)) == 2


def test_a_wrong_mount_is_refused_by_the_cameras_name(tmp_path):
    times = np.arange(30) / 10
    rear = driver("rear", REAR, times, ALIGNED, told=REAR @ pose(turn=(0, 0, np.pi)))
    with pytest.raises(UserError, match=r"In /rear/camera/.*disagree.*input\.other_cameras"):
        mapped(tmp_path, driver("camera", FRONT, times, ALIGNED) + rear + base_poses(3.0))


@pytest.mark.parametrize(("prefix", "right", "others"), DRIVERS)
def test_one_driver_is_not_taken_for_two_cameras(prefix, right, others):
    available, config = typed(prefix, f"{others} {right}".split()), InputConfig()
    found = select_other_cameras(available, config, select_topics(available, config))
    whole = {
        prefix + name for name in ("depth/image_rect_raw", "depth/image_raw", "hd/image_depth_rect", "sd/image_depth")
    }
    assert {camera.depth for camera in found} <= whole


def test_other_cameras_are_found_in_any_layout():
    names = ["side/depth/image_rect_raw", "side/depth/camera_info", "left_depth/image", "right_depth/image"]
    available = typed("/front/", REALSENSE.split()) | typed("/rear/", REALSENSE.split()) | typed("/", names)
    config = InputConfig(colour_topic="/front")
    found = select_other_cameras(available, config, select_topics(available, config))
    assert {camera.depth: camera.colour for camera in found} == {
        "/rear/aligned_depth_to_color/image_raw": "/rear/color/image_raw",
        "/side/depth/image_rect_raw": "",
        "/left_depth/image": "",
        "/right_depth/image": "",
    }
