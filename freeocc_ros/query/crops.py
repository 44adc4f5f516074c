"""The map's crops, as evidence for what some patches are, and as their picture."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import scipy.sparse

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.patches import Crop, dequantise

_CONTEXT = 0.35  # of a thing's size, shown on each side of it
_LEAST_PICTURE_PIXELS = 96
_PICTURE_SIDE = 192
_OUTLINE_BGR = (255, 0, 255)


@dataclass(frozen=True)
class Framing:
    """How C crops show one thing."""

    rows: Array  # (C,) into the crops
    shares: Array  # (C,) of the thing's voxels that each shows
    boxes: Array  # (C, 4) left, top, right and bottom of it, from 0 to 1

    @property
    def fills(self) -> Array:
        """The side of the box, as a share of the crop's."""
        return np.asarray(np.sqrt(np.prod(self.boxes[:, 2:] - self.boxes[:, :2], axis=1)))


class CropIndex:
    def __init__(self, crops: list[Crop]) -> None:
        self.crops = crops

    def showing(self, patches: Array) -> "CropIndex":
        """Those that show any of these patches."""
        shown, rows, _ = self._entries
        return CropIndex([self.crops[row] for row in np.unique(rows[np.isin(shown, patches, kind="table")])])

    @cached_property
    def embeddings(self) -> Array:
        """(C, D), for C > 0."""
        return dequantise(np.array([crop.code for crop in self.crops]), np.array([crop.scale for crop in self.crops]))

    def incidence(self, patches: Array) -> Any:
        """A sparse (P, C) matrix of which crops show each of some distinct, sorted patches."""
        shown, rows, _ = self._entries
        known = np.isin(shown, patches)
        ends = np.searchsorted(patches, shown[known]), rows[known]
        return scipy.sparse.csr_matrix((np.ones(len(ends[0]), np.float32), ends), (len(patches), len(self.crops)))

    def frame(self, patches: Array) -> Framing:
        """`patches` has the patch of each of a thing's voxels."""
        ids, counts = np.unique(patches, return_counts=True)
        shown, rows, boxes = self._sorted_entries
        starts, ends = np.searchsorted(shown, ids), np.searchsorted(shown, ids, "right")
        lengths = ends - starts
        entries = np.arange(lengths.sum()) + (ends - np.cumsum(lengths)).repeat(lengths)
        order = np.argsort(rows[entries], kind="stable")
        entries, weights = entries[order], counts.repeat(lengths)[order]
        own, firsts = np.unique(rows[entries], return_index=True)
        low, high = np.minimum.reduceat(boxes[entries, :2], firsts), np.maximum.reduceat(boxes[entries, 2:], firsts)
        return Framing(own, np.add.reduceat(weights, firsts) / len(patches), np.hstack([low, high]) / 255)

    @cached_property
    def _entries(self) -> tuple[Array, Array, Array]:
        """For each patch in each crop: the patch, the crop's row and the box."""
        crops = [Crop(0), *self.crops]
        rows = np.arange(-1, len(self.crops), dtype=np.int32).repeat([len(crop.patches) for crop in crops])
        return np.concatenate([crop.patches for crop in crops]), rows, np.concatenate([crop.boxes for crop in crops])

    @cached_property
    def _sorted_entries(self) -> tuple[Array, ...]:
        order = np.argsort(self._entries[0], kind="stable")
        return tuple(column[order] for column in self._entries)


def picture(crop: Crop, box: Array | None = None) -> bytes:
    """A JPEG of the part of a crop around a box, which is outlined. Empty if the crop holds no image."""
    image = cv2.imdecode(crop.picture, cv2.IMREAD_COLOR) if len(crop.picture) else None
    if image is None or box is None:
        return b"" if image is None else crop.picture.tobytes()
    size = np.array(image.shape[1::-1])
    corners = box.reshape(2, 2) * size
    half = max((0.5 + _CONTEXT) * np.ptp(corners, axis=0).max(), _LEAST_PICTURE_PIXELS / 2)
    (left, top), (right, bottom) = np.clip(corners.mean(axis=0) + np.array([[-half], [half]]), 0, size).astype(int)
    zoom = max(1.0, _PICTURE_SIDE / max(right - left, bottom - top))
    part = cv2.resize(image[top:bottom, left:right], None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    start, end = ((corners - (left, top)) * zoom).astype(int).tolist()
    cv2.rectangle(part, start, end, _OUTLINE_BGR)
    return cv2.imencode(".jpg", part, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
