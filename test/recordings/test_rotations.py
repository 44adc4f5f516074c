import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation, Slerp

from freeocc_ros.core.rotations import matrix_from_quaternion, pose_from, quaternion_from_matrix
from freeocc_ros.recordings.sync.pose_buffer import PoseBuffer

quick = settings(derandomize=True, deadline=None, max_examples=60, database=None)
quaternions = st.tuples(*[st.floats(-2, 2)] * 4).filter(lambda q: np.linalg.norm(q) > 0.01)


@quick
@given(quaternions)
def test_conversions_agree_with_scipy_and_undo_each_other(quaternion):
    matrix = matrix_from_quaternion(quaternion)
    np.testing.assert_allclose(matrix, Rotation.from_quat(quaternion).as_matrix(), atol=1e-12)
    back = quaternion_from_matrix(matrix)
    assert back[3] >= 0
    np.testing.assert_allclose(abs(back @ quaternion), np.linalg.norm(quaternion), atol=1e-12)


def test_batches_keep_their_shape():
    quaternions = np.random.default_rng(0).normal(size=(2, 5, 4))
    poses = pose_from(np.ones((2, 5, 3)), quaternions)
    np.testing.assert_allclose(poses[1, 3], pose_from((1, 1, 1), quaternions[1, 3]))
    np.testing.assert_allclose(matrix_from_quaternion(quaternion_from_matrix(poses)), poses[..., :3, :3], atol=1e-12)


@quick
@given(quaternions, st.tuples(*[st.floats(-1.7, 1.7)] * 3), st.floats(0, 1))
def test_interpolation_takes_the_short_way(start, turn, fraction):
    end = (Rotation.from_quat(start) * Rotation.from_rotvec(turn)).as_quat()
    track = PoseBuffer()
    track.add(0.0, (0, 0, 1, *start))
    track.add(0.5, (2, 0, 1, *-end))
    pose = track.at(fraction / 2)
    expected = Slerp([0, 1], Rotation.from_quat([start, end]))(fraction).as_matrix()
    np.testing.assert_allclose(pose[:3, :3], expected, atol=1e-7)
    np.testing.assert_allclose(pose[:3, 3], (2 * fraction, 0, 1), atol=1e-12)
