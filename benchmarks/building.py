"""The five nodes in a building of 2,000 m², with features.

The encoder would take an hour over all of it. So 200 m² are mapped and tagged offline, and nine copies of them are
loaded into the running suite. The camera then maps 200 m² more, as it has just done in an empty map.
"""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import typer
from nav_msgs.msg import OccupancyGrid
from sensor_msgs.msg import PointCloud2

from benchmarks.live_camera import LiveCamera, serialised
from benchmarks.suite import GEOMETRY, Suite, running
from benchmarks.tables import header, row
from benchmarks.tiling import tiled
from freeocc_ros.core.config import Config
from freeocc_ros.core.frames import Frame
from freeocc_ros.nodes.launching.background import stay_on_this_machine
from freeocc_ros.nodes.launching.running import ros_context
from freeocc_ros.nodes.transport.pacing import LATCHED
from freeocc_ros.pipeline import Pipeline
from freeocc_ros.storage.map_file import load_map, save_map
from scenes.film import film
from scenes.layouts import building

AREA_M2, COPIES = 200, 9
_RATE_HZ = 6.0  # of frames that were filmed at half that rate, so that each is a keyframe
_ASK_EVERY = 20  # frames
_OUTPUTS = {"nearby": PointCloud2, "map": OccupancyGrid}


def walk() -> Iterator[Frame]:
    layout = building(AREA_M2)
    return film(layout.scene, layout.path(rate=_RATE_HZ / 2, speed=1.0, turn_rate=1.2), noise=True)


@contextmanager
def watching_memory(suite: Suite) -> Iterator[list[int]]:
    samples, stopping = [suite.megabytes()], threading.Event()

    def sample() -> None:
        while not stopping.wait(0.25):
            samples.append(suite.megabytes())

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        stopping.set()
        thread.join()


def drive(suite: Suite, camera: LiveCamera, frames: list[dict[str, bytes]], name: str) -> None:
    def totals() -> Counter[str]:
        sent = suite.count("gaussian", "gaussians kB") + suite.count("gaussian", "gaussians_throttled kB")
        lost = suite.count("slam", "shed") + suite.count("gaussian", "keyframes missed")
        return Counter({**suite.cpu_seconds(), "kB": sent, "lost": lost})

    suite.client.wait(camera.heard, 60.0)
    before, start, answers = totals(), time.monotonic(), []
    with watching_memory(suite) as memory:
        for index, frame in enumerate(frames, 1):
            suite.client.wait(lambda: False, start + index / _RATE_HZ - time.monotonic())
            camera.send(frame)
            if index % _ASK_EVERY == 0:
                asked = time.monotonic()
                suite.ask_anew()
                answers.append(time.monotonic() - asked)
        suite.settle(GEOMETRY)
    spent = totals() - before
    milliseconds = [1e3 * spent[node] / len(frames) for node in (*GEOMETRY, "query_node")]
    traffic, answer = round(spent["kB"] / len(frames)), round(1e3 * np.median(answers))
    row(name, int(np.median(memory)), max(memory), *milliseconds, traffic, int(spent["lost"]), answer)


def replace_map(suite: Suite, name: str, path: str | None) -> None:
    with watching_memory(suite) as memory:
        start = time.monotonic()
        reply = suite.client.load_map(path) if path else suite.client.reset()
        if not reply.success:
            raise SystemExit(reply.message)
        suite.settle((*GEOMETRY, "query_node"))
        seconds = time.monotonic() - start
        suite.client.wait(lambda: False, 10.0)
    row(f"{name}, in {seconds:.0f} s", memory[-1], max(memory), *[""] * 7)


def main(tagged: Path, whole_cloud: bool = False) -> None:
    """`tagged` keeps the 200 m² map, and is made if it is missing. `whole_cloud` also listens to `occupancy`."""
    if not tagged.exists():
        pipeline = Pipeline(Config())
        pipeline.run(walk())
        save_map(tagged, pipeline.finish())
    print(f"The file takes {tagged.stat().st_size / 1e6 / AREA_M2:.2f} MB/m².")
    frames = [serialised(frame) for frame in walk()]
    stay_on_this_machine()
    start = time.monotonic()
    with ros_context(), running("--poses=external") as suite:
        print(f"The nodes and both models were ready in {time.monotonic() - start:.0f} s.")
        save_map(suite.folder / "large.map", tiled(load_map(tagged), COPIES, gap=1))
        camera = LiveCamera(suite.client.node)
        for topic, kind in (_OUTPUTS | {"occupancy": PointCloud2} if whole_cloud else _OUTPUTS).items():
            suite.client.node.create_subscription(kind, topic, lambda _: None, LATCHED, raw=True)
        nodes = (f"{node} ms" for node in ("Slam", "Gaussian", "Occupancy", "Query"))
        header("", "MB", "Peak MB", *nodes, "kB a frame", "Frames lost", "New text, ms")
        drive(suite, camera, frames, f"{AREA_M2} m²")
        replace_map(suite, f"Loading {COPIES * AREA_M2} m²", "large.map")
        drive(suite, camera, frames, f"{(COPIES + 1) * AREA_M2} m²")
        start = time.monotonic()
        saved = suite.client.save_map("larger.map").message, time.monotonic() - start
        replace_map(suite, "Reset", None)
        print("\n{} That took {:.1f} s.".format(*saved))


if __name__ == "__main__":
    typer.run(main)
