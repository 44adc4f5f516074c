"""Edits that a user makes to a map. What is erased becomes unknown, never free."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from freeocc_ros.core.annotations import NAMES, Annotation, Kind, boxed
from freeocc_ros.core.arrays import Array
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import MAIN
from freeocc_ros.core.names import with_name
from freeocc_ros.core.poses import MAX_DISTANCE_M
from freeocc_ros.core.updates import BlockMask
from freeocc_ros.gaussians import members
from freeocc_ros.gaussians.fragment import Fragment
from freeocc_ros.gaussians.stage import GaussianStage
from freeocc_ros.map.index import SIDE

_OUTSIDE_M = 1.5


def erase_box(stage: GaussianStage, first: ArrayLike, second: ArrayLike) -> int:
    """Between two opposite corners. Returns how many Gaussians went. Names stay."""
    corners = np.array([first, second], float)
    if np.isnan(corners).any() or (corners[0] == corners[1]).any():
        raise UserError("The box has no volume. Give two opposite corners, which differ in x, y and z.")
    low, high = np.sort(corners, axis=0).clip(-2 * MAX_DISTANCE_M, 2 * MAX_DISTANCE_M)
    fragment = stage.fragment(MAIN)
    blocks, cells = fragment.blocks, _cells_around(low, high, stage.voxel)
    rows = blocks.index.find_between(*(cells >> 3))
    found = members.members_of(blocks, rows)
    if not (len(found.at) or blocks["free"][rows].any()):
        raise UserError("The box is outside the map, so nothing was erased. `freeocc info` gives the map's extent.")
    means = blocks["gaussians"]["mean"][found.at]
    inside = found.where(((means >= low) & (means <= high)).all(axis=1))
    with stage.editing():
        members.remove(blocks, inside)
        withdraw_box(fragment, low, high)
        fragment.cut_trail(low, high)
    box = Annotation(Kind.OBJECT, *boxed(low, high))
    stage.annotations = [
        one
        for one in stage.annotations
        if one.kind in NAMES or not box.meets(Annotation(one.kind, one.position, part=one.part), 0.0)
    ]
    return len(inside.at)


def withdraw_box(fragment: Fragment, low: Array, high: Array) -> None:
    """With the voxels next to it, which an erased Gaussian may have kept from being free."""
    first, last = _cells_around(low, high, fragment.blocks.voxel)
    index = fragment.blocks.index
    if len(coordinates := index.blocks[index.find_between(first >> 3, last >> 3)]):
        along = SIDE * coordinates[:, :, None] + np.arange(SIDE)
        x, y, z = ((along >= first[:, None]) & (along <= last[:, None])).swapaxes(0, 1)
        within = (x[:, :, None, None] & y[:, None, :, None] & z[:, None, None, :]).reshape(len(coordinates), -1)
        fragment.withdraw(BlockMask(coordinates, np.packbits(within, axis=1, bitorder="little").view(np.uint64)))


def drop_part(stage: GaussianStage, part: int) -> None:
    if part not in stage.detached:
        others = f"Its detached parts are {', '.join(map(str, stage.detached))}." if stage.detached else "It has none."
        raise UserError(f"The map has no detached part {part}. {others}")
    stage.drop(part)


def give_name(stage: GaussianStage, name: Annotation) -> None:
    named = with_name(stage.annotations, replace(name, last_seen=stage.stamp))
    blocks, (x, y, _) = stage.blocks, name.position
    known = blocks.rows[blocks["free"][blocks.rows].any(axis=1) | (blocks["headers"]["count"][blocks.rows] > 0)]
    centres = (blocks.index.blocks[known, :2] + 0.5) * SIDE * stage.voxel
    if not (np.hypot(*(centres - (x, y)).T) <= _OUTSIDE_M).any():
        raise UserError(f"The place ({x:g}, {y:g}) is outside the map. `freeocc info` gives the map's extent.")
    stage.annotate(named)


def _cells_around(low: Array, high: Array, voxel: float) -> Array:
    return np.asarray(np.floor(np.array([low, high]) / voxel) + np.array([[-1], [1]]), np.int32)
