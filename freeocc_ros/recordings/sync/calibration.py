"""The lenses of a camera that sends CameraInfo messages."""

from pathlib import Path
from typing import Any

from freeocc_ros.core.config.input import InputConfig
from freeocc_ros.core.errors import UserError
from freeocc_ros.recordings.datasets.intrinsics_files import read_intrinsics
from freeocc_ros.recordings.decoding.lens import HOW_TO_CALIBRATE, Lens, lens_from_message
from freeocc_ros.recordings.sync.topics import Topics, is_rectified


class Calibration:
    """The newest camera info holds, whatever its stamp: many drivers send it once, or with a stamp of zero."""

    def __init__(self, config: InputConfig, topics: Topics) -> None:
        self._topics = topics
        self._given = read_intrinsics(Path(config.camera_info).expanduser()) if config.camera_info else None
        self._lenses: dict[str, Lens] = {}  # by image topic
        self._complaint = ""

    def add(self, topic: str, info: Any) -> None:
        topics = self._topics
        for image, info_topic in ((topics.colour, topics.colour_info), (topics.depth, topics.depth_info)):
            if topic == info_topic:
                try:
                    self._lenses[image] = lens_from_message(info, topic, is_rectified(image))
                except UserError as error:
                    self._complaint = str(error)

    def of(self, image_topic: str) -> Lens | None:
        return self._lenses.get(image_topic)

    def lenses(self, aligned: bool, may_wait: bool) -> tuple[Lens, Lens] | None:
        """Colour's and depth's. Where they share a frame, one stands in for the other if that never comes."""
        topics = self._topics
        if self._given and aligned:
            return self._given, self._given
        colour, depth = self._given or self._lenses.get(topics.colour), self._lenses.get(topics.depth)
        awaited = (topics.colour_info and not colour) or (topics.depth_info and not depth)
        if aligned and not (awaited and may_wait):
            colour, depth = colour or depth, depth or colour
            # Kept, so that only the first frame waits.
            self._lenses |= {name: lens for name, lens in ((topics.colour, colour), (topics.depth, depth)) if lens}
        return (colour, depth) if colour and depth else None

    def why_missing(self) -> str:
        topics = self._topics
        if self._given or topics.colour in self._lenses:
            name = topics.depth_info or f"the camera_info of {topics.depth}"
            return self._complaint or f"Depth is not aligned to colour, and nothing came on {name}."
        name = topics.colour_info or f"the camera_info of {topics.colour}"
        return self._complaint or f"Nothing came on {name}. {HOW_TO_CALIBRATE}"
