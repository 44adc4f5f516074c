"""Names, objects and changes as rows of `annotations`, and back."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from freeocc_ros.core.annotations import Annotation, Kind
from freeocc_ros.storage.database.schema import Row

_IN_JSON = "position", "size", "yaw", "id", "first_seen", "last_seen", "noticed", "voxels", "colour"


def annotation_rows(annotations: list[Annotation]) -> Iterator[Row]:
    for number, one in enumerate(annotations):
        rest, feature = json.dumps({name: getattr(one, name) for name in _IN_JSON}), one.feature.astype("<f2").tobytes()
        yield number, one.kind.value, one.text, int(one.part), int(one.submap), rest, feature


def read_annotations(rows: Iterable[Row]) -> list[Annotation]:
    return [_annotation(*row[1:]) for row in sorted(rows)]


def _annotation(kind: str, text: str, part: int, submap: int, rest: str, feature: bytes) -> Annotation:
    fields: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in json.loads(rest).items()
    }
    return Annotation(Kind(kind), text=text, part=part, submap=submap, feature=np.frombuffer(feature, "<f2"), **fields)
