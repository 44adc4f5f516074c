"""Named objects, which may come, go and move between views."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.poses import Pose
from scenes.pattern import shade
from scenes.raster import rasterise
from scenes.shapes import Mesh, Vector, joined


@dataclass(frozen=True)
class Box:
    """Bounds along the map's axes."""

    low: Array
    high: Array

    @property
    def centre(self) -> Array:
        return np.asarray((self.low + self.high) / 2)

    @property
    def size(self) -> Array:
        return np.asarray(self.high - self.low)

    def contains(self, points: Vector, margin: float = 0.0) -> Array:
        """Whether each of (..., 3) points lies in the box grown by `margin`."""
        return np.asarray((np.abs(np.subtract(points, self.centre)) <= self.size / 2 + margin).all(axis=-1))


@dataclass(frozen=True)
class View:
    """What a perfect camera sees."""

    colour: Array  # (H, W, 3) uint8, RGB
    depth: Array  # (H, W) float32 along z; 0 where there is nothing
    ids: Array  # (H, W) int32 into Scene.names; -1 where there is nothing


class Viewable(Protocol):
    def render(self, camera: Camera, pose: Pose) -> View: ...


class Scene:
    def __init__(self) -> None:
        self.names: list[str] = []
        """Every name ever added, so that an object's id outlasts changes."""
        self._objects: dict[str, Mesh] = {}
        self._whole: tuple[Mesh, Array] | None = None

    def add(self, name: str, *parts: Mesh) -> None:
        """Add an object, or replace the one of that name."""
        if name not in self.names:
            self.names.append(name)
        self._objects[name] = joined(parts)
        self._whole = None

    def remove(self, name: str) -> Mesh:
        self._whole = None
        return self._objects.pop(name)

    def move(self, name: str, by: Vector) -> None:
        mesh = self._objects[name]
        self.add(name, replace(mesh, triangles=mesh.triangles + by))

    def triangles(self, name: str) -> Array:
        return self._objects[name].triangles

    def box(self, name: str) -> Box:
        corners = self.triangles(name).reshape(-1, 3)
        return Box(corners.min(axis=0), corners.max(axis=0))

    def boxes(self) -> dict[str, Box]:
        return {name: self.box(name) for name in self._objects}

    @property
    def mesh(self) -> Mesh:
        """All objects in one, in the order of `boxes`."""
        return self._joined()[0]

    def depth(self, camera: Camera, pose: Pose) -> Array:
        """The depth of `render`, at a fraction of its cost."""
        return rasterise(self.mesh.triangles, camera, pose).depth

    def render(self, camera: Camera, pose: Pose) -> View:
        """`pose` is map_from_camera, in optical axes."""
        mesh, ids = self._joined()
        hits = rasterise(mesh.triangles, camera, pose)
        return View(shade(mesh, hits), hits.depth, ids.take(hits.triangle))

    def _joined(self) -> tuple[Mesh, Array]:
        """The mesh, and each triangle's object id with a last entry for triangle -1."""
        if self._whole is None:
            ids = [np.full(len(mesh.triangles), self.names.index(name)) for name, mesh in self._objects.items()]
            self._whole = joined(self._objects.values()), np.concatenate([*ids, [-1]]).astype(np.int32)
        return self._whole
