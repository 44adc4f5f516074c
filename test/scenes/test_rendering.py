import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freeocc_ros.core.poses import transform
from scenes import layouts
from scenes.paths import aimed, look_at
from scenes.scene import Scene
from scenes.sensor import d435i
from scenes.shapes import Paint, box
from scenes.truth import voxel_truth

CAMERA = d435i(160, 120)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.tuples(*[st.floats(-0.9, 0.9)] * 3), st.floats(-np.pi, np.pi), st.floats(-1.5, 1.5))
def test_depth_inside_a_box_is_exact_and_has_no_cracks(eye, yaw, pitch):
    scene = Scene()
    scene.add("room", box((0, 0, 0), (4, 6, 2), Paint()))
    pose = aimed(eye, yaw, pitch)
    points = transform(pose, CAMERA.unproject(scene.depth(CAMERA, pose)))
    np.testing.assert_allclose(np.abs(points / (2, 3, 1)).max(axis=-1), 1, atol=1e-5)


def test_objects_keep_their_ids_as_they_move_and_go():
    scene = Scene()
    scene.add("near", box((2, 0, 0), (1, 0.5, 0.5), Paint((200, 0, 0), contrast=0)))
    scene.add("far", box((4, 0, 0), (1, 0.5, 0.5), Paint((0, 0, 200), contrast=0)))

    def ahead():
        view = scene.render(CAMERA, look_at((0, 0, 0), (1, 0, 0)))
        assert (view.ids[0, 0], view.depth[0, 0]) == (-1, 0)
        return view.ids[60, 80], round(float(view.depth[60, 80]), 4), view.colour[60, 80].argmax()

    assert ahead() == (0, 1.5, 0)
    scene.move("near", (1, 0, 0))
    assert ahead() == (0, 2.5, 0)
    np.testing.assert_allclose(scene.box("near").centre, (3, 0, 0))
    scene.remove("near")
    assert ahead() == (1, 3.5, 2)


def test_features_of_two_views_meet_on_the_surface():
    scene, camera = layouts.furnished_room().scene, d435i(320, 240)
    places, descriptors = [], []
    for pose in (aimed((0, 0, 1), 1.5, 0.3), aimed((0.2, 0.1, 1), 1.7, 0.3)):
        view = scene.render(camera, pose)
        corners, described = cv2.ORB_create(500).detectAndCompute(view.colour, None)
        u, v = np.rint(cv2.KeyPoint_convert(corners)).astype(int).T
        places.append(transform(pose, camera.unproject(view.depth)[v, u]))
        descriptors.append(described)
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(*descriptors)
    gaps = np.array([np.linalg.norm(places[0][match.queryIdx] - places[1][match.trainIdx]) for match in matches])
    assert (gaps < 0.05).sum() > 80


def test_twin_rooms_look_alike_and_a_corridor_does_not_repeat():
    def difference(scene, yaw, *eyes):
        first, second = (scene.render(CAMERA, aimed(eye, yaw, 0.3)).colour for eye in eyes)
        return cv2.absdiff(first, second).mean()

    assert difference(layouts.twin_rooms().scene, 2.0, (0, 2.8, 1), (6, 2.8, 1)) < 0.1
    assert difference(layouts.corridor_loop().scene, np.pi / 2, (3, 0, 1), (7, 0, 1)) > 10


@pytest.mark.parametrize(
    "build",
    [
        layouts.furnished_room,
        layouts.corridor_loop,
        layouts.twin_rooms,
        layouts.stair_room,
        lambda: layouts.building(175),
    ],
)
def test_paths_are_smooth_and_stay_indoors_clear_of_everything(build):
    layout = build()
    poses = layout.path(rate=10, speed=0.5).poses
    assert np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1).max() < 0.0501
    assert np.linalg.norm(np.diff(poses[:, :3, 2], axis=0), axis=1).max() < 0.0701
    assert min(layout.scene.depth(d435i(16, 12), pose).min() for pose in poses[::3]) > 0.25


def test_truth_has_free_space_before_a_wall_and_nothing_behind():
    scene = Scene()
    scene.add("wall", box((2.5, 0, 0), (1, 6, 6), Paint()))
    poses = [look_at((0, 0, 0), (1, 0, 0))]
    truth = voxel_truth(scene, poses, CAMERA, voxel=0.05)
    assert set(truth.occupied[:, 0]) == {40}
    assert truth.free[:, 0].max() == 39
    frustum = 2**3 / 3 * (CAMERA.width / CAMERA.fx) * (CAMERA.height / CAMERA.fy)
    assert len(truth.free) * 0.05**3 == pytest.approx(frustum, rel=0.05)
    short = voxel_truth(scene, poses, CAMERA, voxel=0.05, max_range=1.0)
    assert (len(short.occupied), short.free[:, 0].max()) == (0, 19)
