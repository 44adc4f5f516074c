"""The 2D grid: whole on `map`, and as changes on `map_updates` while every listener takes those.

Nav2's static layer takes updates only if `subscribe_to_updates` is set. It loses those that arrive while a whole map
waits for its next cycle, and neither it nor RViz can tell of a loss. So an update covers all that has changed since the
last whole map, and is repeated: that map and the latest update always make the present grid.
"""

import math
import time
from collections import Counter
from collections.abc import Callable

import cv2
import numpy as np
from map_msgs.msg import OccupancyGridUpdate
from nav_msgs.msg import OccupancyGrid
from rclpy.duration import Duration

from freeocc_ros.core.arrays import Array
from freeocc_ros.nodes.messages.fields import put, take
from freeocc_ros.nodes.stage_node import StageNode
from freeocc_ros.nodes.transport.pacing import SLOW_OUTPUT, LatchedOutput

WHOLE_AFTER_S = 30.0  # bounds the area that an update covers


class GridOutput(LatchedOutput):
    def __init__(self, node: StageNode, build: Callable[[], OccupancyGrid]) -> None:
        super().__init__(node, OccupancyGrid, "map", build, SLOW_OUTPUT)
        # Listeners add the suffix to the name that they use, so it follows a remapping.
        self._updates = node.create_publisher(OccupancyGridUpdate, f"{self._publisher.topic_name}_updates", 10)
        self._grid = OccupancyGrid()  # as the listeners have it
        self._changed: Array = np.zeros((0, 0), bool)  # since the last whole map
        self._whole_due = math.inf
        node.on_tick(self._repeat)

    def _send(self, grid: OccupancyGrid, to_newcomer: bool) -> None:
        earlier, self._grid = self._grid, grid
        if to_newcomer or _layout(grid) != _layout(earlier) or not self._all_take_updates():
            self._send_whole()
        else:
            self._changed |= _cells(grid) != _cells(earlier)
            self._send_update()

    def _repeat(self) -> None:
        if self._whole_due == math.inf or not self._current:
            return
        if time.monotonic() >= self._whole_due:  # this also mends what an update did that a whole map had overtaken
            self._whole_due = math.inf
            self._send_whole()
        elif self._all_take_updates():
            self._send_update()
        elif self._changed.any():
            self._send_whole()

    def _send_whole(self) -> None:
        self._changed = np.zeros(_cells(self._grid).shape, bool)
        super()._send(self._grid, to_newcomer=True)

    def _send_update(self) -> None:
        x, y, width, height = cv2.boundingRect(self._changed.view(np.uint8))
        if not width:
            return
        update = OccupancyGridUpdate(header=self._grid.header, x=x, y=y, width=width, height=height)
        put(update.data, _cells(self._grid)[y : y + height, x : x + width])
        self._updates.publish(update)
        self._whole_due = min(self._whole_due, time.monotonic() + WHOLE_AFTER_S)
        if self._publisher.wait_for_all_acked(Duration()):
            self._withdraw()  # a latecomer, such as map_saver, must not get the map as it was

    def _all_take_updates(self) -> bool:
        def listeners(topic: str) -> Counter[tuple[str, str]]:
            found = self._node.get_subscriptions_info_by_topic(topic)
            return Counter((one.node_namespace, one.node_name) for one in found)

        return listeners(self._publisher.topic_name) <= listeners(self._updates.topic_name)


def _cells(grid: OccupancyGrid) -> Array:
    return take(grid, "data", grid.info.height, grid.info.width)


def _layout(grid: OccupancyGrid) -> tuple[float, ...]:
    info = grid.info
    return info.width, info.height, info.resolution, info.origin.position.x, info.origin.position.y
