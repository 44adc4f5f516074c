"""Multi-view plane sweep with semi-global matching: an inverse depth for each pixel, and how sure it is."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.jit import compiled, compiled_in_place
from freeocc_ros.core.poses import Pose
from freeocc_ros.slam.mono.views import MonoView, homography
from freeocc_ros.slam.rigid import inverse

PLANES = 64
NEAREST = 3.0
"""The sweep runs from infinity to this many times the typical inverse depth, in even steps of its square root."""

_WORST = 60  # the cost of one pixel in one view, so that an occlusion can be outvoted
_UNSEEN = 40  # the cost where no view has the point in its image
_STEP, _JUMP = 8, 100  # the costs of a neighbour on the next plane, and on any other
_UNIQUENESS = 0.93  # the best plane's cost, as a share of the next distinct one's
_POOREST = 50  # the highest cost of a match
_WINDOW = 5
_LINE_PX = 0.15  # the error of an epipolar line
_NOISE_GRADIENT = 0.7  # grey levels a pixel
_GREY_NOISE = 6.0  # grey levels, between two views of one point


@dataclass(frozen=True)
class DepthMap:
    camera: Camera
    inverse_depth: Array  # (H, W) float32; 0 where there is none
    sigma: Array  # of the inverse depth


def sweep(view: MonoView, others: list[MonoView], offsets: list[Pose], typical: float) -> DepthMap:
    """`offsets` are view_from_other."""
    camera, image = view.coarse
    planes = NEAREST * typical * np.linspace(0.0, 1.0, PLANES) ** 2
    costs = _costs(camera, image, others, offsets, planes, typical)
    totals = np.zeros(costs.shape, np.int16)
    _aggregate(costs, image[..., 1].copy(), totals)
    plane = np.zeros(image.shape[:2], np.float32)
    _choose(costs, totals, plane)
    inverse_depth = np.float32(NEAREST * typical) * np.square(
        cv2.medianBlur(plane, 3) * (plane > 0) / np.float32(PLANES - 1)
    )
    return DepthMap(camera, inverse_depth, _sigma(camera, image[..., 1], offsets))


def _costs(
    camera: Camera, image: Array, others: list[MonoView], offsets: list[Pose], planes: Array, typical: float
) -> Array:
    """(H, W, planes) uint8."""
    size, flags = (camera.width, camera.height), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    sources = []
    for other, offset in zip(others, offsets, strict=True):
        lens, picture = other.coarse
        far, near = (homography(camera, lens, inverse(offset), at) for at in (0.0, 1.0))
        warped = cv2.warpPerspective(picture, far + typical * (near - far), size, flags=flags)
        both = warped[..., 3] == 255
        gain = (image[..., 1][both].sum() + 1.0) / (warped[..., 1][both].sum() + 1.0)
        sources.append((cv2.multiply(picture, (1.0, gain, 1.0, 1.0)), far, near - far))
    costs = np.empty((len(planes), camera.height * camera.width), np.uint8)
    warped, cost = np.empty((len(sources), *image.shape), np.uint8), np.empty(image.shape[:2], np.uint8)
    for index, plane in enumerate(planes):
        for slot, (picture, far, slope) in zip(warped, sources, strict=True):
            cv2.warpPerspective(picture, far + plane * slope, size, slot, flags)
        _compare(image.view(np.uint32).ravel(), warped.view(np.uint32).reshape(len(sources), -1), cost.ravel())
        cv2.blur(cost, (3, 3), costs[index].reshape(cost.shape))
    return np.asarray(cv2.transpose(costs).reshape(*cost.shape, len(planes)))


def _sigma(camera: Camera, grey: Array, offsets: list[Pose]) -> Array:
    """A match is as sure as the texture around it is strong along the epipolar lines."""
    across, down = (cv2.Sobel(grey, cv2.CV_32F, *order, scale=0.125) for order in ((1, 0), (0, 1)))
    rays = camera.unproject(np.ones(grey.shape, np.float32))
    texture, noise = np.zeros_like(across), np.zeros_like(across)
    for offset in offsets:
        x, y, z = offset[:3, 3].tolist()
        du, dv = camera.fx * (x - z * rays[..., 0]), camera.fy * (y - z * rays[..., 1])
        texture += np.square(across * du + down * dv)
        noise += _NOISE_GRADIENT**2 * (du * du + dv * dv)
    window = _WINDOW, _WINDOW
    # An edge that runs along an epipolar line turns the least error in that line into a large one in depth.
    doubt = len(offsets) * _LINE_PX**2 * cv2.blur(across * across + down * down, window) + (_GREY_NOISE / _WINDOW) ** 2
    return np.asarray(np.sqrt(doubt / np.maximum(cv2.blur(texture, window) - noise, 1e-6)), np.float32)


@compiled
def _compare(image: Array, warped: Array, cost: Array) -> None:
    """The mean cost over the views that show a pixel."""
    i32 = np.int32
    total, count = np.zeros(len(cost), i32), np.zeros(len(cost), i32)
    for source in range(len(warped)):
        other = warped[source]
        for i in range(len(cost)):
            a, b = i32(image[i]), i32(other[i])
            detail = i32(abs(i32((a & 255) - (b & 255))))
            grey = i32(abs(i32(((a >> 8) & 255) - ((b >> 8) & 255))))
            hue = i32(abs(i32(((a >> 16) & 255) - ((b >> 16) & 255))))
            seen = other[i] >= np.uint32(0xFF000000)
            one = i32(min(i32(detail + (grey >> 1) + hue), i32(_WORST)))
            total[i] += one if seen else i32(0)
            count[i] += i32(seen)
    for i in range(len(cost)):
        # Half a view's worth of doubt makes a match in one view weaker than a match in all.
        cost[i] = i32((np.float32(total[i]) + np.float32(0.5 * _UNSEEN)) / (np.float32(count[i]) + np.float32(0.5)))


@compiled
def _aggregate(costs: Array, grey: Array, totals: Array) -> None:
    """Add the cheapest way to reach each pixel and plane from the left, the right, above and below."""
    height, width, planes = costs.shape
    along, above = np.empty((2, planes + 2), np.int16), np.empty((2, width, planes + 2), np.int16)
    for direction in (1, -1):
        along[:], above[:] = 0, 0
        along[:, 0] = along[:, -1] = above[:, :, 0] = above[:, :, -1] = 10_000
        for row in range(height):
            v = row if direction > 0 else height - 1 - row
            along[:, 1:-1] = 0
            for column in range(width):
                u = column if direction > 0 else width - 1 - column
                beside = grey[v, min(max(u - direction, 0), width - 1)]
                over = grey[min(max(v - direction, 0), height - 1), u]
                cost, total, here = costs[v, u], totals[v, u], np.int32(grey[v, u])
                _extend(along[column & 1], along[1 - (column & 1)], cost, total, abs(here - np.int32(beside)))
                _extend(above[row & 1, u], above[1 - (row & 1), u], cost, total, abs(here - np.int32(over)))


@compiled_in_place
def _extend(before: Array, path: Array, costs: Array, totals: Array, edge: Any) -> None:
    """One pixel further along a path. Depth jumps more readily across an edge in the image."""
    i16, jump = np.int16, max(2 * _STEP, _JUMP * 16 // (16 + edge))
    least = i16(10_000)
    for d in range(len(costs)):
        least = min(least, before[d + 1])
    for d in range(len(costs)):
        cheapest = min(min(before[d + 1], i16(least + i16(jump))), i16(min(before[d], before[d + 2]) + i16(_STEP)))
        path[d + 1] = i16(costs[d]) + cheapest - least
    for d in range(len(costs)):
        totals[d] += path[d + 1]


@compiled_in_place
def _choose(costs: Array, totals: Array, plane: Array) -> None:
    """The best plane, to a fraction. It stays 0 where the match is poor, ambiguous or at the sweep's end."""
    planes = totals.shape[2]
    for v in range(len(totals)):
        for u in range(totals.shape[1]):
            total, least = totals[v, u], np.int32(2**30)
            for d in range(planes):
                least = min(least, np.int32((np.int32(total[d]) << 8) | np.int32(d)))
            best, rival = np.int32(least & 255), np.int16(30_000)
            for d in range(planes):
                rival = min(rival, total[d] if abs(np.int32(d - best)) > 2 else np.int16(30_000))
            if 0 < best < planes - 1 and total[best] < _UNIQUENESS * rival and costs[v, u, best] < _POOREST:
                low, middle, high = total[best - 1], total[best], total[best + 1]
                plane[v, u] = best + 0.5 * (low - high) / max(max(low, high) - middle, 1)
