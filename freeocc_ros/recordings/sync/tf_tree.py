"""A TF tree that needs no ROS."""

from typing import Any, Protocol

import numpy as np

from freeocc_ros.core.poses import Pose
from freeocc_ros.recordings.sync.frame_names import ancestry
from freeocc_ros.recordings.sync.messages import frame_name, frame_of, sample_of, stamp_of
from freeocc_ros.recordings.sync.pose_buffer import LIVE_CAPACITY, PoseBuffer, pose_of


class Transforms(Protocol):
    """What the assembler needs of a TF buffer. No method waits or raises."""

    def add(self, transform: Any, static: bool) -> None:
        """Take a TransformStamped."""

    def connected(self, target: str, source: str) -> bool:
        """Whether a path joins the two frames, at any time."""

    def lookup(self, target: str, source: str, stamp: float) -> Pose | None:
        """target_from_source, or None while it is not known. It is never extrapolated."""

    def clear(self) -> None:
        """Forget all but the static transforms."""


class TfTree:
    def __init__(self) -> None:
        self._parents: dict[str, str] = {}
        self._links: dict[str, Pose | PoseBuffer] = {}  # parent_from_child, by child

    def add(self, transform: Any, static: bool) -> None:
        parent, child = frame_of(transform), frame_name(transform.child_frame_id)
        sample = sample_of(transform.transform.translation, transform.transform.rotation)
        link = self._links.get(child)
        if static:
            link = pose_of(sample)
        else:
            if not isinstance(link, PoseBuffer) or self._parents[child] != parent:
                link = PoseBuffer(LIVE_CAPACITY)
            link.add(stamp_of(transform), sample)
        self._parents[child], self._links[child] = parent, link

    def connected(self, target: str, source: str) -> bool:
        return self._ancestry(target)[-1] == self._ancestry(source)[-1]

    def lookup(self, target: str, source: str, stamp: float) -> Pose | None:
        targets, sources = self._ancestry(target), self._ancestry(source)
        common = next((frame for frame in sources if frame in targets), None)
        if common is None:
            return None
        common_from_source = self._compose(sources[: sources.index(common)], stamp)
        common_from_target = self._compose(targets[: targets.index(common)], stamp)
        if common_from_source is None or common_from_target is None:
            return None
        # Written out, since a broken transform must come through as NaN rather than raise.
        rotation = common_from_target[:3, :3].T
        common_from_source[:3, 3] -= common_from_target[:3, 3]
        common_from_source[:3] = rotation @ common_from_source[:3]
        return common_from_source

    def clear(self) -> None:
        for child, link in self._links.items():
            if isinstance(link, PoseBuffer):
                self._links[child] = PoseBuffer(LIVE_CAPACITY)

    def _ancestry(self, frame: str) -> list[str]:
        return ancestry(self._parents, frame)

    def _compose(self, children: list[str], stamp: float) -> Pose | None:
        pose = np.eye(4)
        for child in children:
            link = self._links[child]
            step = link.settled_at(stamp) if isinstance(link, PoseBuffer) else link
            if step is None:
                return None
            pose = step @ pose
        return pose
