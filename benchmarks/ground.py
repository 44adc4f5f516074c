"""The 2D grid: on a real walk, what it costs as the map grows, and how soon the nodes publish a new obstacle in it."""

import argparse
import itertools
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from benchmarks.tables import header, row
from benchmarks.tiling import tiled
from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.frames import Frame, Keyframe, Viewpoint
from freeocc_ros.gaussians.stage import GaussianStage
from freeocc_ros.navigation.distance import obstacle_distances
from freeocc_ros.navigation.frontiers import FrontierCells
from freeocc_ros.navigation.ground import GroundMapper, ground_map
from freeocc_ros.navigation.reach import clearance
from freeocc_ros.occupancy.grid import State, VoxelGrid
from freeocc_ros.pipeline import Pipeline
from freeocc_ros.recordings.opening import open_recording
from scenes.film import film
from scenes.interior import Palette, crate
from scenes.layouts import furnished_room
from scenes.paths import aimed, timed
from scenes.sensor import d435i

SETTINGS = {"semantics.enabled": False, "robot.height": 0.9}


def walk(data: Path) -> None:
    config = build_config({"semantics.enabled": False})
    pipeline = Pipeline(config)
    pipeline.run(open_recording(data / "hololens_office", config.input).frames())
    pipeline.finish()
    ground = ground_map(pipeline.grid, config.robot)
    x, y = ground.pixels(np.loadtxt(data / "hololens_office/groundtruth.txt")[39:, 1:3]).T
    header("Clear by, m", "Of the walk in one free region")
    for gap in (0.1, 0.25):
        regions = cv2.connectedComponents((clearance(ground) > gap).view(np.uint8))[1][y, x]
        row(gap, f"{np.bincount(regions, minlength=2)[1:].max() / len(regions):.0%}")


def cost(copies: list[int]) -> None:
    config, room = build_config(SETTINGS), furnished_room()
    frames = list(film(room.scene, room.path(4), d435i(320, 240), noise=True))

    def fuse(stage: GaussianStage, frame: Frame) -> None:
        viewpoint = Viewpoint(np.asarray(frame.map_pose), 0, np.eye(4))
        stage.fuse(Keyframe(stage.next_keyframe_id, frame.stamp, frame.camera, frame.colour, frame.depth, viewpoint))

    first = GaussianStage(config)
    for frame in frames[::2]:
        fuse(first, frame)
    points = np.random.default_rng(0).uniform((-2, -2, 0), (2, 2, 2), (1000, 3))
    header("Rooms", "Cells", "2D grid, ms", "Frontiers, ms", "1,000 distances, ms")
    for count in copies:
        stage = GaussianStage(config, tiled(first.state(), count))
        grid = VoxelGrid(stage.blocks)
        mapper = GroundMapper(grid, config.robot)
        frontiers, seconds = FrontierCells(mapper), []
        for frame in frames[1::2]:
            fuse(stage, frame)
            grid.project()
            steps = mapper.current, frontiers.current, lambda grid=grid: obstacle_distances(grid, points)
            seconds.append(list(map(_cpu_seconds, steps)))
        row(count, mapper.current().cells.size, *(1e3 * np.median(seconds, axis=0)).tolist())


def latency(boxes: int, rate: float) -> None:
    """From publishing the first frame that shows a box to hearing a `map` that has it. The camera sways meanwhile."""
    from nav_msgs.msg import OccupancyGrid

    from benchmarks.live import spread
    from benchmarks.live_camera import LiveCamera
    from benchmarks.suite import GEOMETRY, running
    from freeocc_ros.nodes.launching.background import stay_on_this_machine
    from freeocc_ros.nodes.launching.running import ros_context
    from freeocc_ros.nodes.transport.pacing import LATCHED

    scene, place = furnished_room().scene, np.array([-0.5, 0.0])
    sway = timed([aimed((1.0, 0.2 * np.sin(t), 1.0), np.pi, 0.3) for t in np.linspace(0, 2 * np.pi, 41)[1:]])
    films = [list(film(scene, sway, d435i(), noise=True))]
    scene.add("box", crate(place[0] - 0.12, place[1], (0.3, 0.3, 0.5), Palette(0).paint()))
    films.append(list(film(scene, sway, d435i(), noise=True)))
    heard: list[float] = []

    def note(grid: OccupancyGrid) -> None:
        corner = grid.info.origin.position
        x, y = ((place - (corner.x, corner.y)) // grid.info.resolution).astype(int)
        if (np.reshape(grid.data, (grid.info.height, -1))[y - 1 : y + 2, x - 1 : x + 2] == State.OCCUPIED).sum() >= 3:
            heard.append(time.monotonic())

    stay_on_this_machine()
    with ros_context(), running(*(f"--param={k}:={v}" for k, v in SETTINGS.items()), nodes=GEOMETRY) as suite:
        camera, delays, ticks = LiveCamera(suite.client.node), [], itertools.count()
        suite.client.node.create_subscription(OccupancyGrid, "map", note, LATCHED)
        suite.client.wait(camera.heard, 60.0)

        def play(frames: list[Frame], count: int) -> None:
            for tick in itertools.islice(ticks, count):
                due = time.monotonic() + 1 / rate
                camera.show(replace(frames[tick % len(frames)], stamp=1000.0 + tick / rate))
                suite.client.wait(lambda: False, due - time.monotonic())

        for index in range(boxes):
            play(films[0], 40 + index)
            heard.clear()
            start = time.monotonic()
            play(films[1], 15)
            delays += [when - start for when in heard[:1]]
        print(f"\nnew obstacle in map: {spread(delays)}; {boxes - len(delays)} missed")


def _cpu_seconds(step: Callable[[], object]) -> float:
    start = time.process_time()
    step()
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the folder that holds hololens_office")
    parser.add_argument("--rooms", type=int, nargs="*", default=[1, 100])
    parser.add_argument("--boxes", type=int, default=10)
    parser.add_argument("--rate", type=float, default=30.0)
    arguments = parser.parse_args()
    if arguments.data:
        walk(arguments.data)
    if arguments.rooms:
        cost(arguments.rooms)
    if arguments.boxes:
        latency(arguments.boxes, arguments.rate)


if __name__ == "__main__":
    main()
