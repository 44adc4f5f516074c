"""Listens to the camera and TF for a few seconds, exactly as the slam node would."""

import itertools
from dataclasses import dataclass

from freeocc_ros.core.config import Config
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import Frame
from freeocc_ros.nodes.camera_input import CameraInput
from freeocc_ros.nodes.client import Client
from freeocc_ros.nodes.onlooker import onlooker
from freeocc_ros.recordings.assembler import FrameAssembler
from freeocc_ros.recordings.capture import Capture

_PATIENCE_S = 8.0
_SAMPLE_S = 1.0


@dataclass(frozen=True)
class Hearing:
    assembler: FrameAssembler
    frame: Frame  # the last
    rate: float  # Hz, by the stamps


def listen(client: Client, config: Config) -> Hearing:
    """Raises UserError, with the likely fix, if no usable frames come."""
    node = onlooker(client, config)
    camera = CameraInput(node, lambda _: None)
    captures: list[Capture] = []

    def heard_enough() -> bool:
        captures.extend(iter(camera.next, None))
        return bool(captures) and captures[-1].stamp - captures[0].stamp >= _SAMPLE_S

    client.wait(heard_enough, _PATIENCE_S)
    if camera.assembler is None or len(captures) < 2:
        camera.examine()
        raise UserError(camera.assembler.explain() if camera.assembler else node.health.status("").message)
    gaps = sorted(later.stamp - earlier.stamp for earlier, later in itertools.pairwise(captures))
    return Hearing(camera.assembler, captures[-1].decode(), 1 / max(gaps[len(gaps) // 2], 1e-3))
