"""Which of TF's frames are the map, odometry's and the robot's base, whatever a robot calls them."""

import re
from collections.abc import Iterator

from freeocc_ros.core.config.input import InputConfig
from freeocc_ros.recordings.sync.messages import frame_name
from freeocc_ros.recordings.sync.pose_buffer import Sample

_MAP = re.compile(r"(.*[/_])?map(_frame)?")
_WORLD = re.compile(r"(.*[/_])?(world|earth)(_frame)?")
_ODOM = re.compile(r"(.*[/_])?odom(etry)?(_[^/]*)?")
_BASE = re.compile(r"(.*[/_])?base_(link|footprint)")
_ON_A_ROBOT = re.compile(r"base|link|body|chassis|cam|optical|sensor|imu")


def is_odom(frame: str) -> bool:
    return bool(_ODOM.fullmatch(frame))


class FrameNames:
    """A name that the settings leave at its default gives way to its like, such as `robot1/map`, if TF lacks it."""

    def __init__(self, config: InputConfig) -> None:
        self.map, self.odom, self.base = map(frame_name, (config.map_frame, config.odom_frame, config.base_frame))
        self._parents: dict[str, str] = {}
        self._first: dict[str, Sample] = {}  # of the links that are not static, by child
        self._moved: set[str] = set()

    def add(self, parent: str, child: str, sample: Sample | None) -> None:
        """A static link has no sample."""
        self._parents[child] = parent
        if sample is not None and self._first.setdefault(child, sample) != sample:
            self._moved.add(child)

    def ancestry(self, frame: str) -> list[str]:
        return ancestry(self._parents, frame)

    def children(self, frame: str) -> list[str]:
        return [child for child, parent in self._parents.items() if parent == frame]

    def apart(self, first: str, second: str) -> bool:
        """Whether TF joins two frames only by way of a fixed one, as it does two robots."""
        above = self.ancestry(first)
        common = next((frame for frame in self.ancestry(second) if frame in above), "")
        return common in (self.map, self.odom) or any(kind.fullmatch(common) for kind in (_MAP, _WORLD, _ODOM))

    def resolve(self, camera: str, odometry_frame: str | None) -> None:
        """`odometry_frame` is the fixed frame of an odometry topic that moves the camera."""
        above = self.ancestry(camera)
        # A fixed `world` is often there only so that RViz has a frame, and is then no pose.
        carried, moved = (_above_any(above, links) for links in (set(self._first), self._moved))
        carried += self.ancestry(odometry_frame) if odometry_frame else []
        if self.map == "map" and not self._joins("map", above + carried):
            self.map = next(filter(_MAP.fullmatch, carried), next(filter(_WORLD.fullmatch, moved), "map"))
        if self.odom == "odom" and not self._joins("odom", above):
            self.odom = next(filter(is_odom, carried), "odom")
        if self.base == "base_link" and not self._joins("base_link", above):
            self.base = next(filter(_BASE.fullmatch, above), "base_link")

    def fixed_links(self) -> Iterator[tuple[str, str]]:
        """The parent and the child of each link that seems to say where something is in the world."""
        for child in self._first:
            parent = self._parents[child]
            named = any(pattern.fullmatch(parent) for pattern in (_MAP, _WORLD, _ODOM)) or parent in (
                self.map,
                self.odom,
            )
            unknown = parent not in self._parents and not _ON_A_ROBOT.search(parent.lower())
            if (named and not _WORLD.fullmatch(parent)) or (child in self._moved and (named or unknown)):
                yield parent, child

    def _joins(self, frame: str, others: list[str]) -> bool:
        return self.ancestry(frame)[-1] in others


def ancestry(parents: dict[str, str], frame: str) -> list[str]:
    """The frame and those above it. A cycle ends the list."""
    frames = {frame: None}
    while (frame := parents.get(frame, frame)) not in frames:
        frames[frame] = None
    return list(frames)


def _above_any(frames: list[str], children: set[str]) -> list[str]:
    return next((frames[index + 1 :] for index, frame in enumerate(frames) if frame in children), [])
