"""The frames of a bag."""

import heapq
import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from freeocc_ros.core.config.input import InputConfig
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import Frame
from freeocc_ros.recordings.bags import realsense_viewer
from freeocc_ros.recordings.bags.files import open_bag
from freeocc_ros.recordings.capture import Capture
from freeocc_ros.recordings.recording import Recording
from freeocc_ros.recordings.sync.assembler import DISCOVERY_S, FrameAssembler
from freeocc_ros.recordings.sync.messages import stamp_of
from freeocc_ros.recordings.sync.topics import missing_cameras, select_other_cameras, select_topics

log = logging.getLogger(__name__)

_PATIENCE_S = 3.0  # nobody waits for these frames, and a busy recorder can write a topic late
_MAX_LAG_NS = 2_000_000_000


class BagRecording(Recording):
    def __init__(self, path: Path, config: InputConfig, poses: str) -> None:
        self._bag = bag = open_bag(path)
        try:
            self._topics = topics = select_topics(bag.topics, config)
            if complaint := missing_cameras(bag.topics, config):
                raise UserError(complaint)
        except UserError as error:
            raise UserError(f"{path}: {error}") from error
        self._others = select_other_cameras(bag.topics, config, topics)
        self._lead_topic = topics.depth or topics.colour
        super().__init__(path, config.map_frame, bag.counts[self._lead_topic])
        self._from_viewer = bool(realsense_viewer.stream_of(topics.colour))
        if self._from_viewer:
            self._topics = replace(topics, tf_static=("/tf_static",))
            unit = config.depth_unit or realsense_viewer.depth_unit(bag, topics.depth)
            config = config.model_copy(update={"depth_unit": unit})
        self._config, self._poses = config, poses
        self._explanation = ""
        self._assembler: FrameAssembler | None = None
        log.info(
            "Reading %s.",
            " and ".join(filter(None, (topics.colour, topics.depth, *(one.depth for one in self._others)))),
        )

    def frames(self) -> Iterator[Frame]:
        yield from super().frames()
        for complaint in self._assembler.others.complaints(final=True) if self._assembler else []:
            if self._config.other_camera_names:
                raise UserError(f"Cannot use {self.path}. {complaint}")
            log.warning("%s", complaint)

    def captures(self) -> Iterator[Capture]:
        bag, topics = self._bag, self._topics
        discovery = DISCOVERY_S if topics.tf or topics.odometry or topics.imu else 0.0
        assembler = FrameAssembler(self._config, topics, self._poses, patience=_PATIENCE_S, discovery=discovery)
        assembler.losses = self.losses
        assembler.others.follow(self._others)
        self._assembler = assembler
        for topic, message in self._constants():
            assembler.add(topic, message)
        for topic, message in self._streams():
            yield from assembler.add(topic, message)
        yield from assembler.flush()
        self._explanation, self.frame_id = assembler.obstacle, assembler.names.map
        if refusal := assembler.refusal():
            raise UserError(f"Cannot use {self.path}. {refusal}")
        recorded = bag.promised(self._lead_topic)
        # How much a file lost with its end may be unknown, but it was something.
        self.losses.add("damage in the bag", count=max(recorded - assembler.received[self._lead_topic], bag.damaged))

    def why_empty(self) -> str:
        return self._explanation or super().why_empty()

    def _constants(self) -> Iterator[tuple[str, Any]]:
        """What is sent once holds from the start, wherever in the bag it was recorded."""
        topics = self._topics
        if self._from_viewer:
            yield topics.tf_static[0], realsense_viewer.extrinsics(self._bag)
        else:
            yield from (entry[1:] for entry in self._messages(list(topics.tf_static)))
        for info in (name for one in (topics, *self._others) for name in (one.colour_info, one.depth_info)):
            yield from (entry[1:] for entry in islice(self._messages([info]), 1))

    def _streams(self) -> Iterator[tuple[str, Any]]:
        """All messages, in one pass. Only a topic that was recorded far from its turn gets a pass of its own."""
        topics = self._topics
        cameras = topics, *self._others
        images = {name for camera in cameras for name in (camera.colour, camera.depth)}
        delays = {name: self._delay(name) for name in {*images, *topics.tf, topics.odometry}}
        usual = delays[self._lead_topic] or 0
        lags = {name: delay - usual for name, delay in delays.items() if delay is not None}
        lags = {name: lag for name, lag in sorted(lags.items()) if abs(lag) > _MAX_LAG_NS}
        passes = [self._messages([name], lag) for name, lag in lags.items()]
        passes.append(self._messages(sorted({name for camera in cameras for name in camera.types} - lags.keys())))
        return (entry[1:] for entry in heapq.merge(*passes, key=lambda entry: entry[0]))

    def _delay(self, topic: str) -> int | None:
        """How long after its stamp the topic was recorded, in nanoseconds."""
        delays = []
        for time, _, message in islice(self._messages([topic]), 4):
            delays += sorted(time - round(stamp_of(part) * 1e9) for part in getattr(message, "transforms", [message]))[
                :1
            ]
        # A stale stamp, such as zero, says nothing about the recorder, and nor does a single wild one.
        return sorted(delays)[len(delays) // 4] if delays else None

    def _messages(self, topics: list[str], lag: int = 0) -> Iterator[tuple[int, str, Any]]:
        for topic, time, data in self._bag.messages(topics):
            if (message := self._bag.deserialise(topic, data)) is not None:
                if self._from_viewer and hasattr(message, "header"):
                    message.header.frame_id = realsense_viewer.stream_of(topic)
                yield time - lag, topic, message
