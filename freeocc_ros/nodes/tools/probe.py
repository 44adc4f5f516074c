"""Listens to the camera and TF for a few seconds, exactly as the slam node would."""

import itertools
import statistics
from dataclasses import dataclass

from freeocc_ros.core.config import Config
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import Frame
from freeocc_ros.nodes.camera_input import CameraInput
from freeocc_ros.nodes.client import Client
from freeocc_ros.nodes.tools.client_node import client_node
from freeocc_ros.recordings.capture import Capture

_PATIENCE_S = 8.0
_SAMPLE_S = 1.0


@dataclass(frozen=True)
class CameraReport:
    topic: str  # of the colour images
    frame_id: str
    frame: Frame  # the last
    rate: float  # Hz, by the stamps
    losses: str  # empty unless many frames were unusable


def listen(client: Client, config: Config) -> CameraReport:
    """Raises UserError, with the likely fix, if no usable frames come."""
    node = client_node(client, config)
    camera = CameraInput(node, lambda *_: None, lambda: None)
    captures: list[Capture] = []

    def heard_enough() -> bool:
        captures.extend(iter(camera.next, None))
        return bool(captures) and captures[-1].stamp - captures[0].stamp >= _SAMPLE_S

    client.wait(heard_enough, _PATIENCE_S)
    camera.examine()
    health = node.health
    if not captures:
        cause = health.status("").message.removeprefix("OK")
        raise UserError(f"{cause} The camera's driver must be running, in the same ROS_DOMAIN_ID.".lstrip())
    gaps = [later.stamp - earlier.stamp for earlier, later in itertools.pairwise(captures)]
    rate = 1 / max(statistics.median(gaps or [_PATIENCE_S]), 1e-3)
    losses = str(health.values["dropped because"]) if health.counts["dropped"] > len(captures) / 2 else ""
    return CameraReport(str(health.values["camera"]), camera.frame_id, captures[-1].decode(), rate, losses)
