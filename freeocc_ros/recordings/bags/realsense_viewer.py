"""Bags of the RealSense Viewer, which have no TF. Each stream, such as `/device_0/sensor_0/Depth_0`, has its own
extrinsics, and its sensor has the depth unit."""

import re
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.rotations import quaternion_from_matrix
from freeocc_ros.recordings.bags.files import Bag
from freeocc_ros.recordings.sync.messages import sample_of
from freeocc_ros.recordings.sync.pose_buffer import pose_of

_STREAM = re.compile(r"(/device_\d+/sensor_\d+)/[^/]+(?=/)")


def stream_of(topic: str) -> str:
    """The stream that a Viewer's topic belongs to, which serves as its frame. Empty for any other topic."""
    match = _STREAM.match(topic)
    return match[0] if match else ""


def extrinsics(bag: Bag) -> Any:
    """The streams' extrinsics, as a message on /tf_static."""
    transforms = []
    for topic, motion in _read(bag, r"/tf/\d+", "geometry_msgs/msg/Transform"):
        # What is stored takes points from a reference, which the topic's number names, into the stream.
        stream_from_reference = pose_of(sample_of(motion.translation, motion.rotation))
        rotation = stream_from_reference[:3, :3].T
        position, quaternion = -rotation @ stream_from_reference[:3, 3], quaternion_from_matrix(rotation)
        inverse = SimpleNamespace(translation=_named("xyz", position), rotation=_named("xyzw", quaternion))
        header = SimpleNamespace(frame_id=f"reference_{topic.rpartition('/')[2]}")
        transforms.append(SimpleNamespace(header=header, child_frame_id=stream_of(topic), transform=inverse))
    return SimpleNamespace(transforms=transforms)


def depth_unit(bag: Bag, depth_topic: str) -> float:
    """Metres per unit, or 0 if the bag does not say."""
    sensor = stream_of(depth_topic).rpartition("/")[0]
    for topic, option in _read(bag, r"/option/Depth Units/value", "std_msgs/msg/Float32"):
        if topic.startswith(sensor + "/"):
            if not 0.0 < option.data <= 1.0:
                raise UserError(f"{bag.path} gives {option.data} m as its depth unit. Set input.depth_unit.")
            return float(option.data)
    return 0.0


def _read(bag: Bag, ending: str, kind: str) -> Iterator[tuple[str, Any]]:
    topics = [name for name in bag.topics if re.search(ending + "$", name) and bag.topics[name] == kind]
    for topic, _, data in bag.messages(topics):
        if (message := bag.deserialise(topic, data)) is not None:
            yield topic, message


def _named(names: str, values: Array) -> SimpleNamespace:
    return SimpleNamespace(**dict(zip(names, values.tolist(), strict=True)))
