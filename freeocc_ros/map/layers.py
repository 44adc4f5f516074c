"""One index of blocks, the named layers over its rows, and a dirty set for each consumer."""

from typing import Any, NamedTuple, TypeVar

import numpy as np

from freeocc_ros.core.arrays import Array, with_room
from freeocc_ros.core.jit import compiled_in_place
from freeocc_ros.core.paging import pager
from freeocc_ros.core.updates import SPLAT
from freeocc_ros.map.index import SIDE, BlockIndex

Selection = TypeVar("Selection", bound=tuple[Any, ...])

HEADER = np.dtype(
    [
        ("start", "i8"),  # a block's Gaussians lie together in the pools, from here
        ("count", "i4"),
        ("capacity", "i4"),
        ("reach", "u4"),  # bit n: one of them reaches into neighbour n
    ],
    align=True,
)

_HEADROOM = 8
"""Repacking leaves each block room for this fraction more."""


class Layer(NamedTuple):
    name: str
    dtype: Any
    shape: tuple[int, ...] = ()
    pooled: bool = False  # a row for each Gaussian, and not for each block


_ALWAYS = (
    Layer("headers", HEADER),
    Layer("free", np.uint64, (SIDE,)),  # a bit for each voxel that was observed free
    Layer("changed", np.int64),  # the revision at which its splats or free bits last changed
    Layer("splats", SPLAT, pooled=True),
)


class BlockMap:
    """Row 0 of every layer stays zero, so a missing block reads as an empty one."""

    def __init__(self, voxel: float) -> None:
        self.voxel = float(voxel)
        self.index = BlockIndex()
        self.revision = 1  # a writer raises it, and then stamps the blocks that it changes
        self.stamp = 0.0  # of the newest keyframe
        self.scaled = True  # whether lengths are metres
        self.position: Array | None = None  # (3,) of the robot's axis at the camera's height, else of the camera
        self.trail = np.zeros((0, 3), np.float32)  # where the camera has been
        self.retraced = 0  # the revision at which the trail last changed other than by growing
        self._arrays: dict[str, Array] = {"pool_end": np.zeros(1, np.int64)}
        self._per_block: list[str] = []
        self._pooled: list[str] = []
        self._rows, self._pool_rows = 1, 0
        self.add_layers(*_ALWAYS)

    def __getitem__(self, name: str) -> Array:
        """Adding blocks or reserving room may replace the array."""
        return self._arrays[name]

    def select(self, kind: type[Selection]) -> Selection:
        """The layers that a named tuple's fields name, for compiled code. `table` and `blocks` are the index's."""
        self._arrays["table"], self._arrays["blocks"] = self.index.table, self.index.blocks
        return kind(*map(self._arrays.__getitem__, kind._fields))  # type: ignore[attr-defined]

    def add_layers(self, *layers: Layer) -> None:
        for layer in layers:
            rows, names = (self._pool_rows, self._pooled) if layer.pooled else (self._rows, self._per_block)
            self._arrays[layer.name] = pager.zeros((rows, *layer.shape), np.dtype(layer.dtype))
            names.append(layer.name)

    @property
    def rows(self) -> Array:
        return np.arange(1, self.index.size, dtype=np.int32)

    def add(self, coordinates: Array, shift: int = 0) -> Array:
        """As `BlockIndex.add`, with room in every layer."""
        pager.release_when_due()
        rows = self.index.add(coordinates, shift)
        if self.index.size > self._rows:
            self._rows = len(self.index.blocks)
            self._arrays |= {name: with_room(self[name], self._rows) for name in self._per_block}
        return rows

    def reserve(self, count: int) -> None:
        """Room for so many Gaussians past `pool_end`. A full pool is repacked, without the gaps that growth left."""
        if self["pool_end"][0] + count <= self._pool_rows:
            return
        headers = self["headers"][: self.index.size]
        capacities = headers["count"] + headers["count"] // _HEADROOM
        starts = np.cumsum(capacities) - capacities
        self["pool_end"][0] = capacities.sum()
        self._pool_rows = 2 * (int(self["pool_end"][0]) + count)
        for name in self._pooled:
            old, new = self[name], pager.zeros((self._pool_rows,), self[name].dtype)
            for part in pager.in_parts(len(headers), old.itemsize * SIDE**2):
                copy_runs(old, headers["start"][part].copy(), headers["count"][part].copy(), new, starts[part])
            self._arrays[name] = new
        headers["start"], headers["capacity"] = starts, capacities

    def make_room(self, rows: Array, counts: Array) -> None:
        """Let each of these distinct blocks hold that many Gaussians."""
        if not (counts > self["headers"]["capacity"][rows]).any():
            return
        capacities = counts + counts // _HEADROOM
        self.reserve(int(capacities.sum()))
        headers = self["headers"]
        short = counts > headers["capacity"][rows]
        rows, capacities = rows[short], capacities[short]
        starts = self["pool_end"][0] + np.cumsum(capacities, dtype=np.int64) - capacities
        for name in self._pooled:
            copy_runs(self[name], headers["start"][rows], headers["count"][rows], self[name], starts)
        headers["start"][rows], headers["capacity"][rows] = starts, capacities
        self["pool_end"][0] += capacities.sum()

    def members(self, rows: Array) -> Array:
        """The pool rows of these blocks' Gaussians, block after block."""
        headers = self["headers"][rows]
        skipped = headers["start"] - (np.cumsum(headers["count"]) - headers["count"])
        return np.asarray(np.arange(headers["count"].sum()) + skipped.repeat(headers["count"]))

    def touch(self, rows: Array, *layers: str) -> None:
        self.revision += 1
        for layer in layers:
            self[layer][rows] = self.revision

    def since(self, revision: int, layer: str = "changed") -> Array:
        """The rows that were stamped after a revision."""
        return np.flatnonzero(self[layer][: self.index.size] > revision).astype(np.int32)


class DirtySet:
    """The blocks that one consumer has yet to take."""

    def __init__(self, blocks: BlockMap, layer: str = "changed") -> None:
        self._blocks, self._layer, self._taken = blocks, layer, 0

    def peek(self) -> Array:
        return self._blocks.since(self._taken, self._layer)

    def clear(self) -> None:
        self._taken = self._blocks.revision

    def take(self) -> Array:
        rows = self.peek()
        self.clear()
        return rows


def copy_runs(source: Array, starts: Array, counts: Array, target: Array, new_starts: Array) -> None:
    """Of records whose size is a multiple of eight bytes."""
    _copy_runs(source.view(np.int64), starts, counts, target.view(np.int64), new_starts, source.itemsize // 8)


@compiled_in_place
def _copy_runs(source: Array, starts: Array, counts: Array, target: Array, new_starts: Array, words: int) -> None:
    for run in range(len(starts)):
        old, new = source[starts[run] * words :], target[new_starts[run] * words :]
        for word in range(counts[run] * words):
            new[word] = old[word]
