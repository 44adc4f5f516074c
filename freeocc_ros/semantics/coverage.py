"""How well the encoder has seen each part of a keyframe, found by projecting it into the views already encoded."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera, Intrinsics
from freeocc_ros.core.frames import DepthNoise, Keyframe
from freeocc_ros.core.jit import compiled_in_place, inlined
from freeocc_ros.core.poses import Pose
from freeocc_ros.core.reprojection import Point, lifted, moved, projected

_SAMPLES = 12_000  # a cup at 3 m still covers three by three
_ZOOM = 2.5
_MOST_LOOKS = 4  # at one keyframe
_UNTRUSTED_COLOUR = 0.5
_DEPTH_SLACK_M = 0.02
_COLOUR_SLACK = 70
_FULL_DETAIL = 2.5  # grey levels of Laplacian
_BUSY = 0.45  # a view with more detail than this on average is textured, and each edge means less
_AMPLE_EVIDENCE = 3.0
_ZOOM_WORTH = 1.1  # of a window full of detail, against a whole view
_CHANGE_WORTH = 50.0  # of a sample of changed surface, against one of full detail
_NOISE_GROWTH = DepthNoise().growth
_NEIGHBOURS = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Window:
    """A part of an image, in samples."""

    left: int
    top: int
    width: int
    height: int

    def pixels(self, step: int) -> tuple[slice, slice]:
        return np.s_[
            self.top * step : (self.top + self.height) * step, self.left * step : (self.left + self.width) * step
        ]

    def camera(self, whole: Camera, step: int) -> Camera:
        left, top = self.left * step, self.top * step
        width, height = min(self.width * step, whole.width - left), min(self.height * step, whole.height - top)
        return Camera(width, height, whole.fx, whole.fy, whole.cx - left, whole.cy - top)


@dataclass(frozen=True)
class EncodedView:
    """What is remembered of a window that has been encoded."""

    keyframe: int
    pose: Pose
    fragment: int
    camera: Camera
    weight: float  # of its evidence at 1 m, in the units of `Candidate.evidence`
    depth: Array
    nearest: Array  # the least depth around each sample
    darkest: Array  # and the range of colours around it
    brightest: Array


class Candidate:
    """A keyframe that waits for the encoder, with the window of it that would add most."""

    def __init__(self, keyframe: Keyframe, depth: Array, max_range: float) -> None:
        self.keyframe = keyframe
        self.depth = depth
        self.step = max(1, round(math.sqrt(depth.size / _SAMPLES)))
        self._camera = keyframe.camera.strided(self.step)
        self._samples = np.ascontiguousarray(depth[:: self.step, :: self.step])
        self._colours = np.ascontiguousarray(keyframe.colour[:: self.step, :: self.step])
        self._near = in_range(self._samples, max_range)
        self._nearest = cv2.erode(self._samples, _NEIGHBOURS)
        self._detail = _detail(keyframe.colour, self._camera)
        self._trust = 1.0 if keyframe.colour_trusted else _UNTRUSTED_COLOUR
        self.evidence = np.zeros_like(self._samples)  # over the looks that saw a sample, image widths per metre
        self._changed = np.zeros(self._samples.shape, np.uint8)
        self._looks = 0
        self.whole = Window(0, 0, self._camera.width, self._camera.height)
        self.window, self.gain = self.whole, 0.0

    def discount(self, looks: list[EncodedView]) -> None:
        """Take account of more looks, oldest first, and choose the window again."""
        viewpoint = self.keyframe.viewpoint
        for look in looks:
            if look.fragment == viewpoint.fragment:
                _compare(
                    (self._near, self._nearest, self._colours, self._camera.intrinsics),
                    (look.depth, look.nearest, look.darkest, look.brightest, look.camera.intrinsics),
                    np.linalg.inv(look.pose) @ viewpoint.pose,
                    look.weight,
                    look.keyframe < self.keyframe.id,
                    self.evidence,
                    self._changed,
                )
        side = max(1, min(round(math.sqrt(self._samples.size) / _ZOOM), *self._samples.shape))
        # Flickering edges are thin; a new thing is not.
        changed = cv2.erode(self._changed, _NEIGHBOURS, borderValue=(0,))
        worth = _ZOOM_WORTH * self._share(Window(0, 0, side, side)) * (self._detail + _CHANGE_WORTH * changed)
        sums = cv2.integral(worth)
        gains = (sums[side:, side:] - sums[:-side, side:] - sums[side:, :-side] + sums[:-side, :-side]) / side**2
        # Of the windows that are about as good as the best, the middle one has its subject in the centre.
        tops, lefts = np.nonzero(gains >= 0.95 * gains.max())
        middle = np.argmin(np.hypot(tops - tops.mean(), lefts - lefts.mean()))
        zoomed = Window(int(lefts[middle]), int(tops[middle]), side, side), float(gains.max())
        whole = self.whole, float(self._share(self.whole).sum() / max(np.count_nonzero(self._near), side**2))
        self.window, gain = max(whole, zoomed, key=lambda choice: choice[1])
        self.gain = self._trust * gain if self._looks < _MOST_LOOKS else 0.0

    def look(self) -> EncodedView:
        """The record of encoding the chosen window."""
        part, viewpoint = self.window.pixels(1), self.keyframe.viewpoint
        depth, colours = self._samples[part].copy(), self._colours[part]
        self._looks += 1
        return EncodedView(
            self.keyframe.id,
            viewpoint.pose,
            viewpoint.fragment,
            self.window.camera(self._camera, 1),
            self._weight(self.window),
            depth,
            self._nearest[part].copy(),
            cv2.erode(colours, _NEIGHBOURS),
            cv2.dilate(colours, _NEIGHBOURS),
        )

    def _weight(self, window: Window) -> float:
        return self._camera.fx / math.sqrt(window.width * window.height)

    def _share(self, window: Window) -> Array:
        """The share of each sample's evidence that such a window would bring, discounted where there is plenty."""
        weight = self._weight(window)
        share = (self._near > 0) * weight / (weight + self.evidence * self._near)
        return np.asarray(share / (1 + self.evidence / _AMPLE_EVIDENCE), np.float32)


def in_range(depth: Array, max_range: float) -> Array:
    """With 0 for what is too far or hidden."""
    return np.where((depth > 0) & (depth <= max_range), depth, np.float32(0))


def _detail(colour: Array, samples: Camera) -> Array:
    """From 0 on a plain surface to 1 among edges, where there may be things smaller than a token."""
    size = samples.width, samples.height
    grey = cv2.resize(
        cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY), (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_AREA
    )
    edges = np.abs(cv2.Laplacian(cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 1.2), -1))
    detail = cv2.resize(np.minimum(edges / _FULL_DETAIL, 1), size, interpolation=cv2.INTER_AREA)
    return np.asarray(detail * (_BUSY / max(_BUSY, float(detail.mean()))))


@inlined
def _has_gone(
    look_from_view: Pose,
    point: Point,
    way: float,
    slack: float,
    nearest: Array,
    intrinsics: Intrinsics,
) -> bool:
    """Whether the view sees through what hid a point from the look, this part of the way from there to the point."""
    m = look_from_view
    x = way * point[0] - (1 - way) * (m[0, 0] * m[0, 3] + m[1, 0] * m[1, 3] + m[2, 0] * m[2, 3])
    y = way * point[1] - (1 - way) * (m[0, 1] * m[0, 3] + m[1, 1] * m[1, 3] + m[2, 1] * m[2, 3])
    z = way * point[2] - (1 - way) * (m[0, 2] * m[0, 3] + m[1, 2] * m[1, 3] + m[2, 2] * m[2, 3])
    u, v, _ = projected(intrinsics, (x, y, z))
    across, down = u + 0.5, v + 0.5
    in_view = z > 0.1 and 0 <= across < nearest.shape[1] and 0 <= down < nearest.shape[0]
    return bool(in_view and nearest[int(down), int(across)] > z + slack)


@compiled_in_place
def _compare(
    view: tuple[Array, Array, Array, Intrinsics],
    look: tuple[Array, Array, Array, Array, Intrinsics],
    look_from_view: Pose,
    weight: float,
    earlier: bool,
    evidence: Array,
    changed: Array,
) -> None:
    """A sample gains evidence if the look saw it, and loses all if an earlier look saw something else.

    If a later look did, the sample is out of date, and counts as seen.
    """
    depth, own_nearest, colours, intrinsics = view
    seen_depth, nearest, darkest, brightest, seen_intrinsics = look
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            z = depth[row, column]
            point = lifted(intrinsics, column, row, z)
            across, down, there = projected(seen_intrinsics, moved(look_from_view, point, 1.0))
            across, down = across + 0.5, down + 0.5
            if not (z > 0 and there > 0.1 and 0 <= across < seen_depth.shape[1] and 0 <= down < seen_depth.shape[0]):
                continue
            u, v = int(across), int(down)
            slack = _DEPTH_SLACK_M + 3 * _NOISE_GROWTH * max(z, there) ** 2
            seen = abs(seen_depth[v, u] - there) < 2 * slack
            differs = nearest[v, u] > there + slack
            if not seen and 0 < seen_depth[v, u] < there:
                differs = _has_gone(look_from_view, point, seen_depth[v, u] / there, slack, own_nearest, intrinsics)
            for channel in range(3 if seen else 0):
                level = np.int64(colours[row, column, channel])
                differs |= (
                    not darkest[v, u, channel] - _COLOUR_SLACK <= level <= brightest[v, u, channel] + _COLOUR_SLACK
                )
            if differs and earlier:
                evidence[row, column], changed[row, column] = 0, 1
            elif differs or seen or seen_depth[v, u] == 0:
                evidence[row, column] += weight / there
                changed[row, column] = 0
