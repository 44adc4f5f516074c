"""The samples of a view against which other views are aligned."""

import math
from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera, Intrinsics
from freeocc_ros.core.jit import compiled_in_place, inlined
from freeocc_ros.slam.alignment.pyramid import Level, Pyramid, looked_up

MAX_DEPTH_M = 8.0
_SURFACE_SAMPLES = 1560
_EDGE_SAMPLES = 4000
_FEWEST_TAPS = 0.5  # real depth is full of holes
_FAINTEST_EDGE = (3.0, 8.0)  # grey levels a pixel, in a clean image and in a noisy one


@dataclass(frozen=True)
class Samples:
    """Of one pyramid level. Rows are float32 and start with a point, then the direction in which it is felt to move."""

    surfaces: Array  # (N, 6): point, unit normal towards the camera
    edges: Array  # (M, 8): point, gradient of grey by position, grey, gradient by pixel

    def outside(self, mask: Array, camera: Camera) -> "Samples":
        """Those that do not lie under a mask, which is an image of `camera`."""

        def kept(rows: Array) -> Array:
            return np.asarray(rows[~looked_up(mask, camera.project(rows[:, :3]))])

        return Samples(kept(self.surfaces), kept(self.edges))


Template = list[Samples]
"""Coarsest first."""


@dataclass(frozen=True)
class Split:
    foreground: Samples  # of the finest level
    background: Template

    @classmethod
    def of(cls, template: Template, foreground: Array, camera: Camera) -> "Split":
        return cls(template[-1].outside(~foreground, camera), [level.outside(foreground, camera) for level in template])


def build_template(pyramid: Pyramid) -> Template:
    return [_sample(level) for level in pyramid]


def _sample(level: Level) -> Samples:
    intrinsics = level.camera.intrinsics
    step = max(1, round(math.sqrt(level.grey.size / min(_SURFACE_SAMPLES, level.grey.size / 4))))
    surfaces = np.empty((level.grey[::step, ::step].size, 6), np.float32)
    surfaces = surfaces[: _sample_surfaces(level.depth, intrinsics, step, surfaces)].copy()
    step = max(2, round(math.sqrt(level.grey.size / _EDGE_SAMPLES)))
    edges = np.empty((level.grey[::step, ::step].size, 8), np.float32)
    count = _sample_edges(level.grey, level.depth, intrinsics, step, _noise_gradient(level.grey), edges)
    return Samples(surfaces, edges[:count].copy())


def _noise_gradient(grey: Array) -> float:
    """What noise alone seldom reaches, going by the flattest quarter of the image."""
    du, dv = (
        grey[1:-1:5, 2::5] - grey[1:-1:5, :-2:5].astype(np.float32),
        grey[2::5, 1:-1:5] - grey[:-2:5, 1:-1:5].astype(np.float32),
    )
    sizes = np.hypot(du, dv).ravel() / 2.0
    return float(np.clip(5.5 * np.partition(sizes, len(sizes) // 4)[len(sizes) // 4], *_FAINTEST_EDGE))


@inlined
def depth_sigma(z: float) -> float:
    """The error of a smoothed depth, with the sensor's warp."""
    return 0.002 + 0.002 * z * z


@compiled_in_place
def _sample_surfaces(depth: Array, intrinsics: Intrinsics, step: int, out: Array) -> int:
    """Normals come from a wide window where that is flat, since a narrow one mistakes noise for relief."""
    fx, fy, cx, cy = intrinsics
    count = 0
    for v in range(step // 2, depth.shape[0], step):
        for u in range(step // 2, depth.shape[1], step):
            z = depth[v, u]
            if not 0.0 < z < MAX_DEPTH_M:
                continue
            gap = max(1, int(fx * (0.004 + 0.003 * z) + 0.5))
            flat, nx, ny, nz = _fit_plane(depth, intrinsics, u, v, max(2 * gap, int(0.03 * fx)))
            if not flat:
                flat, nx, ny, nz = _fit_plane(depth, intrinsics, u, v, gap)
            if flat:
                scale = -1.0 / math.sqrt(nx * nx + ny * ny + nz * nz)
                out[count, 0], out[count, 1], out[count, 2] = (u - cx) / fx * z, (v - cy) / fy * z, z
                out[count, 3], out[count, 4], out[count, 5] = nx * scale, ny * scale, nz * scale
                count += 1
    return count


@inlined
def _fit_plane(depth: Array, intrinsics: Intrinsics, u: int, v: int, gap: int) -> tuple[bool, float, float, float]:
    """A plane n·p = 1 is linear in inverse depth. Returns whether one fits the taps around a pixel, and its n."""
    fx, fy, cx, cy = intrinsics
    height, width = depth.shape
    reach = 2 if fx > 100.0 else 1
    margin = reach * gap
    if 2 * margin >= min(height, width):
        return False, 0.0, 0.0, 0.0
    u, v = min(max(u, margin), width - 1 - margin), min(max(v, margin), height - 1 - margin)
    n = si = sj = sii = sij = sjj = sw = siw = sjw = sww = 0.0
    for j in range(-reach, reach + 1):
        for i in range(-reach, reach + 1):
            z = depth[v + j * gap, u + i * gap]
            if z > 0.0:
                w = 1.0 / z
                n, si, sj, sii, sij, sjj = n + 1.0, si + i, sj + j, sii + i * i, sij + i * j, sjj + j * j
                sw, siw, sjw, sww = sw + w, siw + i * w, sjw + j * w, sww + w * w
    if n < _FEWEST_TAPS * (2 * reach + 1) ** 2 + 2.0:
        return False, 0.0, 0.0, 0.0
    # Least squares about the centroid of the taps that have a reading.
    sii, sij, sjj = sii - si * si / n, sij - si * sj / n, sjj - sj * sj / n
    siw, sjw, sww = siw - si * sw / n, sjw - sj * sw / n, sww - sw * sw / n
    along_u, along_v = (sjj * siw - sij * sjw) / (sii * sjj - sij**2), (sii * sjw - sij * siw) / (sii * sjj - sij**2)
    misfit, w = (sww - along_u * siw - along_v * sjw) / n, (sw - along_u * si - along_v * sj) / n
    nx, ny = along_u / gap * fx, along_v / gap * fy
    return misfit < (0.005 + w / fx) ** 2, nx, ny, w - nx * (u - cx) / fx - ny * (v - cy) / fy


@compiled_in_place
def _sample_edges(grey: Array, depth: Array, intrinsics: Intrinsics, step: int, faintest: float, out: Array) -> int:
    """The steepest pixel of each cell."""
    fx, fy, cx, cy = intrinsics
    height, width = depth.shape
    count = 0
    for top in range(1, height - 1, step):
        for left in range(1, width - 1, step):
            best = faintest * faintest
            for v in range(top, min(top + step, height - 1)):
                for u in range(left, min(left + step, width - 1)):
                    du = 0.5 * (float(grey[v, u + 1]) - float(grey[v, u - 1]))
                    dv = 0.5 * (float(grey[v + 1, u]) - float(grey[v - 1, u]))
                    if du * du + dv * dv <= best:
                        continue
                    z = _edge_depth(depth, u, v)
                    if z >= MAX_DEPTH_M:
                        continue
                    best = du * du + dv * dv
                    x, y, gx, gy = (u - cx) / fx, (v - cy) / fy, du * fx / z, dv * fy / z
                    out[count, 0], out[count, 1], out[count, 2] = x * z, y * z, z
                    out[count, 3], out[count, 4], out[count, 5] = gx, gy, -gx * x - gy * y
                    out[count, 6], out[count, 7] = grey[v, u], math.sqrt(best)
            count += best > faintest * faintest
    return count


@inlined
def _edge_depth(depth: Array, u: int, v: int) -> float:
    """An outline moves with the nearer of the two things that meet at it."""
    nearest = MAX_DEPTH_M
    for j in range(v - 1, v + 2):
        for i in range(u - 1, u + 2):
            if depth[j, i] > 0.0:
                nearest = min(nearest, depth[j, i])
    return float(depth[v, u]) if 0.0 < depth[v, u] < 1.08 * nearest else nearest
