"""A camera that publishes colour only."""

from dataclasses import replace

import numpy as np
import pytest
from nav_msgs.msg import OccupancyGrid

from benchmarks.live_camera import LiveCamera
from scenes.interior import FLOOR
from scenes.layouts import furnished_room
from scenes.messages import DEPTH, DEPTH_INFO
from scenes.paths import aimed
from test.nodes.harness import RELIABLE

ROOM = furnished_room().scene
WALK = [aimed((-0.6, 0.07 * step - 0.7, 1.0), 0.0, 0.4) for step in range(22)]


@pytest.mark.slow
def test_alone_its_map_is_unscaled_and_with_odometry_it_is_in_metres(start):
    with start("input.use_depth:=false") as suite:
        suite.camera = LiveCamera(suite.client.node, RELIABLE)
        suite.until(lambda: suite.camera.heard(without=[DEPTH, DEPTH_INFO]))
        suite.show(replace(frame, depth=None) for frame in suite.frames(ROOM, WALK, map_pose=False))
        assert len(suite.points()) > 500
        assert "unscaled" in suite.complaint("gaussian")
        assert set(suite.latest(OccupancyGrid, "map").data) == {-1}

        assert suite.client.reset().success
        suite.settle()
        frames = list(suite.frames(ROOM, WALK, map_pose=False, odometry_drift=0.01))
        frames[0] = replace(frames[0], odometry_pose=None)  # so the map's origin is the first camera
        suite.show(replace(frame, depth=None) for frame in frames)
        assert "unscaled" not in suite.complaint("gaussian")
        assert np.quantile(suite.points()[:, 2], 0.1) == pytest.approx(FLOOR - 1.0, abs=0.06)
        assert {0, 100} <= set(suite.latest(OccupancyGrid, "map").data)
