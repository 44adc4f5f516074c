"""A frame with depth, and what is worked out from it when first needed."""

import functools
from dataclasses import replace

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import Frame
from freeocc_ros.slam.alignment.dense import align
from freeocc_ros.slam.alignment.features import Features, detect
from freeocc_ros.slam.alignment.pyramid import Level, Pyramid, build_pyramid
from freeocc_ros.slam.alignment.template import MAX_DEPTH_M, Template, build_template
from freeocc_ros.slam.alignment.thumbnail import Thumbnail
from freeocc_ros.slam.rigid import NO_PRIOR

_MIN_READINGS = 0.05  # of the image
_MIN_SIDE_PX = 32
_MARGIN = np.ones((5, 5), np.uint8)


class DepthFrame:
    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        depth = np.zeros(frame.colour.shape[:2], np.float32) if frame.depth is None else frame.depth
        self.level = Level(frame.camera, cv2.cvtColor(frame.colour, cv2.COLOR_RGB2GRAY), depth)
        self.thumbnail = Thumbnail.of(self.level)
        self.tiny = min(depth.shape) < _MIN_SIDE_PX
        self.moving: Array | None = None  # a generous mask of the thumbnail
        self._moving_depth = np.zeros_like(self.thumbnail.depth)  # the farthest of the moving things around a pixel

    def mark_moving(self, mask: Array) -> None:
        """`mask` is of the thumbnail."""
        if mask.any():
            self._moving_depth = cv2.dilate(self.thumbnail.depth * mask, _MARGIN)
            self.moving = self._moving_depth > 0
            for name in ("still", "still_thumbnail", "template", "features", "_readings"):
                vars(self).pop(name, None)

    @property
    def blank(self) -> bool:
        """Whether it has too little depth, on things that stand still, for other frames to be aligned to it."""
        return self.tiny or len(self._readings) < _MIN_READINGS * self.thumbnail.depth.size

    @property
    def distance(self) -> float:
        """The median depth."""
        readings = self._readings
        return float(np.partition(readings, len(readings) // 2)[len(readings) // 2]) if len(readings) else MAX_DEPTH_M

    @functools.cached_property
    def pyramid(self) -> Pyramid:
        return build_pyramid(self.level)

    @functools.cached_property
    def still(self) -> Pyramid:
        """With no depth on what moves."""
        if self.moving is None:
            return self.pyramid
        return [Level(each.camera, each.grey, each.depth * ~self.moving_in(each)) for each in self.pyramid]

    @functools.cached_property
    def still_thumbnail(self) -> Thumbnail:
        if self.moving is None:
            return self.thumbnail
        return replace(self.thumbnail, depth=self.thumbnail.depth * ~self.moving)

    @functools.cached_property
    def template(self) -> Template:
        template = build_template(self.still)
        # An outline would take the depth of what lies behind the moving thing.
        return (
            template if self.moving is None else [one.outside(self.moving, self.thumbnail.camera) for one in template]
        )

    @functools.cached_property
    def features(self) -> Features:
        return detect(self.pyramid[-1], self.moving)

    def constrains(self) -> bool:
        """Whether a camera could be tracked by it. The finest level is left out, where noise looks like texture."""
        if self.blank:
            return False
        return not align(self.template[:-1] or self.template, self.still, np.eye(4), NO_PRIOR).degenerate

    def moving_in(self, level: Level) -> Array:
        """The mask at a level's size. It leaves out what is seen past the moving things' outlines."""
        limit = cv2.resize(self._moving_depth, level.depth.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        return np.asarray((level.depth > 0) & (level.depth < 1.1 * limit))

    @functools.cached_property
    def _readings(self) -> Array:
        depth = self.still_thumbnail.depth
        return np.asarray(depth[(depth > 0) & (depth < MAX_DEPTH_M)])
