"""A large update as several small ones, since DDS and rclpy each copy a message and keep the room that it took."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from freeocc_ros.core.patches import PatchUpdate
from freeocc_ros.core.updates import DetachedUpdate, GaussianUpdate, PartUpdate, SweptBlocks, VoxelUpdate

PART_BYTES = 8_000_000

Update = TypeVar("Update", GaussianUpdate, VoxelUpdate)


def split_gaussians(update: GaussianUpdate) -> list[GaussianUpdate]:
    parts, first = [], 0
    for part in _slices(len(update.cells), update.splats.nbytes + update.cells.nbytes):
        splats = update.splats[first : (first := first + int(update.counts[part].sum()))]
        parts.append({"cells": update.cells[part], "counts": update.counts[part], "splats": splats})
    return _with_space_last(update, parts)


def split_detached(update: DetachedUpdate) -> list[DetachedUpdate]:
    if sum(part.gaussians.splats.nbytes + part.gaussians.cells.nbytes for part in update.changes) < PART_BYTES:
        return [update]
    pieces = (PartUpdate(part.id, piece) for part in update.changes for piece in split_gaussians(part.gaussians))
    return [DetachedUpdate(update.ids, [piece]) for piece in pieces]


def split_voxels(update: VoxelUpdate) -> list[VoxelUpdate]:
    parts = _slices(len(update.voxels), update.voxels.nbytes)
    return _with_space_last(update, [{"voxels": update.voxels[part]} for part in parts])


def split_patches(update: PatchUpdate) -> list[PatchUpdate]:
    return [
        replace(
            update,
            complete=update.complete and not index,
            **{name: getattr(update, name)[part] for name in ("ids", "codes", "scales", "weights")},
        )
        for index, part in enumerate(_slices(len(update.ids), update.codes.nbytes))
    ]


def _slices(rows: int, size: int) -> list[slice]:
    count = size // PART_BYTES + 1
    return [slice(rows * index // count, rows * (index + 1) // count) for index in range(count)]


def _with_space_last(update: Update, parts: list[dict[str, Any]]) -> list[Update]:
    """No space is free before all that stands in it has arrived."""
    nothing = SweptBlocks(update.swept.blocks[:0], update.swept.bits[:0])
    early = replace(update, swept=nothing, trail=np.zeros((0, 3), np.float32), retraced=False)
    bases = [early] * (len(parts) - 1) + [update]
    return [
        replace(base, complete=update.complete and not index, **part)
        for index, (base, part) in enumerate(zip(bases, parts, strict=True))
    ]
