"""Names, objects and changes as messages."""

import math

import numpy as np

from freeocc_ros import msg
from freeocc_ros.core.annotations import Annotation, Kind
from freeocc_ros.nodes.messages import fields
from freeocc_ros.nodes.messages.vectors import header, point, vector, xyz_of
from freeocc_ros.query.changes import Change

_INTEGERS, _STAMPS = ("id", "part", "submap", "voxels"), ("first_seen", "last_seen", "noticed")


def write_annotations(message: msg.Annotations, annotations: list[Annotation]) -> None:
    message.annotations = list(map(_message_of, annotations))


def read_annotations(message: msg.Annotations) -> list[Annotation]:
    return list(map(_annotation_of, message.annotations))


def changes_message(frame: str, stamp: float, changes: list[Change]) -> msg.Changes:
    return msg.Changes(header=header(frame, stamp), changes=[_change_message(frame, one) for one in changes])


def _change_message(frame: str, one: Change) -> msg.Change:
    message = msg.Change(header=header(frame, one.noticed), change=one.change, name=one.name or "")
    message.position, message.size = point(one.position), vector(one.size)
    message.previous = [point(one.previous)] if one.previous else []
    return message


def _message_of(one: Annotation) -> msg.Annotation:
    numbers = {name: int(getattr(one, name)) for name in _INTEGERS} | {
        name: float(getattr(one, name)) for name in _STAMPS
    }
    message = msg.Annotation(
        kind=one.kind.value, text=one.text, position=point(one.position), size=vector(one.size), **numbers
    )
    message.colour[:] = one.colour
    fields.put(message.yaw, [] if one.yaw is None else [one.yaw])
    fields.put(message.feature, one.feature)
    return message


def _annotation_of(message: msg.Annotation) -> Annotation:
    position, size, (red, green, blue) = xyz_of(message.position), xyz_of(message.size), message.colour.tolist()
    numbers = {name: getattr(message, name) for name in _INTEGERS + _STAMPS}
    if not all(map(math.isfinite, (*position, *size, *numbers.values()))):
        raise ValueError("an annotation holds NaN or infinity")
    yaw, feature = next(iter(fields.take(message, "yaw", -1).tolist()), None), fields.take(message, "feature", -1)
    return Annotation(
        Kind(message.kind),
        position,
        size,
        message.text,
        yaw,
        colour=(red, green, blue),
        feature=feature.astype(np.float16),
        **numbers,
    )
