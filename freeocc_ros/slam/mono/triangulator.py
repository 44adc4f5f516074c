"""Gives posed colour frames a depth, from the frames before them."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import Pose, separation, transform
from freeocc_ros.slam.graph.pose_graph import PoseGraph, RelativePose
from freeocc_ros.slam.mono.consistency import confirm
from freeocc_ros.slam.mono.registration import register
from freeocc_ros.slam.mono.sweep import DepthMap, sweep
from freeocc_ros.slam.mono.views import FIRST_GUESS_M, SMALLEST_SIDE_PX, MonoView, inside
from freeocc_ros.slam.rigid import exceeds, inverse

_KEPT = 40  # views, of under a megabyte each
_SOURCES = 6
_WITNESSES = 12
# Lengths from here on are shares of the typical depth.
_SPACING = (0.05, math.radians(10.0))
_LEAST_BASELINE, _BEST_BASELINE = 0.02, 0.35
_LEAST_OVERLAP = 0.3
_STILL_WANTED = 0.2  # of a part, for each chosen view that shows it
_FADING = 0.99


@dataclass
class _Past:
    view: MonoView
    relative: RelativePose
    growth: float  # at its node, when it was taken
    depth: DepthMap | None = None


class Triangulator:
    def __init__(self, graph: PoseGraph) -> None:
        self._graph = graph
        self._past: list[_Past] = []
        self._typical = 1.0 / FIRST_GUESS_M  # the median inverse depth, of late

    def estimate(self, frame: Frame, relative: RelativePose, insist: bool) -> tuple[Array, Array] | None:
        """The depth and its variance, if the camera has moved enough since the last one, or if `insist`."""
        self._follow_scale()
        graph = self._graph
        own_from_map = inverse(graph.pose_of(relative))
        past = [one for one in self._past if graph.fragments[one.relative.node] == graph.fragments[relative.node]]
        offsets = [own_from_map @ graph.pose_of(one.relative) for one in past]
        moved = not past or exceeds(separation(np.eye(4), offsets[-1]), (_SPACING[0] / self._typical, _SPACING[1]))
        if not (moved or insist):
            return None
        now = _Past(MonoView(frame), relative, float(graph.growth_at(relative.node)))
        if min(now.view.grey.shape) < SMALLEST_SIDE_PX:
            return None
        if moved:
            self._past = [*self._past[1 - _KEPT :], now]
        if not past:
            return None
        shown = np.array([self._shown(now.view, one.view, at) for one, at in zip(past, offsets, strict=True)])
        centres = np.array(offsets)[:, :3, 3] * self._typical
        chosen = _varied(shown, centres, _as_source(centres), _SOURCES)
        if not chosen:
            return None
        fitted, corners = register(
            now.view, [past[i].view for i in chosen], [offsets[i] for i in chosen], self._typical
        )
        sources = {i: offset for i, offset in zip(chosen, fitted, strict=True) if offset is not None}
        if not sources:
            return None
        self._typical = float(np.clip(np.median(corners), 0.5 * self._typical, 2.0 * self._typical))
        now.depth = sweep(now.view, [past[i].view for i in sources], list(sources.values()), self._typical)
        mapped = np.array([one.depth is not None for one in past])
        chosen = _varied(shown, centres, mapped * _as_witness(centres), _WITNESSES)
        witnesses = [(depth, sources.get(i, offsets[i])) for i in chosen if (depth := past[i].depth)]
        sure = confirm(now.depth, [depth for depth, _ in witnesses], [offset for _, offset in witnesses])
        return enlarged(sure, frame.camera) if sure.inverse_depth.any() else None

    def _follow_scale(self) -> None:
        if self._past:
            change = float(self._graph.growth_at(self._past[-1].relative.node)) / self._past[-1].growth
            if abs(math.log(change)) > 0.02:
                self._typical, self._past = self._typical / change, []

    def _shown(self, view: MonoView, other: MonoView, offset: Pose) -> Array:
        """Which parts of a view another shows, if all lay at the typical depth."""
        grid = view.camera.resized(16, 12).unproject(np.full((12, 16), 1.0 / self._typical))
        points = transform(inverse(offset), grid.reshape(-1, 3))
        ahead = points[:, 2] * self._typical > 0.5
        ahead[ahead] = inside(other.camera, other.camera.project(points[ahead]))
        return np.asarray(ahead & (ahead.mean() > _LEAST_OVERLAP))


def _as_source(centres: Array) -> Array:
    """A fair distance aside is best: any less tells little, and any more looks different."""
    baselines = np.linalg.norm(centres * (1.0, 1.0, 0.5), axis=1) / _BEST_BASELINE
    return np.asarray((baselines * _BEST_BASELINE > _LEAST_BASELINE) * baselines / (1.0 + baselines**3))


def _as_witness(centres: Array) -> Array:
    return np.asarray(1.0 / (1.0 + np.square(centres / (2.0 * _BEST_BASELINE)).sum(axis=1)))


def _varied(shown: Array, centres: Array, worth: Array, count: int) -> list[int]:
    """Views that between them show every part, from unlike positions. Recent ones are preferred, since poses drift."""
    worth, wanted = worth * _FADING ** np.arange(len(worth))[::-1], np.ones(shown.shape[1])
    chosen: list[int] = []
    while len(chosen) < count and (scores := worth * (shown @ wanted)).max() > 0.0:
        chosen.append(best := int(scores.argmax()))
        wanted[shown[best]] *= _STILL_WANTED
        worth *= np.minimum(np.linalg.norm(centres - centres[best], axis=1) / _BEST_BASELINE, 1.0)
    return chosen


def enlarged(found: DepthMap, camera: Camera) -> tuple[Array, Array]:
    """Depth and variance at a camera's size. Pixels beside a step or a hole are dropped, not blended."""
    rho, size = found.inverse_depth, (camera.width, camera.height)
    smooth, nearest = (cv2.resize(rho, size, interpolation=way) for way in (cv2.INTER_LINEAR, cv2.INTER_NEAREST_EXACT))
    known = np.abs(smooth - nearest) < 0.02 * nearest
    depth = known / np.maximum(smooth, np.float32(1e-9))
    return depth, np.square(cv2.resize(found.sigma, size, interpolation=cv2.INTER_NEAREST_EXACT) * depth * depth)
