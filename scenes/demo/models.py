"""CC0 furniture, read from Debian's sweethome3d-furniture. demo/CREDITS.md names each model's author."""

import io
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from freeocc_ros.core.arrays import Array
from scenes.demo.parts import Part, plain
from scenes.shapes import Vector

LIBRARY = Path("/usr/share/sweethome3d/furniture/BlendSwap-CC-0.sh3f")

_Z_UP_FROM_Y_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
_TEXTURE_SIZE = (512, 512)


def model(name: str, size: Vector, colours: dict[str, Vector] | None = None) -> list[Part]:
    """The model, scaled to (width, depth, height) and stood on the origin. `colours` repaints materials by name."""
    folder = f"blendswap-cc-0/{name}/"
    with zipfile.ZipFile(LIBRARY) as library:
        paths = [path for path in library.namelist() if path.startswith(folder)]
        files = {path.removeprefix(folder): io.BytesIO(library.read(path)) for path in paths}
    resolver = trimesh.resolvers.ZipResolver(files)
    loaded = trimesh.load_scene(files[f"{name}.obj"], "obj", resolver=resolver, process=False)
    low, high = np.sort(loaded.bounds @ _Z_UP_FROM_Y_UP.T, axis=0)
    parts = []
    for material, mesh in loaded.geometry.items():
        triangles = ((mesh.triangles @ _Z_UP_FROM_Y_UP.T - low) / (high - low) - (0.5, 0.5, 0)) * size
        parts.append(plain(triangles, colours[material]) if colours and material in colours else _part(triangles, mesh))
    return parts


def _part(triangles: Array, mesh: Any) -> Part:
    material = mesh.visual.material
    if material.image is None or mesh.visual.uv is None:
        return plain(triangles, material.diffuse[:3], gloss=0.15)
    image = np.asarray(material.image.convert("RGB").resize(_TEXTURE_SIZE))
    return Part(triangles, mesh.visual.uv[mesh.faces], image)
