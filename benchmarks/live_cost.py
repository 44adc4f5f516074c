"""What it costs to run as nodes: CPU time beside `freeocc map`, and memory over time."""

import json
import resource
import subprocess
import tempfile
import time
from collections import Counter, deque
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import typer
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import OccupancyGrid
from sensor_msgs.msg import PointCloud2

from benchmarks.live_camera import LiveCamera
from benchmarks.suite import GEOMETRY, Suite, running
from benchmarks.tables import header, row
from freeocc_ros.core.config import Config
from freeocc_ros.nodes.launching.background import FREEOCC, stay_on_this_machine
from freeocc_ros.nodes.launching.running import ros_context
from freeocc_ros.nodes.transport.pacing import LATCHED
from freeocc_ros.recordings.opening import open_recording
from freeocc_ros.recordings.sync.messages import stamp_of
from scenes.bag import write_bag
from scenes.film import film
from scenes.layouts import furnished_room
from scenes.sensor import d435i

app = typer.Typer(add_completion=False)
_FEW_FRAMES = 3
_RATE_HZ = 30.0
_IN_FLIGHT = 3.5  # frames
_LONGEST_WAIT_S = 0.5  # for a pose, since a frame may get none
_ROWS = 12


def freeocc(*arguments: object) -> tuple[str, float]:
    """What a command prints, and its CPU seconds."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    output = subprocess.run([*FREEOCC, *map(str, arguments)], check=True, capture_output=True, text=True).stdout
    return output, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


@app.command()
def cpu(recordings: list[Path], poses: str = "external", repeats: int = 3) -> None:
    """Each recording, as a bag of raw images, through the geometry nodes in real time and through `freeocc map`.

    The command's start-up is what it takes for the first three frames. Medians, in CPU seconds.
    """
    stay_on_this_machine()
    header("", "Slam", "Gaussian", "Occupancy", "Nodes", "Command", "Ratio", "Nodes, all", "Command, all", "Ratio")
    options = "--no-semantics", f"--poses={poses}"
    for recording in recordings:
        with tempfile.TemporaryDirectory() as folder, ros_context():
            frames = open_recording(recording, Config().input).frames
            bag = write_bag(Path(folder, "bag"), frames())
            short = write_bag(Path(folder, "short"), islice(frames(), _FEW_FRAMES))
            runs = []
            for _ in range(repeats):
                report, whole = freeocc("map", bag, "-o", Path(folder, "map"), "--json", *options)
                start_up = freeocc("map", short, "-o", Path(folder, "map"), *options)[1]
                with running("--param=live.backlog:=200", *options, nodes=GEOMETRY) as suite:
                    before = Counter(suite.cpu_seconds())
                    freeocc("play", bag)
                    suite.settle()
                    after = Counter(suite.cpu_seconds())
                    if poses == "external" and suite.count("gaussian", "fused") != json.loads(report)["fused"]:
                        raise SystemExit("The nodes did not fuse what the command did, so the times don't compare.")
                runs.append(
                    [*(after[node] - before[node] for node in GEOMETRY), whole - start_up, after.total(), whole]
                )
        *nodes, command, nodes_whole, whole = np.median(runs, axis=0).tolist()
        row(recording.name, *nodes, sum(nodes), command, sum(nodes) / command, nodes_whole, whole, nodes_whole / whole)


def report_memory(suite: Suite, name: object) -> None:
    memory = [process.memory_full_info() for process in suite.processes().values()]
    own = sum(one.rss - one.shared for one in memory) / 1e6
    row(name, *(one.pss // 10**6 for one in memory), sum(one.pss for one in memory) // 10**6, f"{own:.1f}")


@app.command()
def memory(minutes: float = 60.0, speed: float = 1.0, size: str = "848x480", poses: str = "track") -> None:
    """The five nodes while a camera turns round and round in one room at 30 Hz. Each turn, a new text is asked.

    With `speed`, the same frames come that many times faster, or as fast as the nodes take them. The figures are
    proportional set sizes, models and libraries included. The last column is the heap alone.
    """
    room = furnished_room()
    frames = film(
        room.scene, room.path(_RATE_HZ), d435i(*map(int, size.split("x"))), noise=True, map_pose=poses == "external"
    )
    turn, count = list(frames), round(60 * minutes * _RATE_HZ)
    stay_on_this_machine()
    with ros_context(), running(f"--poses={poses}") as suite:
        client, camera, posed = suite.client, LiveCamera(suite.client.node), deque([-1.0], maxlen=1)
        client.node.create_subscription(PoseStamped, "pose", lambda pose: posed.append(stamp_of(pose)), 1)
        for topic, kind in {"occupancy": PointCloud2, "map": OccupancyGrid}.items():
            client.node.create_subscription(kind, topic, lambda _: None, LATCHED, raw=True)
        client.wait(camera.heard, 60.0)
        header("Minutes", *(node.removesuffix("_node").title() for node in suite.nodes), "All, MB", "Heap, MB")
        report_memory(suite, 0)
        start = time.monotonic()
        for index in range(1, count + 1):
            stamp = index / _RATE_HZ
            client.wait(lambda: False, start + stamp / speed - time.monotonic())
            client.wait(lambda stamp=stamp: posed[0] > stamp - _IN_FLIGHT / _RATE_HZ, _LONGEST_WAIT_S)
            camera.show(replace(turn[index % len(turn)], stamp=stamp))
            if index % len(turn) == 0:
                suite.ask_anew()
            if index % (count // _ROWS) == 0:
                report_memory(suite, round(stamp / 60, 1))
        print(", ".join(f"{suite.count('slam', what):.0f} {what}" for what in ("frames", "shed", "unposed")))


if __name__ == "__main__":
    app()
