"""What two posed views say of each other, from any two sides."""

import math
from dataclasses import dataclass, replace

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Intrinsics
from freeocc_ros.core.jit import compiled, inlined
from freeocc_ros.core.poses import Pose
from freeocc_ros.core.reprojection import lifted, moved, projected
from freeocc_ros.slam.alignment.pyramid import bilinear
from freeocc_ros.slam.alignment.thumbnail import FARTHEST_M, LEVEL_COSINE, Thumbnail, depth_noise, span
from freeocc_ros.slam.rigid import inverse

_POSE_ERROR = (0.1, 0.03)  # m, and m for each metre of depth
_CLOSEST = 8.0  # times nearer, up to which a surface counts by its size in the other view
_HOUSING_M = 0.08
_PATCH = 10  # pixels along a side
_FAINTEST = 3.0  # grey levels
_ALIKE, _UNLIKE = 0.6, 0.2  # correlations
_FLAT = 0.95  # the length of the mean normal
_CORNER = 0.1  # det / trace² of the structure tensor
_FEWEST_PIXELS = 300
_FEWEST_PATCHES = 6


@dataclass(frozen=True)
class Overlap:
    """Pixels are counted only off level surfaces, since a floor is in the right place under most wrong poses."""

    agreed: int = 0  # pixels of either view whose surface the other sees too
    erased: int = 0  # of the known view, which the new one sees through
    intruding: int = 0  # of the new view, where the known one saw empty space
    alike: int = 0  # patches of shared surface that have the same texture
    unlike: int = 0
    patterned: int = 0  # the alike ones that tell one place from another

    def __add__(self, other: "Overlap") -> "Overlap":
        return Overlap(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))

    @property
    def same_texture(self) -> bool:
        return self.alike >= max(_FEWEST_PATCHES, 2 * self.unlike)

    @property
    def other_texture(self) -> bool:
        return self.unlike >= max(_FEWEST_PATCHES, 2 * self.alike)

    @property
    def repainted(self) -> bool:
        """Other texture, beyond what gloss and a rough pose do to the same."""
        return self.unlike >= max(4 * _FEWEST_PATCHES, 8 * self.alike)

    @property
    def same_shape(self) -> bool:
        return self.agreed >= max(2 * _FEWEST_PIXELS, 4 * (self.erased + self.intruding))

    @property
    def other_shape(self) -> bool:
        """A surface that agrees is counted in both views, and one that does not in only one."""
        return self.erased + self.intruding > max(_FEWEST_PIXELS, self.agreed // 2)

    @property
    def only_added(self) -> bool:
        return self.erased < 0.15 * self.intruding

    @property
    def only_removed(self) -> bool:
        return self.intruding < 0.15 * self.erased


def overlap(known: Thumbnail, known_pose: Pose, view: Thumbnail, pose: Pose) -> Overlap:
    """The poses are in one frame, with z up."""
    there, back = _one_way(known, known_pose, view, pose), _one_way(view, pose, known, known_pose)
    return there + replace(back, erased=0, intruding=back.erased)


def _one_way(first: Thumbnail, first_pose: Pose, second: Thumbnail, second_pose: Pose) -> Overlap:
    source = first.depth, first.grey, first.normals, first.camera.intrinsics, first_pose[2, :3].copy()
    target = second.depth, second.grey, second.camera.intrinsics
    agreed, erased, *patches = _count(*source, *target, inverse(second_pose) @ first_pose)
    return Overlap(agreed, erased, 0, *patches)


@compiled
def _count(
    depth: Array,
    grey: Array,
    normals: Array,
    lens: Intrinsics,
    up: Array,
    other_depth: Array,
    other_grey: Array,
    other_lens: Intrinsics,
    motion: Pose,
) -> tuple[int, int, int, int, int]:
    agreed = seen_through = 0
    # For each patch: the moments of both greys (6), the sum of the normals (3) and the structure tensor (3).
    sums = np.zeros((depth.shape[0] // _PATCH + 1, depth.shape[1] // _PATCH + 1, 12))
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            own = depth[row, column]
            point = moved(motion, lifted(lens, column, row, own), 1.0)
            if own > _HOUSING_M and point[0] ** 2 + point[1] ** 2 + point[2] ** 2 < _HOUSING_M**2:
                seen_through += int(_CLOSEST**2)  # the other camera would be inside this surface
                continue
            u, v, z = projected(other_lens, point)
            if not (0.0 < own < FARTHEST_M and 0.05 < z < FARTHEST_M):
                continue
            near, far = span(other_depth, u, v)
            margin = depth_noise(max(own, z)) + _POSE_ERROR[0] + _POSE_ERROR[1] * z
            if far == 0.0 or z > far + margin:
                continue
            normal = normals[row, column]
            upright = abs(normal[0] * up[0] + normal[1] * up[1] + normal[2] * up[2]) < LEVEL_COSINE
            if z < near - margin:
                seen_through += upright * int(min(max(own / z, 1.0), _CLOSEST) ** 2)  # it would fill so many pixels
                continue
            agreed += upright
            if abs(other_depth[int(v + 0.5), int(u + 0.5)] - z) < margin:
                a, b, patch = (
                    float(grey[row, column]),
                    bilinear(other_grey, u, v),
                    sums[row // _PATCH, column // _PATCH],
                )
                for k, term in enumerate((1.0, a, b, a * a, b * b, a * b)):
                    patch[k] += term
                for k in range(3):
                    patch[6 + k] += normal[k]
                du, dv = float(grey[row, max(column - 1, 0)]) - a, float(grey[max(row - 1, 0), column]) - a
                patch[9], patch[10], patch[11] = patch[9] + du * du, patch[10] + du * dv, patch[11] + dv * dv
    alike = unlike = patterned = 0
    for patch in sums.reshape(-1, 12):
        correlation = _correlation(patch)
        alike += correlation > _ALIKE
        unlike += correlation < _UNLIKE
        patterned += correlation > _ALIKE and _is_pattern(patch)
    return agreed, seen_through, alike, unlike, patterned


@inlined
def _is_pattern(sums: Array) -> bool:
    """Flat, and varied both ways: a crease, a shadow's edge or a ramp looks the same in many places."""
    flat = sums[6] ** 2 + sums[7] ** 2 + sums[8] ** 2 > (_FLAT * sums[0]) ** 2
    return bool(flat and sums[9] * sums[11] - sums[10] ** 2 > _CORNER * (sums[9] + sums[11]) ** 2)


@inlined
def _correlation(sums: Array) -> float:
    """NaN for a patch that is mostly unshared, or plain in either view."""
    count, a, b = sums[0], sums[1], sums[2]
    if count < 0.5 * _PATCH**2:
        return math.nan
    first, second = sums[3] - a * a / count, sums[4] - b * b / count
    if min(first, second) < count * _FAINTEST**2:
        return math.nan
    return float((sums[5] - a * b / count) / math.sqrt(first * second))
