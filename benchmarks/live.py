"""The five nodes, live: python -m benchmarks.live DATA [--size 848x480 --rate 30 --seconds 1800]

A rendered room loops as raw images at the camera's rate, while boxes pop up in view and new texts are asked. Then
DATA/tum_fr1_xyz goes through the nodes as a bag, in real time, and is compared with what `freeocc map` makes of it.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
from sensor_msgs.msg import PointCloud2

from benchmarks import tables
from benchmarks.live_camera import cells_of, cloud_points
from benchmarks.live_loop import Loop, Playback
from freeocc_ros.core.config import Config
from freeocc_ros.nodes.background import FREEOCC, stay_on_this_machine, suite_running
from freeocc_ros.nodes.client import Client
from freeocc_ros.nodes.monitor import Monitor
from freeocc_ros.nodes.pacing import LATCHED
from freeocc_ros.nodes.running import ros_context
from freeocc_ros.nodes.suite import NODES
from freeocc_ros.nodes.vectors import xyz_of
from freeocc_ros.recordings.opening import open_recording
from scenes.bag import write_bag

ASK_EVERY_S = 2.0
PATIENCE_S = 900.0
THINGS = ("table", "chair", "sofa", "cup", "bin", "cabinet", "lamp")


@contextmanager
def suite(*options: str) -> Iterator[tuple[Client, Monitor]]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Path(folder, "log").open("w") as log,
        suite_running(f"--param=live.map_dir:={folder}", *options, log=log),
        Client() as client,
    ):
        monitor = Monitor(client)
        if not monitor.wait_until_idle(NODES, PATIENCE_S):
            raise SystemExit(Path(log.name).read_text())
        yield client, monitor


def totals(monitor: Monitor) -> np.ndarray:
    """Frames, shed frames, missed keyframes, encoded views and CPU seconds so far."""
    counts = [("slam", "frames"), ("slam", "shed"), ("gaussian", "keyframes missed"), ("gaussian", "tagged")]
    seconds = sum(sum(psutil.Process(int(monitor.values[node]["pid"])).cpu_times()[:2]) for node in NODES)
    return np.array([*(int(monitor.values[f"{node}_node"].get(key, 0)) for node, key in counts), seconds])


def spread(seconds: list[float]) -> str:
    if not seconds:
        return "none"
    return f"median {1e3 * np.median(seconds):.0f} ms, worst {1e3 * max(seconds):.0f} ms, of {len(seconds)}"


def stream(loop: Loop, poses: str, seconds: float) -> None:
    print(f"\n{loop.camera.width}x{loop.camera.height} at {loop.rate:g} Hz, poses: {poses}")
    tables.header("until s", "poses/s", "shed", "missed", "encoded", "pose ms", "pose ms, p95", "memory MB", "cores")
    window, answers = max(10.0, seconds / 15), []
    with (
        suite(f"--poses={poses}") as (client, monitor),
        Playback(client, loop, with_tf=poses == "external") as playback,
    ):
        start, before = time.monotonic(), totals(monitor)
        first = before
        for end in np.arange(1, round(seconds / window) + 1) * window:
            began = time.monotonic()
            while (left := start + end - time.monotonic()) > 0:
                client.wait(lambda: False, min(ASK_EVERY_S, left))
                asked = time.monotonic()
                if float(monitor.values["query_node"].get("tagged share", 0)):  # or the text need not be encoded
                    client.ask(f"{THINGS[len(answers) % len(THINGS)]} number {len(answers)}")
                    answers.append(time.monotonic() - asked)
            now, delays = totals(monitor), playback.take_pose_delays() or [np.nan]
            _, shed, missed, encoded, cpu = now - before
            memory = sum(int(monitor.values[node]["memory MB"]) for node in NODES)
            latency = (round(float(delay), 1) for delay in np.percentile(delays, (50, 95)) * 1e3)
            rate = len(delays) / (time.monotonic() - began)
            tables.row(round(end), rate, int(shed), int(missed), int(encoded), *latency, memory, cpu / window)
            before = now
        print(f"\nframes: {playback.sent} sent, {(before - first)[1]:.0f} shed")
        print(f"new obstacle published: {spread(playback.obstacle_delays)}; {playback.obstacles_missed} missed")
        print(f"new text answered: {spread(answers)}", flush=True)


def compare(recording: Path) -> None:
    def freeocc(*arguments: object) -> str:
        return subprocess.run([*FREEOCC, *map(str, arguments)], check=True, capture_output=True, text=True).stdout

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        bag = write_bag(folder / "bag", open_recording(recording, Config().input).frames())
        freeocc("map", bag, "-o", folder / "map")
        freeocc("export", folder / "map", "--format", "npz", "-o", folder / "map.npz")
        offline = cells_of(np.load(folder / "map.npz")["occupied"])
        with suite() as (client, monitor):
            clouds: list[PointCloud2] = []
            client.node.create_subscription(PointCloud2, "occupancy", lambda cloud: clouds.insert(0, cloud), LATCHED)
            freeocc("play", bag)
            monitor.wait_until_idle(NODES, PATIENCE_S)
            live, (frames, shed, *_) = cells_of(cloud_points(clouds[0])), totals(monitor)
            print(f"\n{recording.name} as a bag in real time: {frames:.0f} frames, {shed:.0f} shed")
            print(
                f"voxels: {len(live)} live, {len(offline)} offline, IoU {len(live & offline) / len(live | offline):.2%}"
            )
            for text in ("keyboard", "computer monitor"):
                saved = [
                    match["position"]
                    for match in json.loads(freeocc("query", folder / "map", text, "--json"))["matches"]
                ]
                running = [xyz_of(match.position) for match in client.ask(text).matches]
                print(f"{text}: live {np.round(running, 2).tolist()}, offline {np.round(saved, 2).tolist()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "data", type=Path, nargs="?", help="the folder that holds tum_fr1_xyz; without it, no comparison"
    )
    parser.add_argument("--size", default="640x480")
    parser.add_argument("--rate", type=float, default=30.0)
    parser.add_argument("--seconds", type=float, default=40.0)
    parser.add_argument("--poses", nargs="*", choices=["external", "track"], default=["external", "track"])
    arguments = parser.parse_args()
    stay_on_this_machine()
    with ros_context():
        loop = Loop(*map(int, arguments.size.split("x")), arguments.rate) if arguments.poses else None
        for poses in arguments.poses:
            stream(loop, poses, arguments.seconds)
        if arguments.data:
            compare(arguments.data / "tum_fr1_xyz")


if __name__ == "__main__":
    main()
