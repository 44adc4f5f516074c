import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from scenes.film import film
from scenes.layouts import corridor_loop, furnished_room
from scenes.motion import GRAVITY, IMU_RATE, Motion, odometry
from scenes.sensor import d435i, noisy_depth


@pytest.mark.parametrize("z", [1.0, 2.0, 4.0])
def test_depth_noise_grows_with_the_square_of_range(z):
    error = noisy_depth(np.full((480, 640), z, np.float32), np.random.default_rng(0)) - z
    assert error.std() == pytest.approx(0.0038 * z**2, rel=0.05)
    assert abs(error.mean()) < 0.1 * error.std()
    assert np.corrcoef(error[:, 1:].ravel(), error[:, :-1].ravel())[0, 1] > 0.9


def test_edges_drop_out_or_fly_and_near_things_are_not_read():
    depth = np.tile(np.repeat(np.float32([0.1, 1, 2, 0]), 40), (120, 1))
    noisy = noisy_depth(depth, np.random.default_rng(0))
    assert not noisy[:, :39].any()
    assert not noisy[:, 120:].any()
    assert noisy[:, 41:79].all()
    edge = noisy[:, 79:81]
    assert 0.3 < (edge == 0).mean() < 0.5
    assert 0.1 < (np.abs(edge - 1.5) < 0.45).mean() < 0.3


def test_the_imu_integrates_to_the_path():
    path = furnished_room().path()
    readings = np.concatenate(Motion(path).imu(None)[:51])
    rotation, position, velocity = Rotation.from_matrix(path.poses[0, :3, :3]), path.poses[0, :3, 3].copy(), np.zeros(3)
    for reading in (readings[1:] + readings[:-1]) / 2:
        half_turn = Rotation.from_rotvec(reading[1:4] / IMU_RATE / 2)
        velocity += ((rotation * half_turn).apply(reading[4:]) - (0, 0, GRAVITY)) / IMU_RATE
        position += velocity / IMU_RATE
        rotation = rotation * half_turn * half_turn
    np.testing.assert_allclose(rotation.as_matrix(), path.poses[50, :3, :3], atol=1e-3)
    np.testing.assert_allclose(position, path.poses[50, :3, 3], atol=0.02)


def test_odometry_drifts_by_its_share_of_the_distance():
    path = corridor_loop(44).path()
    np.testing.assert_allclose(odometry(path, 0), path.poses, atol=1e-9)
    error = np.linalg.norm(odometry(path, 0.02)[:, :3, 3] - path.poses[:, :3, 3], axis=1)
    assert error.max() == pytest.approx(0.02 * 47, rel=0.15)


def test_blur_and_exposure_spoil_only_the_colour():
    room = furnished_room()

    def frames(**faults):
        return list(film(room.scene, room.path(rate=1), d435i(80, 60), **faults))

    sharp, blurred, dark = frames(), frames(shutter=0.1), frames(exposure_ramp=2)
    detail = [np.diff(take[5].colour.astype(float), axis=1).std() for take in (sharp, blurred)]
    assert detail[1] < 0.7 * detail[0]
    assert dark[0].colour.mean() < 0.15 * sharp[0].colour.mean()
    np.testing.assert_array_equal(dark[2].colour, sharp[2].colour)
    np.testing.assert_array_equal(dark[0].depth, sharp[0].depth)
    np.testing.assert_array_equal(blurred[5].depth, sharp[5].depth)
