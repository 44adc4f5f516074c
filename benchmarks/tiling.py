"""A large map, made of copies of a small one."""

from dataclasses import replace

import numpy as np

from freeocc_ros.core.patches import PatchUpdate
from freeocc_ros.core.updates import UNTAGGED, BlockMask
from freeocc_ros.gaussians.state import MapState, SubmapState
from freeocc_ros.map.index import SIDE


def tiled(state: MapState, copies: int, gap: int = 0) -> MapState:
    """Side by side, each with submaps and patches of its own. The first `gap` places are left empty."""
    main, patches = state.main, state.patches
    places = np.arange(gap, gap + copies)
    rows, columns = np.divmod(places, int(np.ceil(np.sqrt(gap + copies))))
    shifts = np.column_stack([columns, rows, 0 * rows]) * (np.ptp(main.cells // SIDE, axis=0) + 2)
    submap_ids, patch_ids = places * state.next_keyframe_id, places * (int(patches.ids.max(initial=0)) + 1)

    gaussians = np.tile(main.gaussians, (copies, 1))
    gaussians["mean"] += shifts[:, None] * SIDE * state.voxel
    gaussians["submap"] += submap_ids[:, None]
    gaussians["patch"] += patch_ids[:, None] * (gaussians["patch"] != UNTAGGED)
    cells = (main.cells + shifts[:, None] * SIDE).reshape(-1, 3).astype(np.int32)
    submaps = [
        _shifted(submap, int(first_id), shift, state.voxel)
        for first_id, shift in zip(submap_ids, shifts, strict=True)
        for submap in main.submaps
    ]
    features = (np.concatenate([column] * copies) for column in (patches.codes, patches.scales, patches.weights))
    crops = [replace(crop, patches=crop.patches + np.int32(first)) for first in patch_ids for crop in patches.crops]
    crops = [replace(crop, id=id) for id, crop in enumerate(crops)]
    return replace(
        state,
        next_keyframe_id=(gap + copies) * state.next_keyframe_id,
        fragments=[replace(main, gaussians=gaussians.ravel(), cells=cells, submaps=submaps, free=None)],
        patches=PatchUpdate(
            patches.encoder, True, (patches.ids + patch_ids[:, None]).ravel().astype("i4"), *features, [], crops
        ),
    )


def _shifted(submap: SubmapState, first_id: int, blocks: np.ndarray, voxel: float) -> SubmapState:
    """Of a submap that no correction has moved."""
    anchor_pose, metres = submap.anchor_pose.copy(), blocks * SIDE * voxel
    anchor_pose[:3, 3] += metres
    free = BlockMask((submap.free.blocks + blocks).astype(np.int32), submap.free.bits)
    return SubmapState(first_id + submap.id, anchor_pose, free, None, (submap.trail + metres).astype(np.float32))
