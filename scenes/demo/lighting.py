"""A fixed scene, drawn with textures, smooth normals, soft shadows and anti-aliasing."""

from collections.abc import Collection

import cv2
import numpy as np
from scipy.sparse import csr_array

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.poses import Pose
from scenes.demo.parts import Part
from scenes.demo.shader import SURFACE, shade
from scenes.paths import look_at
from scenes.raster import rasterise
from scenes.scene import Scene, View
from scenes.shapes import Paint, painted

_CREASE = np.cos(np.radians(40))
_LIGHTS = 160
_LIGHT_DISTANCE = 50.0  # far enough for parallel rays
_SHADOW_CAMERA = Camera(640, 640, 5000.0, 5000.0, 319.5, 319.5)  # 1 cm a pixel at that distance


class LitScene:
    """Light comes from the whole sky. It passes through the objects named in `shell`, which enclose the rest."""

    def __init__(self, objects: dict[str, list[Part]], shell: Collection[str]) -> None:
        self.geometry = Scene()
        for name, parts in objects.items():
            self.geometry.add(name, *(painted(part.triangles, part.uv, Paint(contrast=0)) for part in parts))
        parts = [part for group in objects.values() for part in group]
        self._normals = np.concatenate([_corner_normals(part.triangles) for part in parts])
        self._texels = np.concatenate([part.image[::-1].reshape(-1, 3) for part in parts])
        starts = np.cumsum([0, *(part.image.size // 3 for part in parts[:-1])])
        surfaces = [(start, *part.image.shape[:2], part.gloss) for start, part in zip(starts, parts, strict=True)]
        self._surfaces = np.repeat(np.array(surfaces, SURFACE), [len(part.triangles) for part in parts])

        casters = np.concatenate([part.triangles for name in objects if name not in shell for part in objects[name]])
        views = [look_at(_LIGHT_DISTANCE * direction, (0, 0, 0)) for direction in _sky()]
        self._lights = np.array([_SHADOW_CAMERA.matrix @ np.linalg.inv(view)[:3] for view in views])
        self._shadows = np.array([rasterise(casters, _SHADOW_CAMERA, view).depth for view in views])
        self._shadows[self._shadows == 0] = np.inf

    def render(self, camera: Camera, pose: Pose) -> View:
        mesh = self.geometry.mesh
        fine = camera.resized(2 * camera.width, 2 * camera.height)
        hits = rasterise(mesh.triangles, fine, pose)
        colour = np.zeros((fine.height, fine.width, 3), np.uint8)
        geometry = mesh.triangles, self._normals, mesh.uv
        looks = self._surfaces, self._texels, self._lights, self._shadows
        shade(hits.triangle, hits.weights, *geometry, *looks, pose[:3, 3].copy(), colour)
        exact = self.geometry.render(camera, pose)
        return View(cv2.resize(colour, exact.depth.shape[::-1], interpolation=cv2.INTER_AREA), exact.depth, exact.ids)


def _sky() -> Array:
    """Directions spread evenly over the upper half of the sphere, along a golden spiral."""
    index = np.arange(_LIGHTS)
    z, angle = (index + 0.5) / _LIGHTS, index * np.pi * (3 - np.sqrt(5))
    return np.column_stack([np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z])


def _corner_normals(triangles: Array) -> Array:
    """(T, 3, 3): at each corner, the mean normal of the faces that meet there without a crease."""
    faces = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    unit = _unit(faces)
    vertex = np.unique(triangles.reshape(-1, 3).round(6), axis=0, return_inverse=True)[1].ravel()
    corners = np.arange(len(vertex))
    at_vertex = csr_array((np.ones(len(vertex)), (corners, vertex)))
    corner, other = (at_vertex @ at_vertex.T).nonzero()
    smooth = np.einsum("ij,ij->i", unit[corner // 3], unit[other // 3]) > _CREASE
    normals = np.zeros((len(vertex), 3))
    np.add.at(normals, corner[smooth], faces[other[smooth] // 3])
    return _unit(normals).reshape(-1, 3, 3)


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-20))
