"""The occupied voxels as a coloured triangle mesh."""

import itertools

import numpy as np
import trimesh
from skimage.measure import marching_cubes

from freeocc_ros.core.arrays import Array
from freeocc_ros.map.index import CellIndex
from freeocc_ros.occupancy.grid import VoxelGrid

_CHUNK = 32  # voxels a side that are meshed at once, so that memory follows the surface and not its bounds
_SKIN_VOXELS = 0.2
_Y_UP = np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]], float)


def mesh_file(grid: VoxelGrid, kind: str) -> bytes:
    """`kind` is ply or glb."""
    vertices, faces, colours = surface(grid)
    if kind == "ply":
        return bytes(trimesh.Trimesh(vertices, faces, vertex_colors=colours, process=False).export(file_type="ply"))
    # glTF has linear colours, and y up.
    linear = np.rint(255 * (colours / 255) ** 2.2).astype(np.uint8)
    scene = trimesh.Scene()
    scene.add_geometry(trimesh.Trimesh(vertices, faces, vertex_colors=linear, process=False), transform=_Y_UP)
    return bytes(scene.export(file_type="glb"))


def surface(grid: VoxelGrid) -> tuple[Array, Array, Array]:
    """Vertices, faces and vertex colours of a thin, closed skin round the measured surface."""
    voxels = grid.occupied()
    cells = np.ascontiguousarray(voxels["cell"])
    doubled, faces = _marched(cells)
    # Each vertex lies midway between an occupied voxel and another, and moves to just off the former's measured point.
    index = CellIndex()
    index.add(cells)
    rows = np.maximum(index.find(doubled >> 1), index.find((doubled + 1) >> 1)) - 1
    vertices = voxels["point"][rows] + _SKIN_VOXELS * grid.voxel * (doubled - 2 * cells[rows])
    return vertices, faces, voxels["colour"][rows]


def _marched(cells: Array) -> tuple[Array, Array]:
    """The vertices, in half voxels, and the faces of the boundary of some cells."""
    corners, faces, count = [], [], 0
    for origin, inside in _chunks(cells):
        volume = np.zeros((_CHUNK + 1,) * 3, np.float32)
        volume[tuple((inside - origin).T)] = 1
        if not volume.all():
            own, triangles, _, _ = marching_cubes(volume, 0.5, gradient_direction="ascent", method="lorensen")
            corners.append(np.rint(2 * (own + origin)).astype(np.int32))
            faces.append(triangles + count)
            count += len(own)
    doubled = np.concatenate(corners)
    rows = CellIndex().add(doubled)  # neighbouring chunks share the vertices between them
    _, firsts, merged = np.unique(rows, return_index=True, return_inverse=True)
    return doubled[firsts], merged[np.concatenate(faces)]


def _chunks(cells: Array) -> list[tuple[Array, Array]]:
    """Each chunk's lowest cell, and its cells. It overlaps the next ones by a layer."""
    steps = np.array(list(itertools.product((0, 1), repeat=3)))
    members = [np.flatnonzero((cells[:, step > 0] % _CHUNK == 0).all(axis=1)) for step in steps]
    keys = np.concatenate([cells[own] // _CHUNK - step for own, step in zip(members, steps, strict=True)])
    order = np.lexsort(keys.T)
    starts = np.flatnonzero(np.diff(keys[order], axis=0).any(axis=1)) + 1
    groups = np.split(cells[np.concatenate(members)[order]], starts)
    return list(zip(_CHUNK * keys[order[[0, *starts]]], groups, strict=True))
