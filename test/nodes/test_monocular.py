"""A camera that publishes colour only."""

from dataclasses import replace

from nav_msgs.msg import OccupancyGrid

from benchmarks.live_camera import LiveCamera
from scenes.layouts import furnished_room
from scenes.messages import DEPTH, DEPTH_INFO
from scenes.paths import aimed
from test.nodes.harness import inside

ROOM = furnished_room().scene
WALK = [aimed((-0.6, 0.07 * step - 0.7, 1.0), 0.0, 0.4) for step in range(22)]


def test_alone_its_map_is_unscaled_and_with_odometry_it_is_in_metres(start):
    with start("input.use_depth:=false") as suite:
        suite.camera = LiveCamera(suite.client.node)
        suite.until(lambda: suite.camera.heard(without=[DEPTH, DEPTH_INFO]))
        suite.show(replace(frame, depth=None) for frame in suite.frames(ROOM, WALK, map_pose=False))
        assert len(suite.points()) > 500
        assert "unscaled" in suite.complaint("gaussian")
        assert set(suite.latest(OccupancyGrid, "map").data) == {-1}

        assert suite.client.reset().success
        suite.settle()
        frames = suite.frames(ROOM, WALK, map_pose=False, odometry_drift=0.01)
        suite.show(replace(frame, depth=None) for frame in frames)
        assert "unscaled" not in suite.complaint("gaussian")
        assert inside(suite.points(), ROOM.box("table"), 0.05) > 30
        assert {0, 100} <= set(suite.latest(OccupancyGrid, "map").data)
