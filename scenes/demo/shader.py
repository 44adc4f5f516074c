"""The colour of each pixel of a lit scene."""

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled, inlined

SURFACE = np.dtype([("start", np.int64), ("height", np.int64), ("width", np.int64), ("gloss", np.float64)])
"""A triangle's image, as a stretch of the shared texels."""

_Triple = tuple[float, float, float]

_LAMP = (0.2, -0.3, 2.3)  # it shapes and highlights surfaces; the sky casts the shadows
_AMBIENT, _SKY, _DIRECT = 0.14, 0.55, 0.65
_SHADOW_LIFT = 0.012  # m off the surface, about a pixel of the shadow maps, so that it does not shade itself
_SHININESS = 60


@compiled
def shade(
    seen: Array,
    weights: Array,
    triangles: Array,
    normals: Array,
    uv: Array,
    surfaces: Array,
    texels: Array,
    lights: Array,
    shadows: Array,
    eye: Array,
    out: Array,
) -> None:
    for v, u in np.ndindex(seen.shape):
        index = seen[v, u]
        if index < 0:
            continue
        w, pixel = weights[index], (float(u), float(v), 1.0)
        share = (_dot(w[0], pixel), _dot(w[1], pixel), _dot(w[2], pixel))
        point, normal = _blend(triangles[index], share), _unit(_blend(normals[index], share))
        to_eye, to_lamp = _unit(_step(eye, point, -1.0)), _unit(_step(_LAMP, point, -1.0))
        if _dot(_blend(normals[index], (1.0, 1.0, 1.0)), to_eye) < 0:  # faces may be wound either way
            normal = (-normal[0], -normal[1], -normal[2])
        # The four samples of a final pixel each take a quarter of the lights.
        first = u % 2 + 2 * (v % 2)
        sky = _open_sky(_step(point, normal, _SHADOW_LIFT), normal, lights[first::4], shadows[first::4])
        light = _AMBIENT + sky * (_SKY + _DIRECT * max(_dot(normal, to_lamp), 0.0))
        surface = surfaces[index]
        highlight = (
            255 * surface["gloss"] * sky * max(_dot(normal, _unit(_step(to_eye, to_lamp, 1.0))), 0.0) ** _SHININESS
        )
        total = share[0] + share[1] + share[2]
        s, t = _dot(uv[index, :, 0], share) / total, _dot(uv[index, :, 1], share) / total
        image = texels[surface["start"] :]
        brightness = light**0.65  # part of the way to a display's gamma, which keeps some contrast
        for channel in range(3):
            albedo = _sample(image[:, channel], int(surface["height"]), int(surface["width"]), s, t)
            out[v, u, channel] = min(albedo * brightness + highlight, 255.0)


@inlined
def _open_sky(point: _Triple, normal: _Triple, lights: Array, shadows: Array) -> float:
    """The share of the light facing the surface that reaches it."""
    reaching = facing = 0.3  # as if some were reflected into every nook
    last = shadows.shape[1] - 1
    for index in range(len(lights)):
        light = lights[index]
        cosine = -_dot(light[2], normal)
        if cosine > 0:
            z = _dot(light[2], point) + light[2, 3]
            u, v = (_dot(light[0], point) + light[0, 3]) / z, (_dot(light[1], point) + light[1, 3]) / z
            facing += cosine
            if z < shadows[index, min(max(int(v + 0.5), 0), last), min(max(int(u + 0.5), 0), last)]:
                reaching += cosine
    return reaching / facing


@inlined
def _sample(image: Array, height: int, width: int, s: float, t: float) -> float:
    x, y = (s - np.floor(s)) * (width - 1), (t - np.floor(t)) * (height - 1)
    left, low = int(x), int(y)
    right, high = min(left + 1, width - 1), min(low + 1, height - 1)
    below = image[low * width + left] * (left + 1 - x) + image[low * width + right] * (x - left)
    above = image[high * width + left] * (left + 1 - x) + image[high * width + right] * (x - left)
    return float(below + (above - below) * (y - low))


@inlined
def _blend(corners: Array, share: _Triple) -> _Triple:
    total = share[0] + share[1] + share[2]
    return _dot(corners[:, 0], share) / total, _dot(corners[:, 1], share) / total, _dot(corners[:, 2], share) / total


@inlined
def _dot(a: Array | _Triple, b: _Triple) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def _step(start: Array | _Triple, along: _Triple, by: float) -> _Triple:
    return start[0] + by * along[0], start[1] + by * along[1], start[2] + by * along[2]


@inlined
def _unit(a: _Triple) -> _Triple:
    length = np.sqrt(_dot(a, a)) + 1e-12
    return a[0] / length, a[1] / length, a[2] / length
