"""Any frames as a ROS 2 bag in the RealSense driver's layout."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Literal

from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import StoragePlugin, Writer

from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import Pose
from scenes.messages import BODY_FROM_OPTICAL, IMU, TF, TF_STATIC, TYPES, frame_messages, static_transforms


def write_bag(
    folder: Path,
    frames: Iterable[Frame],
    *,
    storage: Literal["mcap", "sqlite3"] = "mcap",
    compressed: bool = False,
    mount: Pose = BODY_FROM_OPTICAL,
    without: Collection[str] = (),
) -> Path:
    """Write a new folder, and return it.

    The topics follow from what the frames carry: depth, IMU, odom -> base_link for either pose and map -> odom for a
    map pose. `mount` is base_link_from_camera, in optical axes. `without` names topics to leave out.
    """
    connections = {}
    recorded = 0
    with Writer(folder, version=8, storage_plugin=StoragePlugin[storage.upper()]) as writer:
        for index, frame in enumerate(frames):
            messages = list(frame_messages(frame, mount, compressed))
            if index == 0:
                messages.insert(0, (TF_STATIC, static_transforms(frame.stamp, mount)))
            for topic, message in messages:
                if topic in without:
                    continue
                kind = message.__msgtype__
                if topic not in connections:
                    qos = [_qos(topic)]
                    connections[topic] = writer.add_connection(topic, kind, typestore=TYPES, offered_qos_profiles=qos)
                stamp = (message.transforms[0] if topic in (TF, TF_STATIC) else message).header.stamp
                # Readers sort by this time, so no two messages share one.
                recorded = max(recorded + 1, stamp.sec * 10**9 + stamp.nanosec)
                writer.write(connections[topic], recorded, TYPES.serialize_cdr(message, kind))
    return folder


def _qos(topic: str) -> Qos:
    unlimited = QosTime(0, 0)
    return Qos(
        history=QosHistory.KEEP_LAST,
        depth={TF: 100, TF_STATIC: 1}.get(topic, 10),
        reliability=QosReliability.BEST_EFFORT if topic == IMU else QosReliability.RELIABLE,
        durability=QosDurability.TRANSIENT_LOCAL if topic == TF_STATIC else QosDurability.VOLATILE,
        deadline=unlimited,
        lifespan=unlimited,
        liveliness=QosLiveliness.AUTOMATIC,
        liveliness_lease_duration=unlimited,
        avoid_ros_namespace_conventions=False,
    )
