"""What the slam stage asks of a source of poses."""

from typing import Protocol

from freeocc_ros.core.frames import Frame
from freeocc_ros.slam.graph.pose_graph import RelativePose


class FrontEnd(Protocol):
    """References frames on the stage's graph, and moves the graph's nodes as it learns better."""

    @property
    def loops(self) -> int:
        """How many it has closed."""

    @property
    def drifts(self) -> bool:
        """Whether its poses on a revisit may disagree with the first visit's until they are corrected."""

    def locate(self, frame: Frame) -> RelativePose | None:
        """Where the frame was taken, or None if that is not known."""

    def finish(self) -> None:
        """Complete whatever may still move the graph."""
