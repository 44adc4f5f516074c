"""Finding the camera in a saved map. A wrong pose that is called good is the worst result."""

import math
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.localisation import GEOMETRY, localiser, mapped, out_of_the_twins, starts, the_other_way
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import Trajectory
from freeocc_ros.pipeline import Pipeline
from freeocc_ros.slam.localisation.initial_pose import UNMOVED, InitialPose
from freeocc_ros.storage.surface import surface_of
from scenes.layouts import corridor_loop, furnished_room, twin_rooms
from scenes.paths import aimed, route, timed
from scenes.second_day import drive, first_day, later_day

from ..second_day_tools import changed_room, room_map, room_surface, sparse_map, turning
from .filming import covered, restamped


def errors(stage, frames, poses):
    """NaN where a frame has no pose."""
    found = [stage.process(frame).pose for frame in frames]
    return np.array(
        [
            math.nan if one is None else math.dist(one[:3, 3], true[:3, 3])
            for one, true in zip(found, poses, strict=False)
        ]
    )


@pytest.fixture(scope="module")
def turn():
    path = turning(0.2, 0.1, 1.5, -1.0)
    return list(later_day(changed_room().scene, path)), path.poses


@pytest.mark.parametrize("odometry", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_it_finds_itself_from_another_height_in_other_light_among_moved_furniture(turn, odometry):
    frames, poses = turn
    stage = localiser(room_map(), room_surface())
    nodes = stage.nodes
    found = errors(stage, [one if odometry else replace(one, odometry_pose=None) for one in frames], poses)
    assert (found[-5:] < 0.05).all()
    assert np.nanmax(found) < 0.1
    assert len(stage.trajectory().stamps) == len(frames)  # the first ones in hindsight
    assert (stage.nodes, len(stage.memory().stamps)) == (nodes, len(room_map().tracking.stamps))


def test_a_room_of_the_same_shape_is_not_taken_for_the_map_even_on_the_users_word(turn):
    frames = turn[0]
    stage = localiser(room_map(1), room_surface(1))
    stage.start_from(InitialPose(0.2, 0.1, 1.5))
    results = [stage.process(frame) for frame in frames[:14]]
    assert {(result.state, result.pose, len(result.keyframes)) for result in results} == {("unlocalised", None, 0)}


def test_a_wrong_initial_pose_gives_way_to_the_right_one(turn):
    stage = localiser(room_map(), room_surface())
    stage.start_from(InitialPose(-1.0, 0.5, -2.0))
    assert np.nanmax(errors(stage, turn[0][:14], turn[1])) < 0.1


@pytest.mark.parametrize("blindfold", [0, pytest.param(3, marks=pytest.mark.slow)])
def test_being_carried_is_noticed_at_once_and_the_camera_is_found_again(turn, blindfold):
    frames, poses = turn[0][:12], turn[1][:12]
    path = turning(-0.8, -0.3, 3.0, 4.5)
    after = list(later_day(furnished_room().scene, path))
    unaware = frames[-1].odometry_pose @ np.linalg.inv(after[0].odometry_pose)
    after = [replace(frame, odometry_pose=unaware @ frame.odometry_pose) for frame in after]
    frames = restamped(frames + [covered(frames[-1])] * blindfold + after, rate=5.0)
    found = errors(localiser(room_map(), room_surface()), frames, [*poses, *[poses[-1]] * blindfold, *path.poses])
    assert found[11] < 0.1
    assert np.nanmax(found) < 0.1
    assert found[-1] < 0.1


@pytest.mark.parametrize(("pose", "complaint"), [((30, 0, 0), "outside the map"), ((0, math.nan, 0), "finite")])
def test_an_initial_pose_that_cannot_be_is_refused(pose, complaint):
    with pytest.raises(UserError, match=complaint):
        localiser(room_map(), room_surface()).start_from(InitialPose(*pose))


def test_twin_rooms_are_told_apart_only_by_a_hint():
    scene = twin_rooms().scene
    views = [aimed((x, 2.8, 1.0), yaw, 0.3) for x in (0, 6) for yaw in np.linspace(-0.4, 3.6, 7)]
    state, path = sparse_map(scene, views), turning(6.2, 2.5, 0.5, 2.0)
    surface, frames = surface_of(state), list(later_day(scene, path))

    def run(hint):
        stage = localiser(state, surface)
        if hint:
            stage.start_from(hint)
        return errors(stage, frames, path.poses)

    assert np.isnan(run(None)).all()
    assert run(InitialPose(5.9, 2.9, 0.85))[-1] < 0.05
    # It was switched off in the first room, and carried to the second.
    assert np.isnan(run(InitialPose(0.0, 2.8, 0.5, UNMOVED))).all()


@pytest.mark.slow
def test_a_twin_whose_peak_hides_beside_a_higher_one_still_counts(capsys):
    starts("twins", twin_rooms(10), 10, 5, out_of_the_twins())
    assert capsys.readouterr().out.split("|")[5].strip() == "0"


def test_a_route_that_is_driven_backwards_joins_the_map_and_hardly_grows_it():
    scene = corridor_loop().scene
    state = sparse_map(scene, [aimed((x, 0, 1.0), 0.0, 0.3) for x in np.arange(0.0, 9.0, 0.5)])
    path = drive(route([(9.5, 0.1), (5.0, 0.1)], 0.7, 0.2))
    pipeline = Pipeline(GEOMETRY, state)
    found = [pipeline.process(frame) for frame in later_day(scene, path)]
    after = pipeline.finish()
    assert math.dist(found[-1][:3, 3], path.poses[-1, :3, 3]) < 0.05
    assert not after.detached
    today = after.tracking.trajectory.poses[len(state.tracking.stamps) :]
    assert np.linalg.norm(today[:, :3, 3] - path.poses[:, :3, 3], axis=1).max() < 0.1
    assert len(after.main.gaussians) < 1.4 * len(state.main.gaussians)


@pytest.mark.slow
@pytest.mark.parametrize("contrast", [1.0, 0.0])
@pytest.mark.parametrize("place", [corridor_loop, twin_rooms])
def test_no_pose_is_wrong_on_a_whole_drive_the_other_way(place, contrast):
    layout = place(seed=3, contrast=contrast)
    state = mapped(first_day(layout.scene, drive(layout.stops)))
    path = out_of_the_twins() if place is twin_rooms else the_other_way(layout)
    path = Trajectory(timed(path.poses[40:200], 5.0).stamps, path.poses[40:200])
    found = errors(localiser(state, surface_of(state)), later_day(layout.scene, path), path.poses)
    assert np.nanmax(found, initial=0.0) < 0.2
    assert np.isfinite(found).mean() > 0.6 * contrast - 1e-9
