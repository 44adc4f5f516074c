"""A map's surfels. The file keeps them, so that a camera can localise without reading the Gaussians."""

import json

import numpy as np

from freeocc_ros.core.updates import BlockMask
from freeocc_ros.gaussians.state import FragmentState, MapState
from freeocc_ros.map.index import VoxelSet
from freeocc_ros.slam.localisation.surfels import COLUMNS, SurfaceMap
from freeocc_ros.storage.database.blobs import Compressor, records
from freeocc_ros.storage.database.blocks import observed_free
from freeocc_ros.storage.database.schema import STORED_MASK

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_STORED_SURFEL = np.dtype([("point", "<f4", 3), ("normal", "i1", 3), ("shade", "<f2", 4)])


def surface_of(state: MapState) -> SurfaceMap:
    """Empty for a map that is not in metres."""
    solid = state.main.gaussians["support"] > 0
    if not solid.any() or any(submap.id in state.unscaled for submap in state.main.submaps):
        return SurfaceMap()
    points, weights, colours = (state.main.gaussians[name][solid] for name in ("mean", "weight", "colour"))
    return SurfaceMap.of(points, weights + 1e-6, colours @ _LUMA, free_space_of(state.main, state.voxel), state.voxel)


def free_space_of(part: FragmentState, voxel: float) -> VoxelSet:
    free = VoxelSet()
    for space in observed_free(part.submaps, voxel):
        free.add(space)
    return free


def packed_surface(surface: SurfaceMap) -> list[bytes]:
    surfels, masks = np.empty(len(surface), _STORED_SURFEL), np.empty(len(surface.free.blocks), STORED_MASK)
    surfels["point"], surfels["shade"] = surface.surfels[:, :3], surface.surfels[:, 6:]
    surfels["normal"] = np.rint(127 * surface.surfels[:, 3:6])
    masks["block"], masks["bits"] = surface.free.blocks, surface.free.bits
    return [json.dumps([surface.cell, surface.voxel]).encode(), *map(Compressor().records, (surfels, masks))]


def unpacked_surface(blobs: list[bytes]) -> SurfaceMap:
    (cell, voxel), stored, masks = (
        json.loads(blobs[0]),
        records(blobs[1], _STORED_SURFEL),
        records(blobs[2], STORED_MASK),
    )
    surfels = np.empty((len(stored), COLUMNS), np.float32)
    surfels[:, :3], surfels[:, 3:6], surfels[:, 6:] = (
        stored["point"],
        stored["normal"] / np.float32(127),
        stored["shade"],
    )
    return SurfaceMap(cell, surfels, voxel, BlockMask(masks["block"].copy(), masks["bits"].copy()))
