"""The five nodes, live: python -m benchmarks.live DATA [--size 848x480 --rate 30 --seconds 1800]

A rendered room loops as a bag of raw images at the camera's rate, while boxes pop up in view and new texts are asked.
Then DATA/tum_fr1_xyz goes through the nodes in real time, and is compared with what `freeocc map` makes of it.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from sensor_msgs.msg import PointCloud2

from benchmarks import tables
from benchmarks.live_camera import cells_of, cloud_points
from benchmarks.live_cost import freeocc
from benchmarks.live_loop import Loop, Playback
from benchmarks.suite import Suite, running
from freeocc_ros.core.config import Config
from freeocc_ros.nodes.launching.background import stay_on_this_machine
from freeocc_ros.nodes.launching.running import ros_context
from freeocc_ros.nodes.messages.vectors import xyz_of
from freeocc_ros.nodes.transport.pacing import LATCHED
from freeocc_ros.recordings.opening import open_recording
from scenes.bag import write_bag
from scenes.sensor import d435i

ASK_EVERY_S = 2.0
THINGS = ("table", "chair", "sofa", "cup", "bin", "cabinet", "lamp")


def totals(suite: Suite) -> np.ndarray:
    """Frames, shed frames, missed keyframes, encoded views and CPU seconds so far."""
    counts = [("slam", "frames"), ("slam", "shed"), ("gaussian", "keyframes missed"), ("gaussian", "tagged")]
    return np.array([*(suite.count(*count) for count in counts), sum(suite.cpu_seconds().values())])


def spread(seconds: list[float]) -> str:
    if not seconds:
        return "none"
    return f"median {1e3 * np.median(seconds):.0f} ms, worst {1e3 * max(seconds):.0f} ms, of {len(seconds)}"


def stream(loop: Loop, poses: str, seconds: float) -> None:
    print(f"\n{loop.camera.width}x{loop.camera.height} at {loop.rate:g} Hz, poses: {poses}")
    tables.header(
        "until s", "poses/s", "shed", "missed", "encoded", "pose ms", "p95", "obstacle ms", "text ms", "MB", "cores"
    )
    window, answers = max(10.0, seconds / 15), []
    with (
        running(f"--poses={poses}") as suite,
        Playback(suite.client, loop) as playback,
    ):
        start, before = time.monotonic(), totals(suite)
        first = before
        for end in np.arange(1, round(seconds / window) + 1) * window:
            began, obstacles, texts = time.monotonic(), len(playback.obstacle_delays), len(answers)
            while (left := start + end - time.monotonic()) > 0:
                suite.client.wait(lambda: False, min(ASK_EVERY_S, left))
                asked = time.monotonic()
                if suite.count("query", "tagged share"):  # or the text need not be encoded
                    suite.ask_anew(THINGS[len(answers) % len(THINGS)])
                    answers.append(time.monotonic() - asked)
            now, delays = totals(suite), playback.take_pose_delays() or [np.nan]
            _, shed, missed, encoded, cpu = now - before
            memory = suite.megabytes()
            medians = (np.median(some or np.nan) for some in (playback.obstacle_delays[obstacles:], answers[texts:]))
            latency = (f"{1e3 * delay:.0f}" for delay in (*np.percentile(delays, (50, 95)), *medians))
            rate = len(delays) / (time.monotonic() - began)
            tables.row(round(end), rate, int(shed), int(missed), int(encoded), *latency, memory, cpu / window)
            before = now
        print(f"\nframes: {playback.sent} sent, {(before - first)[1]:.0f} shed")
        print(f"new obstacle published: {spread(playback.obstacle_delays)}; {playback.obstacles_missed} missed")
        print(f"new text answered: {spread(answers)}", flush=True)


def compare(recording: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        bag = write_bag(folder / "bag", open_recording(recording, Config().input).frames())
        freeocc("map", bag, "-o", folder / "map")
        freeocc("export", folder / "map", "--format", "npz", "-o", folder / "map.npz")
        offline = cells_of(np.load(folder / "map.npz")["occupied"])
        with running() as suite:
            clouds: list[PointCloud2] = []
            suite.client.node.create_subscription(
                PointCloud2, "occupancy", lambda cloud: clouds.insert(0, cloud), LATCHED
            )
            freeocc("play", bag)
            suite.settle()
            live, (frames, shed, *_) = cells_of(cloud_points(clouds[0])), totals(suite)
            print(f"\n{recording.name} as a bag in real time: {frames:.0f} frames, {shed:.0f} shed")
            overlap = len(live & offline) / len(live | offline)
            print(f"voxels: {len(live)} live, {len(offline)} offline, IoU {overlap:.2%}")
            for text in ("keyboard", "computer monitor"):
                saved = [
                    match["position"]
                    for match in json.loads(freeocc("query", folder / "map", text, "--json")[0])["matches"]
                ]
                answered = [xyz_of(match.position) for match in suite.client.ask(text).matches]
                print(f"{text}: live", np.round(answered, 2).tolist(), "offline", np.round(saved, 2).tolist())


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
        camera = d435i(*map(int, arguments.size.split("x")))
        for poses in arguments.poses:
            with tempfile.TemporaryDirectory() as folder:
                loop = Loop(Path(folder, "bag"), camera, arguments.rate, with_tf=poses == "external")
                stream(loop, poses, arguments.seconds)
        if arguments.data:
            compare(arguments.data / "tum_fr1_xyz")


if __name__ == "__main__":
    main()
