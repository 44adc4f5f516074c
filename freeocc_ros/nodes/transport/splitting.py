"""A large update as several small ones, since DDS and rclpy each copy a message and keep the room that it took."""

from dataclasses import replace

import numpy as np

from freeocc_ros.core.patches import PatchUpdate
from freeocc_ros.core.updates import BlockUpdate, DetachedUpdate, PartUpdate

PART_BYTES = 8_000_000


def split_gaussians(update: BlockUpdate) -> list[BlockUpdate]:
    """Each block travels whole, so none is free before what stands in it has arrived."""
    ends, parts = np.cumsum([0, *update.counts.tolist()]), _slices(len(update.blocks), _size(update))
    return [
        replace(
            update if index == 0 else replace(update, complete=False, retraced=False, trail=update.trail[:0]),
            splats=update.splats[ends[part.start] : ends[part.stop]],
            **{name: getattr(update, name)[part] for name in ("blocks", "counts", "free")},
        )
        for index, part in enumerate(parts)
    ]


def split_detached(update: DetachedUpdate) -> list[DetachedUpdate]:
    if sum(_size(part.gaussians) for part in update.changes) < PART_BYTES:
        return [update]
    pieces = (PartUpdate(part.id, piece) for part in update.changes for piece in split_gaussians(part.gaussians))
    return [DetachedUpdate(update.ids, [piece]) for piece in pieces]


def split_patches(update: PatchUpdate) -> list[PatchUpdate]:
    size = update.codes.nbytes + sum(crop.picture.nbytes + 2 * crop.boxes.nbytes for crop in update.crops)
    return [
        replace(
            update,
            complete=update.complete and not index,
            crops=update.crops[crops],
            **{name: getattr(update, name)[part] for name in ("ids", "codes", "scales", "weights")},
        )
        for index, (part, crops) in enumerate(
            zip(_slices(len(update.ids), size), _slices(len(update.crops), size), strict=True)
        )
    ]


def _slices(rows: int, size: int) -> list[slice]:
    count = size // PART_BYTES + 1
    return [slice(rows * index // count, rows * (index + 1) // count) for index in range(count)]


def _size(update: BlockUpdate) -> int:
    return update.splats.nbytes + update.free.nbytes
