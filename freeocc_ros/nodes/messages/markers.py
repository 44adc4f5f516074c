"""Answers and the legend, for RViz."""

from collections.abc import Iterable
from itertools import product

import numpy as np
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from freeocc_ros.core.arrays import Array
from freeocc_ros.nodes.messages import conversions
from freeocc_ros.nodes.messages.vectors import colour, point, quaternion, vector
from freeocc_ros.query.answers import Answer, Entry, Room

_BEST, _OTHER = (255, 0, 255), (255, 170, 0)
_LINE_M = 0.01
_TEXT_M = 0.12
_SPACE_M = 0.04  # RViz takes a text's scale.x for the width of a space
_LONGEST_LABEL = 60
_LEGEND_LINES = 30
_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
_EDGES = _CORNERS[[end for a, b in product(range(8), (1, 2, 4)) if not a & b for end in (a, a | b)]]


def highlight(head: Header, answer: Answer) -> PointCloud2:
    centres = np.concatenate([np.zeros((0, 3)), *(match.centres for match in answer.matches)])
    best = len(answer.matches[0].centres) if answer.matches else 0
    return conversions.cloud(head, centres, np.where(np.arange(len(centres))[:, None] < best, _BEST, _OTHER))


def boxes(head: Header, answer: Answer) -> MarkerArray:
    """Each match's box and label, and an arrow where to stand."""
    markers = []
    for rank, match in enumerate(answer.matches):
        rgb = _OTHER if rank else _BEST
        box = _marker(head, "box", Marker.LINE_LIST, match.position, (_LINE_M, 0, 0), rgb)
        box.points = list(map(point, _EDGES * match.size))
        above = np.add(match.position, (0, 0, match.size[2] / 2 + _TEXT_M))
        markers += [box, _label(head, f"{answer.text[:_LONGEST_LABEL]} {match.score:.2f}", above, rgb)]
        if match.goal is not None:
            x, y, yaw = match.goal
            markers.append(_marker(head, "goal", Marker.ARROW, (x, y, 0), (0.4, 0.05, 0.05), rgb))
            markers[-1].pose.orientation = quaternion((0, 0, np.sin(yaw / 2), np.cos(yaw / 2)))
    return _replacing_all(head, markers)


def legend(head: Header, entries: list[Entry], foot: Array) -> MarkerArray:
    """A column of names in their colours, standing on `foot`."""
    lines = entries[:_LEGEND_LINES][::-1]
    places = foot + np.outer(np.arange(len(lines)), (0, 0, 1.3 * _TEXT_M))
    return _replacing_all(head, [_label(head, e.name, place, e.colour) for e, place in zip(lines, places, strict=True)])


def rooms(head: Header, rooms: list[Room]) -> MarkerArray:
    """Each room's outline and name, and a line to each of its neighbours."""
    markers, places = [], {room.id: room.position for room in rooms}
    for room in rooms:
        outline = _marker(
            head, "outline", Marker.LINE_STRIP, (0, 0, room.position[2] + 0.05), (0.04, 0, 0), room.colour
        )
        outline.points = [point((x, y, 0)) for x, y in room.outline]
        markers += [outline, _label(head, room.name, np.add(room.position, (0, 0, 1)), room.colour)]
        markers[-1].scale.z = 2.5 * _TEXT_M
        if ends := [end for id in room.neighbours if id > room.id for end in (room.position, places[id])]:
            markers.append(_marker(head, "link", Marker.LINE_LIST, (0, 0, 0.05), (_LINE_M, 0, 0), room.colour))
            markers[-1].points = list(map(point, ends))
    return _replacing_all(head, markers)


def _label(head: Header, text: str, position: Iterable[float], rgb: Iterable[int]) -> Marker:
    marker = _marker(head, "label", Marker.TEXT_VIEW_FACING, position, (_SPACE_M, 0, _TEXT_M), rgb)
    marker.text = text
    return marker


def _marker(
    head: Header, group: str, kind: int, position: Iterable[float], scale: Iterable[float], rgb: Iterable[int]
) -> Marker:
    marker = Marker(header=head, ns=group, type=kind, scale=vector(scale), color=colour(rgb))
    marker.pose.position = point(position)
    return marker


def _replacing_all(head: Header, markers: list[Marker]) -> MarkerArray:
    for id, marker in enumerate(markers):
        marker.id = id
    return MarkerArray(markers=[Marker(header=head, action=Marker.DELETEALL), *markers])
