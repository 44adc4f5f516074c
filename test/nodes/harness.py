"""Drives running nodes. Every wait is for a condition; its limit only ends a test that would hang."""

import os
import signal
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from nav_msgs.msg import OccupancyGrid
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import PointCloud2

from benchmarks.live_camera import LiveCamera, cells_of, cloud_points
from freeocc_ros.nodes.tools.monitor import Monitor
from freeocc_ros.nodes.transport.pacing import LATCHED
from scenes.film import film
from scenes.paths import timed
from scenes.sensor import d435i

LIMIT_S = 200
SMALL = d435i(320, 240)
RELIABLE, BEST_EFFORT = QoSProfile(depth=200), QoSProfile(depth=200, reliability=ReliabilityPolicy.BEST_EFFORT)


class Suite:
    def __init__(self, process, client, nodes, folder):
        self.process, self.client, self.nodes, self.folder = process, client, nodes, folder
        self.maps = folder / "maps"
        self.monitor = Monitor(client)
        self.camera = None
        self.clock = 1000.0

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def until(self, condition):
        self.client.wait(lambda: condition() or self.process.poll() is not None, LIMIT_S)
        assert condition(), f"{self.monitor.values}\n{self.log[-1500:]}"

    def settle(self):
        for _ in range(LIMIT_S // 10):
            if self.monitor.wait_until_idle(self.nodes, 10):
                return
            assert self.process.poll() is None, self.log
        raise AssertionError(f"never idle: {self.monitor.values}\n{self.log[-1500:]}")

    def value(self, node, key):
        return self.monitor.values[f"{node}_node"].get(key, "")

    def count(self, node, key):
        return int(self.value(node, key) or 0)

    def complaint(self, node):
        return self.monitor.statuses[f"{node}_node"].message

    def set(self, node, name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.client.call(SetParameters, f"{node}_node/set_parameters", parameters=parameters).results[0]

    def kill(self, node):
        """Kill a node that this suite started, and wait until its successor reports."""
        pid = self.count(node, "pid")
        os.kill(pid, signal.SIGKILL)
        self.until(lambda: self.count(node, "pid") != pid)

    @contextmanager
    def listening(self, kind, topic, qos=LATCHED):
        heard = []
        subscription = self.client.node.create_subscription(kind, topic, heard.append, qos)
        try:
            yield heard
        finally:
            self.client.node.destroy_subscription(subscription)

    def latest(self, kind, topic):
        """The first message that a newcomer gets."""
        with self.listening(kind, topic) as heard:
            self.until(lambda: heard)
        return heard[0]

    def points(self):
        return cloud_points(self.latest(PointCloud2, "occupancy"))

    def cells(self):
        return cells_of(self.points())

    def ground(self):
        """The 2D map, as a function of x and y."""
        grid = self.latest(OccupancyGrid, "map")
        cells, corner = np.reshape(grid.data, (grid.info.height, grid.info.width)), grid.info.origin.position
        return lambda x, y: cells[
            int((y - corner.y) / grid.info.resolution), int((x - corner.x) / grid.info.resolution)
        ]

    def plug_in(self, reliable=True, imu=False, **options):
        if self.camera:
            self.camera.unplug()
        self.camera = LiveCamera(self.client.node, RELIABLE if reliable else BEST_EFFORT, imu, **options)
        self.until(self.camera.heard)

    def frames(self, scene, poses, **options):
        """Stamped on from the last ones."""
        for frame in film(scene, timed(poses), SMALL, **options):
            self.clock += 0.1
            yield replace(frame, stamp=self.clock)

    def show(self, frames):
        """Publish frames, and wait until the map has taken them in."""
        expected = self.frames_in()
        for frame in frames:
            self.camera.show(frame)
            expected += 1
        self.until(lambda: self.frames_in() >= expected)
        self.settle()

    def frames_in(self):
        return sum(self.count("slam", key) for key in ("frames", "shed", "dropped"))


def inside(points, box, margin=0.0):
    return int(np.count_nonzero(box.contains(points, margin)))


def copy_from(messages):
    """What a listener to `blocks` holds: its voxels' centres and states, and the colours of the occupied ones."""
    held = {}
    for message in messages:
        held = {} if message.snapshot else held
        states, colours = np.reshape(message.states, (-1, 512)), np.reshape(message.colours, (-1, 3))
        owned = np.split(colours, np.cumsum((states == message.OCCUPIED).sum(axis=1)))
        blocks = map(tuple, np.reshape(message.blocks, (-1, 3)).tolist())
        held |= zip(blocks, zip(states, owned, strict=False), strict=True)
    cells = 8 * np.array(list(held))[:, None] + np.argwhere(np.ones((8, 8, 8)))
    states, colours = map(np.concatenate, zip(*held.values(), strict=True))
    return (cells.reshape(-1, 3) + 0.5) * messages[-1].voxel_size, states, colours


def overlap(first, second):
    return len(first & second) / len(first | second)
