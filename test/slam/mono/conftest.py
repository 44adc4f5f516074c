from dataclasses import replace

import numpy as np
import pytest

from scenes.film import film
from scenes.layouts import furnished_room
from scenes.paths import aimed, timed
from scenes.sensor import d435i, noisy_colour


@pytest.fixture(scope="package")
def room():
    return furnished_room().scene


@pytest.fixture(scope="package")
def shoot():
    """Frames with true depth and poses, drifting odometry and noisy colour."""

    def frames(scene, poses):
        rng = np.random.default_rng(0)
        taken = film(scene, timed(poses), d435i(256, 144), odometry_drift=0.02)
        return [replace(frame, colour=noisy_colour(frame.colour, rng)) for frame in taken]

    return frames


@pytest.fixture(scope="package")
def walk(room, shoot):
    """Sideways past the table, looking at it and at the floor."""
    return shoot(room, [aimed((-0.6, 0.05 * step - 0.7, 1.0), 0.2 - 0.01 * step, 0.4) for step in range(30)])
