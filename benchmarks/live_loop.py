"""The live benchmark's camera: one turn round a room, as a looping bag."""

import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import PointCloud2

from benchmarks.live_camera import cloud_points, driver_qos
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import transform
from freeocc_ros.core.rotations import pose_from
from freeocc_ros.nodes.client import Client
from freeocc_ros.nodes.tools.player import Player
from freeocc_ros.nodes.transport.pacing import LATCHED
from freeocc_ros.recordings.bags.files import open_bag
from freeocc_ros.recordings.sync.messages import sample_of, stamp_of
from scenes.bag import write_bag
from scenes.film import film
from scenes.interior import Palette
from scenes.layouts import furnished_room
from scenes.messages import COLOUR_INFO
from scenes.sensor import d435i_depth
from scenes.shapes import box

_BOX_AT_S = (3.0, 5.0, 7.0)
_BOX_FOR_S = 0.6
_BOX_SIDE_M = 0.25
_ENOUGH_VOXELS = 12  # half of the box's face
_GIVE_UP_S = 1.5


class Loop:
    """A bag of raw images, the depth both whole and aligned, with poses on TF or without."""

    def __init__(self, folder: Path, camera: Camera, rate: float, with_tf: bool) -> None:
        room = furnished_room()
        self.camera, self.rate, self.path = camera, rate, room.path(rate)
        whole = d435i_depth(camera.width, camera.height)
        stay = round(_BOX_FOR_S * rate)
        # Each box floats where the camera is about to look.
        firsts = [round(seconds * rate) for seconds in _BOX_AT_S]
        self.boxes = {first: self.path.poses[first + stay // 2, :3] @ (0, 0, 1, 1) for first in firsts}

        def frames() -> Iterator[Frame]:
            shots = film(room.scene, self.path, camera, noise=True, map_pose=with_tf, depth_camera=whole)
            for index, frame in enumerate(shots, 1):
                yield frame
                if index in self.boxes:
                    room.scene.add("box", box(self.boxes[index], (_BOX_SIDE_M,) * 3, Palette(index).paint()))
                if index - stay in self.boxes:
                    room.scene.remove("box")

        self.bag = write_bag(folder, frames())


class Playback:
    """Plays on a thread, and times the poses and the boxes' voxels that come back while the client waits."""

    def __init__(self, client: Client, loop: Loop) -> None:
        self.sent = self.obstacles_missed = 0
        self.obstacle_delays: list[float] = []
        self._loop = loop
        self._sent_at = np.zeros(len(loop.path.stamps))
        self._pose_delays: list[float] = []
        self._world_from_map = np.eye(4)
        self._points = np.zeros((0, 3))
        self._awaited: tuple[np.ndarray, float] | None = None
        self._stopping, self._thread = threading.Event(), threading.Thread(target=self._publish)
        client.node.create_subscription(PoseStamped, "pose", self._note_pose, 100)
        client.node.create_subscription(PointCloud2, "occupancy", self._note_cloud, LATCHED)
        self._player = Player(open_bag(loop.bag), qos=driver_qos)
        self._player.wait_for_listeners()

    def __enter__(self) -> "Playback":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    def take_pose_delays(self) -> list[float]:
        delays, self._pose_delays = self._pose_delays, []
        return delays

    def _publish(self) -> None:
        with self._player:
            while not self._stopping.is_set():
                # A frame's clock starts with the camera info that goes just ahead of its images.
                for index, _ in enumerate(topic for topic in self._player.play() if topic == COLOUR_INFO):
                    if self._stopping.is_set():
                        return
                    self._note_frame(index)

    def _note_frame(self, index: int) -> None:
        now = self._sent_at[index] = time.monotonic()
        if self._awaited and now - self._awaited[1] > _GIVE_UP_S:
            self._awaited, self.obstacles_missed = None, self.obstacles_missed + 1
        if index in self._loop.boxes and not self._shows(self._loop.boxes[index]):
            self._awaited = self._loop.boxes[index], now
        self.sent += 1

    def _note_pose(self, message: PoseStamped) -> None:
        path = self._loop.path
        index = round((stamp_of(message) - path.stamps[0]) * self._loop.rate)
        self._pose_delays.append(time.monotonic() - self._sent_at[index])
        sample = sample_of(message.pose.position, message.pose.orientation)
        self._world_from_map = path.poses[index] @ np.linalg.inv(pose_from(sample[:3], sample[3:]))

    def _note_cloud(self, cloud: PointCloud2) -> None:
        now, awaited, self._points = time.monotonic(), self._awaited, cloud_points(cloud)
        if awaited and self._shows(awaited[0]):
            self._awaited = None
            self.obstacle_delays.append(now - awaited[1])

    def _shows(self, centre: np.ndarray) -> bool:
        near = np.abs(self._points - transform(np.linalg.inv(self._world_from_map), centre).astype(np.float32))
        return np.count_nonzero((near < _BOX_SIDE_M).all(axis=1)) >= _ENOUGH_VOXELS
