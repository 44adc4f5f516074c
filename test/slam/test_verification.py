"""Outside poses that are wrong, late or right against appearances."""

from dataclasses import replace

import numpy as np
import pytest

from freeocc_ros.core.config.loading import build_config
from freeocc_ros.slam.rigid import from_twist
from freeocc_ros.slam.stage import SlamStage
from scenes.film import film
from scenes.interior import FLOOR, Palette, crate
from scenes.layouts import corridor_loop, furnished_room
from scenes.paths import aimed, glide, timed
from scenes.sensor import d435i
from scenes.shapes import box
from test.mapping_tools import as_set

from .filming import covered, fused_poses, mapped, restamped, run, shoot

ROOM = furnished_room()
PATH = ROOM.path()


@pytest.fixture(scope="module")
def frames():
    return shoot(ROOM.scene, PATH, map_pose=True, odometry_drift=0.0)


@pytest.fixture(scope="module")
def saved(frames):
    return mapped(frames).finish()


def shifted(frames, x=0.0, y=0.0, yaw=0.0):
    error = from_twist(np.array([0, 0, yaw, x, y, 0.0]))
    return [replace(frame, map_pose=error @ frame.map_pose) for frame in frames]


def harm(pipeline, saved):
    """Voxels of the saved map that are now free, and new ones that touch none of them."""
    pipeline.finish()
    before, now = mapped([], saved).grid.occupied()["cell"], pipeline.grid.occupied()["cell"]
    near = as_set((before[:, None] + np.indices((3, 3, 3)).reshape(3, -1).T - 1).reshape(-1, 3))
    return len(as_set(before) & as_set(pipeline.grid.free_cells())), len(as_set(now) - near)


@pytest.mark.parametrize("odometry", [True, False])
@pytest.mark.parametrize(
    ("start", "error"), [(0, {"x": 3.0}), (0, {"x": -3.0}), (20, {"y": 3.0}), (20, {"x": -2.1, "y": 2.1, "yaw": 1.0})]
)
def test_a_localiser_that_is_three_metres_wrong_harms_no_saved_map(frames, saved, start, error, odometry):
    given = frames[:start] + shifted(frames[start : start + 30], **error) + frames[start + 30 : start + 45]
    given = given if odometry else [replace(frame, odometry_pose=None) for frame in given]
    pipeline = mapped(given, saved)
    erased, stray = harm(pipeline, saved)
    assert erased < 30
    assert stray < 30
    kept = pipeline.slam.trajectory()
    assert len(kept.stamps) >= start + 13
    assert np.allclose(kept.poses, PATH.poses[np.searchsorted(PATH.stamps, kept.stamps)], atol=0.01)


@pytest.mark.parametrize("turn_rate", [0.3, 30.0])
def test_a_robot_that_is_turned_by_hand_leaves_the_map_where_it_is(frames, turn_rate):
    start = PATH.poses[30]
    yaw = np.arctan2(start[1, 2], start[0, 2])
    turn = [aimed(start[:3, 3], yaw + angle, 0.3) for angle in np.arange(0, np.pi / 2, turn_rate / 10)]
    turn += [aimed(start[:3, 3], yaw + np.pi / 2, 0.3)] * 20
    carried = [replace(frame, odometry_pose=start) for frame in shoot(ROOM.scene, timed(turn), map_pose=True)]
    given = restamped(frames[:31] + carried)
    stage, results = run(given)
    assert not any(result.correction for result in results)
    assert np.allclose(stage.trajectory().poses, [frame.map_pose for frame in given], atol=0.04)


def test_a_robot_that_is_carried_off_unknown_to_its_localiser_fuses_nothing(frames):
    stuck = {"map_pose": PATH.poses[-1], "odometry_pose": PATH.poses[-1]}
    elsewhere = [replace(frame, **stuck) for frame in [covered(frames[0])] * 3 + [frames[45]] * 15]
    _, results = run(restamped(frames + elsewhere))
    assert {result.state for result in results[-16:]} == {"mislocalised"}
    assert not any(result.keyframes or result.pose is not None for result in results[-16:])


@pytest.mark.parametrize("late", [0, 10])
def test_the_map_stays_when_a_robot_is_carried_off_blind_and_its_localiser_catches_up(frames, late):
    wheels = PATH.poses[20] @ np.linalg.inv(PATH.poses[65])
    there = [replace(frame, odometry_pose=wheels @ frame.odometry_pose) for frame in frames[65:95]]
    blind = [covered(frames[20])] * 5 + [covered(there[0])] * 20
    unaware = [replace(frame, map_pose=frame.odometry_pose) for frame in (blind + there)[: 25 + late] if late]
    stage, results = run(restamped(frames[:21] + unaware + (blind + there)[len(unaware) :]))
    assert not any(result.correction for result in results)
    assert not any(result.keyframes for result in results[46 : 46 + late])
    assert np.allclose(stage.trajectory().poses[-15:], PATH.poses[80:95])


def test_the_tracker_does_not_go_by_the_wheels_of_a_robot_that_was_carried(frames):
    wheels = PATH.poses[20] @ np.linalg.inv(PATH.poses[65])
    there = [replace(frame, odometry_pose=wheels @ frame.odometry_pose) for frame in frames[65:]]
    given = restamped(frames[:21] + [covered(frames[20])] * 20 + there)
    stage, results = run([replace(frame, map_pose=None) for frame in given])
    assert results[-1].state == "tracking"
    kept = stage.trajectory()
    assert np.allclose(kept.poses, [given[round(10 * stamp)].map_pose for stamp in kept.stamps], atol=0.03)


@pytest.mark.parametrize(("start", "end"), [(55, 78), (59, 33)])
def test_furniture_before_another_wall_is_not_taken_for_a_new_thing_before_the_old_one(frames, start, end):
    wheels = PATH.poses[start] @ np.linalg.inv(PATH.poses[end])
    there = [replace(frame, odometry_pose=wheels @ frame.odometry_pose) for frame in frames[end : end + 10]]
    given = restamped(frames[start - 8 : start + 1] + there)
    _, results = run([replace(frame, map_pose=None) for frame in given])
    posed = [(result.pose, frame.map_pose) for result, frame in zip(results, given, strict=False) if result.frame]
    assert len(posed) >= 9
    assert np.allclose(*zip(*posed, strict=True), atol=0.03)


@pytest.mark.slow
def test_a_drifted_revisit_is_not_fused_over_the_first_visit():
    layout = corridor_loop(24)
    path = layout.path(rate=4, speed=0.8, turn_rate=1.0)
    given = shoot(layout.scene, path, odometry_drift=0.06)
    _, results = run(given, SlamStage(build_config({"slam.poses": "external"})))
    assert {result.state for result in results[:100]} == {"tracking"}
    assert sum(result.state == "mislocalised" for result in results[-12:]) > 9


@pytest.mark.parametrize("error", [{}, {"x": 0.05, "yaw": 0.015}])
def test_a_room_that_was_rearranged_is_updated(saved, error):
    scene = furnished_room().scene
    table = scene.box("table")
    for name in ("table", "red cup", "yellow cup", "cabinet"):
        scene.remove(name)
    scene.add("wardrobe", crate(1.4, -0.75, (0.6, 1.0, 1.8), Palette(9).paint()))
    pipeline = mapped(shifted(shoot(scene, PATH, map_pose=True), **error), saved)
    assert pipeline.slam.unposed == 0
    points = pipeline.grid.occupied()["point"]
    assert np.count_nonzero(table.contains(points) & (points[:, 2] > FLOOR + 0.2)) < 30
    assert scene.box("wardrobe").contains(points, 0.08).sum() > 300


@pytest.mark.slow
def test_things_that_came_and_went_on_earlier_laps_cast_no_doubt_on_the_pose():
    scene, path = furnished_room().scene, ROOM.path(rate=15)
    lap, shots = [], film(scene, path, d435i(320, 180), noise=True, map_pose=False)
    for index in range(len(path.stamps)):
        if index in (45, 75, 105):
            scene.add("box", box(path.poses[index + 4, :3] @ (0, 0, 1, 1), (0.25,) * 3, Palette(index).paint()))
        elif index in (54, 84, 114):
            scene.remove("box")
        lap.append(next(shots))
    assert run(lap * 3)[0].unposed == 0


def test_a_door_that_shuts_before_a_still_camera_is_an_obstacle():
    scene, still = furnished_room().scene, timed([PATH.poses[0]] * 10)
    given = shoot(scene, still, map_pose=True)
    scene.add("door", crate(0.1, 0, (0.05, 3.0, 2.0), Palette(9).paint()))
    pipeline = mapped(restamped(given + shoot(scene, still, map_pose=True)))
    pipeline.finish()
    assert pipeline.slam.unposed == 0
    assert scene.box("door").contains(pipeline.grid.occupied()["point"], 0.03).sum() > 100


@pytest.mark.parametrize(("poses", "odometry"), [("auto", True), ("auto", False), ("external", True)])
def test_the_map_moves_into_the_frame_of_a_slam_that_starts_late(frames, poses, odometry):
    truth = shifted(frames[:70], x=2.0, y=-0.6, yaw=0.8)
    given = [replace(frame, map_pose=None) for frame in truth[:50]] + truth[50:]
    given = given if odometry else [replace(frame, odometry_pose=None) for frame in given]
    stage, results = run(given, SlamStage(build_config({"slam.poses": poses})))
    assert stage.source == "external"
    assert np.allclose(stage.trajectory().poses, [frame.map_pose for frame in truth], atol=0.02)
    held = fused_poses(results)
    assert all(np.allclose(held[frame.stamp][0], frame.map_pose, atol=0.02) for frame in truth if frame.stamp in held)


def test_a_late_slam_never_places_what_a_lost_tracker_had_mapped(frames):
    unposed = [replace(frame, map_pose=None, odometry_pose=None) for frame in frames]
    given = restamped(unposed[:20] + unposed[50:65] + [replace(frame, odometry_pose=None) for frame in frames[65:70]])
    stage, results = run(given)
    assert fused_poses(results)[0.0][1] != 0
    assert np.allclose(stage.trajectory().poses[-10:], PATH.poses[60:70], atol=0.02)


@pytest.mark.parametrize("odometry", [True, False])
def test_the_graph_stops_growing_in_one_room(odometry):
    lap = shoot(ROOM.scene, glide(ROOM.stops, rate=4), map_pose=True, odometry_drift=0.0 if odometry else None)
    stage, sizes = SlamStage(build_config({})), []
    for number in range(5):
        run(restamped(lap, rate=4, start=number * len(lap) / 4), stage)
        sizes.append(stage.nodes)
    assert stage.unposed == 0
    assert sizes[-1] == sizes[-3] < 1.5 * sizes[0]
