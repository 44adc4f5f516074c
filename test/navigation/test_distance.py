"""Distance to obstacles and the 2D grid, from a saved map."""

import numpy as np
import pytest

from freeocc_ros.occupancy.grid import State
from freeocc_ros.storage.saved_map import SavedMap
from scenes.layouts import furnished_room
from scenes.paths import aimed

from ..mapping_tools import Mapper


@pytest.fixture(scope="module")
def saved():
    poses = [aimed((0, 0, 1), yaw, pitch) for yaw in np.linspace(0, 2 * np.pi, 9)[1:] for pitch in (0.0, 0.7)]
    return SavedMap(Mapper().look(furnished_room().scene, *poses).gaussians.state())


def test_distances_are_those_of_a_search_through_all_voxels(saved):
    points = np.random.default_rng(0).uniform((-6, -5, -1), (6, 5, 3), (200, 3))
    centres = saved.grid.centres(saved.grid.occupied()["cell"])
    truth = [np.linalg.norm(np.maximum(np.abs(centres - point) - 0.025, 0), axis=1).min() for point in points]
    distances, gradients = saved.distances(points)
    np.testing.assert_allclose(distances, np.minimum(truth, 2.0), atol=0.02)
    np.testing.assert_allclose(np.linalg.norm(gradients, axis=1), distances < 2.0, atol=1e-6)


def test_the_gradient_leads_away_from_a_wall(saved):
    distances, gradients = saved.distances([[2.0, -1.0, 1.0]])
    assert distances[0] == pytest.approx(0.425, abs=0.03)
    np.testing.assert_allclose(gradients[0], (-1, 0, 0), atol=0.1)


def test_points_that_are_nowhere_get_an_answer(saved):
    distances, _ = saved.distances([[np.nan, 0, 0], [1e30, 0, 0]])
    np.testing.assert_equal(distances, [np.nan, 2.0])
    assert saved.distances(np.zeros((0, 3)))[1].shape == (0, 3)


def test_a_saved_map_gives_its_2d_grid(saved):
    states = saved.ground.states(np.array([[-1.2, 0.0], [1.5, 0.0], [50.0, 0.0]]))
    assert states.tolist() == [State.FREE, State.OCCUPIED, State.UNKNOWN]
