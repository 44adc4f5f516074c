"""What the slam stage asks of a source of poses."""

from dataclasses import dataclass
from typing import Literal, Protocol

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import Frame
from freeocc_ros.slam.alignment.depth_frame import DepthFrame
from freeocc_ros.slam.graph.pose_graph import RelativePose

Failure = Literal["lost", "unconstrained", "mislocalised", "unlocalised"]
"""Why a frame has no pose: its view fits nothing known, leaves some motion open, contradicts the map, or has not been
found in a map that is only localised in."""


@dataclass(frozen=True)
class Estimate:
    """A frame's pose, before it is checked against the map."""

    relative: RelativePose
    covariance: Array | None = None  # (6, 6) against the fragment's origin, of a twist in the camera's axes
    view: DepthFrame | None = None  # if what moves in it has been marked already


class FrontEnd(Protocol):
    """Places frames on the stage's graph, and moves the graph's nodes as it learns better."""

    @property
    def loops(self) -> int:
        """How many it has closed."""

    @property
    def drifts(self) -> bool:
        """Whether its poses on a revisit may disagree with the first visit's until they are corrected."""

    def locate(self, frame: Frame) -> Estimate | Failure: ...

    def finish(self) -> None:
        """Complete whatever may still move the graph."""
