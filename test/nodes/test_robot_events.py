"""What a running robot meets, with poses from TF. The nodes are on simulated time that never runs."""

import re
import shutil
from dataclasses import replace
from itertools import repeat

import numpy as np
import pytest
from freeocc_ros.msg import VoxelBlocks
from nav_msgs.msg import OccupancyGrid, Path
from rcl_interfaces.srv import DescribeParameters, GetParameters
from scipy.spatial import KDTree
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Empty

from benchmarks.live_camera import cells_of, cloud_points
from benchmarks.tiling import tiled
from freeocc_ros.core.config.loading import build_config, fields
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import Trajectory
from freeocc_ros.core.rotations import pose_from
from freeocc_ros.core.updates import SPLAT
from freeocc_ros.nodes.camera_input import SILENT_AFTER_S
from freeocc_ros.nodes.client import Client
from freeocc_ros.nodes.messages import conversions
from freeocc_ros.nodes.tools.watch import Watch
from freeocc_ros.nodes.transport.splitting import PART_BYTES
from freeocc_ros.storage.map_file import load_map, save_map
from freeocc_ros.storage.saved_map import SavedMap
from scenes.interior import Palette, crate
from scenes.layouts import corridor_loop, furnished_room, stair_room
from scenes.messages import BODY_FROM_OPTICAL, COLOUR, DEPTH, TF
from scenes.paths import aimed
from scenes.scene import Box
from scenes.truth import voxel_truth
from test.nodes.harness import SMALL, copy_from, inside

AT_TABLE = aimed((0, 0.3, 1), 0, 0.4)
AT_CABINET = aimed((-1, 0, 1), np.pi / 2, 0.2)


@pytest.fixture(scope="module")
def running(start):
    with start("live.path_topic:=/slam/path", "use_sim_time:=true") as suite:
        suite.until(lambda: "no colour topic /camera/camera/color/image_raw" in suite.complaint("slam"))
        suite.plug_in()
        yield suite


@pytest.fixture
def suite(running):
    assert running.client.reset().success
    running.settle()
    return running


@pytest.fixture
def room():
    return furnished_room().scene


@pytest.mark.slow
def test_a_camera_comes_back_as_best_effort(suite, room):
    suite.show(suite.frames(room, [AT_TABLE] * 4))
    before = suite.cells()
    suite.camera.unplug()
    suite.camera = None
    suite.until(lambda: f"No images are coming on {COLOUR}" in suite.complaint("slam"))
    assert suite.client.save_map("unplugged").success
    suite.plug_in(reliable=False)
    fused, frames = suite.count("gaussian", "fused"), suite.frames(room, [AT_CABINET] * 1000)
    while suite.count("gaussian", "fused") < fused + 3:  # best effort may lose any of them
        suite.camera.show(next(frames))
        suite.client.wait(lambda: False, 0.1)
    suite.settle()
    assert inside(suite.points(), room.box("cabinet"), 0.05) > 100
    assert len(suite.cells() & before) > 0.98 * len(before)
    suite.plug_in()


def test_silent_depth_is_named_with_its_fix(suite, room):
    for frame in suite.frames(room, [AT_TABLE] * 5):
        suite.camera.show(frame, without=[DEPTH])
    suite.until(lambda: "align_depth.enable" in suite.complaint("slam"))
    assert f"0 on {DEPTH}" in suite.complaint("slam")


def test_frames_that_never_pair_are_named_with_their_counts_and_fix(suite, room):
    suite.clock += 1
    for frame in suite.frames(room, [AT_TABLE] * 5):
        suite.camera.show(replace(frame, stamp=frame.stamp + 0.8), without=[DEPTH])
        suite.camera.show(frame, without=[COLOUR])
    suite.clock += 1
    suite.until(lambda: "enable_sync" in suite.complaint("slam"))
    assert re.search(rf"\d+ on {COLOUR} and \d+ on {DEPTH}", suite.complaint("slam"))
    assert not suite.cells()


def test_a_silent_camera_is_reported_within_five_seconds_at_any_report_interval():
    with pytest.raises(UserError, match="report_interval"):
        build_config({"live.report_interval": 5.001 - SILENT_AFTER_S})


def test_services_answer_in_the_middle_of_a_burst_with_the_clock_paused(suite, room):
    assert suite.client.call(GetParameters, "gaussian_node/get_parameters", names=["use_sim_time"]).values[0].bool_value
    assert list(suite.client.points([(1.7, 0.5, 0.7)]).states) == [-1]
    suite.show(suite.frames(room, [AT_TABLE] * 3))
    on_surface = suite.points()[0]
    for frame in list(suite.frames(room, [AT_TABLE, AT_CABINET] * 30)):
        suite.camera.show(frame)
    assert suite.client.save_map("burst").success
    assert list(suite.client.points([on_surface]).states) == [100]
    suite.settle()
    assert list(SavedMap.open(suite.maps / "burst").grid.states([on_surface])) == [100]


def test_nearby_is_the_part_of_the_cloud_around_the_camera(suite, room):
    suite.show(suite.frames(room, [AT_TABLE] * 3))
    first = suite.cells()
    assert cells_of(cloud_points(suite.latest(PointCloud2, "nearby"))) == first
    away = pose_from((30, 0, 0), (0, 0, 0, 1))
    elsewhere = suite.frames(furnished_room(seed=1).scene, [AT_TABLE] * 3)
    suite.show(replace(frame, map_pose=away @ frame.map_pose) for frame in elsewhere)
    assert cells_of(cloud_points(suite.latest(PointCloud2, "nearby"))) == suite.cells() - first != set()


def test_a_listener_to_blocks_keeps_a_true_copy_from_changes_alone(suite, room):
    suite.show(suite.frames(room, [AT_TABLE] * 3))
    with suite.listening(VoxelBlocks, "blocks", qos=16) as heard:
        suite.until(lambda: any(message.snapshot for message in heard))
        suite.settle()
        first = len(heard)
        suite.show(suite.frames(room, [AT_CABINET] * 3))
        suite.until(lambda: len(heard) > first)
        cloud = suite.latest(PointCloud2, "occupancy")
        assert not any(message.snapshot for message in heard[first:])
        assert np.all(np.diff([message.sequence for message in heard]) == 1)
        centres, states, colours = copy_from(heard)
        assert len(heard[-1].states) < len(states)
        assert set(states) == {-1, 0, 100}
        assert list(suite.client.points(centres[::499]).states) == states[::499].tolist()
        cells = map(tuple, np.floor(centres[states == 100] / 0.05).astype(int).tolist())
        shown = map(tuple, np.floor(cloud_points(cloud) / 0.05).astype(int).tolist())
        shown_colours = np.frombuffer(cloud.data, np.uint8).reshape(-1, 16)[:, 14:11:-1]
        assert dict(zip(cells, colours.tolist(), strict=True)) == dict(zip(shown, shown_colours.tolist(), strict=True))

        requests = suite.client.node.create_publisher(Empty, "blocks_request", 1)
        suite.until(requests.get_subscription_count)
        requests.publish(Empty())
        suite.until(lambda: heard[-1].snapshot)
        assert len(heard[-1].states) == len(states)
        assert suite.client.reset().success
        suite.until(lambda: heard[-1].snapshot and not heard[-1].blocks)


@pytest.mark.slow
def test_a_map_that_travels_in_parts_is_shown_only_whole(suite, room):
    suite.show(suite.frames(room, [AT_TABLE] * 3))
    small = len(suite.cells())
    assert suite.client.save_map("small").success
    state = load_map(suite.maps / "small")
    copies = 3 * PART_BYTES // (len(state.main.gaussians) * SPLAT.itemsize)
    save_map(suite.maps / "large", tiled(state, copies))
    with suite.listening(PointCloud2, "occupancy") as heard, suite.listening(VoxelBlocks, "blocks", 16) as blocks:
        assert suite.client.load_map("large").success
        suite.until(lambda: heard and heard[-1].width > small)
        suite.settle()
        suite.until(lambda: any(message.partial for message in blocks) and not blocks[-1].partial)
    blocks = blocks[max(index for index, message in enumerate(blocks) if message.snapshot) :]
    assert sum(len(message.colours) for message in blocks) == 3 * heard[-1].width
    assert all(cloud.width == small or cloud.width > 0.99 * copies * small for cloud in heard)
    with Client() as client:
        assert len(Watch(client).grid.occupied()) == heard[-1].width


def test_late_tf_is_waited_for_and_a_stale_pose_is_never_used(suite, room):
    frames, dropped = list(suite.frames(room, [AT_TABLE] * 3)), suite.count("slam", "dropped")
    for frame in frames:
        suite.camera.show(frame, without=[TF])
    for frame in frames:
        suite.camera.show(frame, without=[COLOUR, DEPTH])
    suite.settle()
    before = suite.cells()
    assert before
    assert suite.count("slam", "dropped") == dropped

    for frame in suite.frames(room, [AT_CABINET] * 3):
        suite.camera.show(frame, without=[TF])
    suite.until(lambda: suite.count("slam", "dropped") == dropped + 3)
    assert suite.cells() == before


def test_mapping_goes_on_when_the_clock_steps_back(suite, room):
    for view in (AT_TABLE, AT_CABINET):
        suite.clock -= 50
        for frame in suite.frames(room, [view] * 12):
            suite.camera.show(frame)
    suite.settle()
    assert min(inside(suite.points(), room.box(name), 0.05) for name in ("table", "cabinet")) > 100
    assert suite.log.count("The clock stepped back") == 1


def test_a_removed_box_and_a_passer_by_leave_nothing_but_glass_clears_nothing(suite, room):
    room.add("box", crate(1.0, 0.3, (0.3, 0.3, 0.9), Palette(1).paint()))
    above_floor = Box(np.array([0.7, -0.7, 0.1]), np.array([1.2, 0.6, 1.2]))
    suite.show(suite.frames(room, [AT_TABLE] * 5))
    seen = inside(suite.points(), above_floor)
    assert seen > 30

    suite.show(replace(frame, depth=frame.depth * (frame.depth > 1.3)) for frame in suite.frames(room, [AT_TABLE] * 10))
    assert inside(suite.points(), above_floor) >= seen

    def walking_away():
        for frame in suite.frames(room, [AT_TABLE] * 8):
            yield frame
            room.move("box", (0, -0.06, 0))
        room.remove("box")
        yield from suite.frames(room, [AT_TABLE] * 10)

    suite.show(walking_away())
    assert inside(suite.points(), above_floor) == 0


def test_nav2_gets_free_floor_and_a_blocked_stair_that_stay_put_as_the_map_grows(suite):
    stairs = stair_room()
    poses = stairs.path(rate=3).poses
    suite.show(suite.frames(stairs.scene, poses[: len(poses) // 3]))
    along_wall = np.arange(-0.5, 1.9, 0.05) + 0.025
    wall = [
        x for x, state in zip(along_wall, map(suite.ground(), along_wall, repeat(-1.43)), strict=True) if state == 100
    ]
    assert len(wall) > 10
    suite.show(suite.frames(stairs.scene, poses[len(poses) // 3 :]))
    ground = suite.ground()
    assert {ground(x, -1.43) for x in wall} == {100}
    assert ground(1.5, 0.0) == 0
    assert 100 in {ground(x, 0.0) for x in np.arange(2.0, 2.6, 0.05)}
    assert 0 not in {ground(x, 0.0) for x in np.arange(2.1, 3.4, 0.05)}
    with suite.listening(OccupancyGrid, "map", qos=1) as heard:  # RViz subscribes as volatile
        suite.until(lambda: heard)
    assert len(heard[0].data) == heard[0].info.width * heard[0].info.height
    assert (heard[0].header.frame_id, heard[0].info.origin.orientation.w) == ("map", 1.0)


@pytest.mark.parametrize("with_path", [False, True])
def test_an_outside_loop_closure_leaves_one_wall(suite, with_path):
    """Odometry drifts round a corridor, and then `map` to `odom` jumps to undo that."""
    corridor = corridor_loop(20)
    poses = corridor.path(rate=1.5).poses
    frames = list(suite.frames(corridor.scene, [*poses, *[poses[-1]] * 4], odometry_drift=0.03))
    truth = KDTree((voxel_truth(corridor.scene, poses, SMALL, 0.05).occupied + 0.5) * 0.05)

    def stray_shares():
        """Of all voxels, and of those in the stretch that was walked twice."""
        points = suite.points()
        stray = truth.query(points)[0] > 0.11
        return np.mean(stray), np.mean(stray[(points[:, 0] > 1) & (points[:, 0] < 4) & (points[:, 1] < 1.3)])

    suite.show(replace(frame, map_pose=frame.odometry_pose) for frame in frames[:-4])
    before, doubled = stray_shares()
    assert min(before, doubled) > 0.2
    if with_path:
        stamps = np.array([frame.stamp for frame in frames[:-4]])
        publisher = suite.client.node.create_publisher(Path, "/slam/path", 1)
        suite.until(publisher.get_subscription_count)
        publisher.publish(conversions.path("map", Trajectory(stamps, poses @ np.linalg.inv(BODY_FROM_OPTICAL))))
        suite.until(lambda: suite.count("slam", "outside paths"))
    suite.show(frames[-4:])
    after, doubled = stray_shares()
    assert doubled < 0.03
    # A jump alone does not say where along the way the drift arose.
    assert after < (0.03 if with_path else before / 2)


def test_a_backlog_is_shed_and_counted(suite, room):
    frames = list(suite.frames(room, [AT_TABLE] * 8))
    done, shed = suite.count("slam", "frames"), suite.count("slam", "shed")
    assert suite.set("slam", "live.backlog", 2).successful
    # The frames wait for their poses, and the last one's pose lets them all go at once.
    suite.camera.show(frames[0])
    for frame in frames[1:]:
        suite.camera.show(frame, without=[TF])
    suite.client.wait(lambda: False, 0.2)
    suite.camera.show(frames[-1], without=[COLOUR, DEPTH])
    suite.settle()
    assert suite.set("slam", "live.backlog", 200).successful
    assert suite.count("slam", "shed") > shed
    assert suite.count("slam", "frames") - done + suite.count("slam", "shed") - shed == len(frames)


def test_outputs_are_built_only_for_listeners(suite, room):
    built = suite.count("occupancy", "published occupancy")
    suite.show(suite.frames(room, [AT_TABLE] * 4))
    assert suite.count("occupancy", "published occupancy") == built
    assert suite.latest(PointCloud2, "occupancy").width > 1000


def test_parameters_are_described_and_some_change_at_run_time(suite, room):
    names = [name for name, _ in fields()]
    described = suite.client.call(DescribeParameters, "occupancy_node/describe_parameters", names=names).descriptors
    assert all(descriptor.description for descriptor in described)
    voxel = described[names.index("map.voxel")]
    assert (voxel.read_only, voxel.floating_point_range[0].from_value) == (True, 0.005)
    assert not suite.set("occupancy", "map.voxel", 0.1).successful
    assert not suite.set("occupancy", "robot.height", 0.0).successful

    suite.show(suite.frames(room, [AT_TABLE] * 4))
    assert suite.ground()(1.8, 0.5) == 100
    assert suite.set("occupancy", "robot.height", 0.4).successful  # it now fits under the table
    suite.settle()
    assert suite.ground()(1.8, 0.5) != 100
    assert suite.set("occupancy", "robot.height", 1.2).successful


def test_services_stay_inside_the_map_folder_and_bad_files_leave_the_map_alone(suite, room):
    suite.show(suite.frames(room, [AT_TABLE] * 4))
    cells, maps, outside = suite.cells(), suite.maps, suite.folder / "outside"
    assert suite.client.save_map("floor 1/é.freeocc").success
    good = (maps / "floor 1/é.freeocc").read_bytes()
    shutil.copy(maps / "floor 1/é.freeocc", outside)
    (maps / "link").symlink_to(outside)
    (maps / "up").symlink_to(suite.folder)
    for path in ["../outside", str(outside), "link", "up/outside", "up/new", "", ".", "floor 1", "x" * 5000]:
        assert not suite.client.save_map(path).success, path
        assert not suite.client.load_map(path).success, path
    assert not (suite.folder / "new").exists()

    (maps / "notes").write_text("mine")
    assert "not a map file" in suite.client.save_map("notes").message
    assert (maps / "notes").read_text() == "mine"
    (maps / "cut").write_bytes(good[:100])
    (maps / "newer").write_bytes(good[:63] + b"\x7f" + good[64:])
    save_map(maps / "elsewhere", replace(load_map(outside), frame_id="world"))
    for path, cause in [("cut", "damaged"), ("newer", "Upgrade"), ("elsewhere", "input.map_frame"), ("none", "none")]:
        reply = suite.client.load_map(path)
        assert not reply.success
        assert cause in reply.message
    assert suite.cells() == cells
