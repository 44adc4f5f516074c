"""The topic `blocks`: the voxel blocks that changed, from which a listener keeps a copy of the map."""

from collections.abc import Callable

import numpy as np
from std_msgs.msg import Empty, Header

from freeocc_ros.core.arrays import Array
from freeocc_ros.map.index import BlockIndex
from freeocc_ros.msg import VoxelBlocks
from freeocc_ros.nodes.messages.blocks import voxel_blocks
from freeocc_ros.nodes.stage_node import StageNode
from freeocc_ros.nodes.transport.pacing import Audience, Throttle
from freeocc_ros.occupancy.grid import VoxelGrid

MOST_BLOCKS = 4096  # in one message, of some 2.5 MB
_DEPTH = 16
_NO_REVISION = -1


class BlockOutput:
    """Like a LatchedOutput, it works only for listeners, and says nothing before the first `changed`."""

    def __init__(self, node: StageNode, grid: VoxelGrid, header: Callable[[], Header]) -> None:
        self._health, self._grid, self._header = node.health, grid, header
        self._publisher = node.create_publisher(VoxelBlocks, "blocks", _DEPTH)
        self._throttle = Throttle(node, lambda: node.config.live.publish_interval, self._publish)
        self._audience = Audience(node)
        self._exists, self._sequence = False, 0
        self._revision = _NO_REVISION  # of the grid, whose changes up to then are sent or due
        self._due: Array = np.zeros((0, 3), np.int32)  # the longest waiting first
        node.create_subscription(Empty, "blocks_request", lambda _: self._start_over(), 1)
        node.on_tick(self._greet)

    def changed(self) -> None:
        self._exists = True
        if self._publisher.get_subscription_count():
            self._throttle.request()

    def hold(self) -> None:
        self._exists = False

    def _greet(self) -> None:
        if self._audience.has_newcomer(self._publisher):
            self._start_over()

    def _start_over(self) -> None:
        self._revision = _NO_REVISION
        self._throttle.request()

    def _publish(self) -> None:
        if not self._exists:
            return
        changed, self._revision = self._grid.changed_blocks(self._revision), self._grid.revision
        due = self._grid.blocks() if changed is None else _distinct(np.concatenate([self._due, changed]))
        self._due = due[MOST_BLOCKS:]
        if changed is None or len(due):
            with self._health.timing("published blocks"):
                self._sequence += 1
                message = voxel_blocks(self._header(), self._grid, due[:MOST_BLOCKS])
                message.sequence = self._sequence
                message.snapshot, message.partial = changed is None, len(self._due) > 0
                self._publisher.publish(message)
        if len(self._due):
            self._throttle.request()


def _distinct(blocks: Array) -> Array:
    """In their order."""
    index = BlockIndex()
    index.add(blocks)
    return index.blocks[1 : index.size]
