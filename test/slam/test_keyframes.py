import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freeocc_ros.core.camera import Camera
from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import Frame
from freeocc_ros.slam.stage import SlamStage

CAMERA = Camera(320, 240, 280.0, 280.0, 159.5, 119.5)
COLOUR = np.zeros((240, 320, 3), np.uint8)


def stage(**settings):
    return SlamStage(build_config({f"slam.{name}": value for name, value in settings.items()}))


def wall(index, x=0.0, cup=False, posed=True):
    """A noisy wall 2.5 m away with a flickering hole, and perhaps an 8 cm cup at 2 m."""
    random = np.random.default_rng(index)
    depth = np.full((240, 320), 2.5, np.float32)
    if cup:
        depth[100:113, 150:161] = 2.0
    depth += random.standard_normal(depth.shape, np.float32) * 0.0038 * depth**2
    depth[random.random(depth.shape) < 0.01] = 0
    if index % 7 < 4:
        depth[20:50, 20:50] = 0
    pose = np.eye(4)
    pose[0, 3] = x
    return Frame(index / 30, CAMERA, COLOUR, depth, map_pose=pose if posed else None)


def taken(slam, frames):
    return [index for index, frame in enumerate(frames) if slam.process(frame).keyframes]


def test_a_still_camera_stops_taking_keyframes():
    chosen = taken(stage(), (wall(i) for i in range(150)))
    assert chosen[:5] == [0, 3, 6, 9, 12]
    assert chosen[-1] < 30


@pytest.mark.parametrize("appears", [True, False])
def test_a_cup_that_comes_or_goes_is_fused_at_once_and_four_times_more(appears):
    chosen = taken(stage(), (wall(i, cup=(i >= 50) == appears) for i in range(90)))
    assert [index for index in chosen if index >= 30] == [50, 53, 56, 59, 62]


def test_fast_motion_gives_ten_keyframes_a_second():
    assert taken(stage(), (wall(i, x=0.06 * i) for i in range(30))) == list(range(0, 30, 3))


def test_sparse_views_are_all_taken_whatever_their_stamps():
    assert taken(stage(), (wall(i, x=0.5 * i) for i in range(6))) == list(range(6))


def test_every_frame_takes_all_that_have_a_pose():
    slam = stage(every_frame=True)
    assert taken(slam, (wall(i, posed=i != 2) for i in range(5))) == [0, 1, 3, 4]
    assert slam.unposed == 1
    assert len(slam.trajectory().stamps) == 4


def test_no_pose_at_all_is_a_clear_error():
    slam = stage(poses="external")
    assert slam.process(wall(0, posed=False)).state == "waiting"
    with pytest.raises(UserError, match="--poses track"):
        slam.finish()


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.lists(st.floats(-4, 4), min_size=1, max_size=20), st.integers(0, 1000))
def test_keyframes_hang_on_near_anchors_and_a_second_walk_adds_no_submap(xs, first_id):
    slam = SlamStage(build_config({"slam.every_frame": True}), first_keyframe_id=first_id)
    keyframes = [slam.process(wall(i, x)).keyframes[0] for i, x in enumerate(xs + xs)]
    assert [keyframe.id - first_id for keyframe in keyframes] == list(range(2 * len(xs)))
    for keyframe, x in zip(keyframes, xs + xs, strict=True):
        viewpoint = keyframe.viewpoint
        assert viewpoint.submap - first_id < len(xs)
        assert viewpoint.pose[0, 3] == pytest.approx(x)
        assert np.allclose(viewpoint.anchor_pose, keyframes[viewpoint.submap - first_id].viewpoint.pose)
        assert abs(viewpoint.anchor_pose[0, 3] - x) <= 1.5
