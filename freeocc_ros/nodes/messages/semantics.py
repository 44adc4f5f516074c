"""Views, their features and the map's patches as messages."""

from dataclasses import dataclass

import numpy as np

from freeocc_ros import msg
from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.frames import Viewpoint
from freeocc_ros.core.patches import Crop, PatchUpdate
from freeocc_ros.core.updates import FeatureView
from freeocc_ros.nodes.messages import fields
from freeocc_ros.nodes.messages.vectors import time_of
from freeocc_ros.recordings.sync.messages import stamp_of

_MOST_PATCHES = 2**24  # a receiver's table has a row for every id up to the highest


@dataclass(frozen=True)
class CompressedView:
    """Its images are the bytes of files, as msg/CompressedView.msg describes them."""

    keyframe: int
    stamp: float
    camera: Camera
    viewpoint: Viewpoint
    colour: Array
    depth: Array
    moving: Array | None


def write_view(message: msg.CompressedView, view: CompressedView) -> None:
    message.header.stamp, message.keyframe = time_of(view.stamp), int(view.keyframe)
    fields.write_camera(message.camera, view.camera)
    fields.write_viewpoint(message.viewpoint, view.viewpoint)
    fields.write_file(message.colour, view.colour, "jpeg")
    fields.write_file(message.depth, view.depth, "png")
    fields.write_file(message.moving, view.moving, "png")


def read_view(message: msg.CompressedView) -> CompressedView:
    camera, viewpoint = fields.read_camera(message.camera), fields.read_viewpoint(message.viewpoint)
    colour, depth, moving = map(fields.read_file, (message.colour, message.depth, message.moving))
    moving_or_none = moving if len(moving) else None
    return CompressedView(message.keyframe, stamp_of(message), camera, viewpoint, colour, depth, moving_or_none)


def write_features(message: msg.Features, view: FeatureView) -> None:
    message.encoder, message.keyframe, message.names = view.encoder, int(view.keyframe), view.names
    message.rows, message.columns, message.dimensions = view.features.shape
    fields.write_viewpoint(message.viewpoint, view.viewpoint)
    fields.write_camera(message.camera, view.camera)
    fields.write_image(message.depth, view.depth, "32FC1")
    fields.put(message.features, np.asarray(view.features, np.float16).view(np.uint16))
    fields.put(message.embedding, view.embedding)
    fields.write_file(message.picture, view.picture, "jpeg")


def read_features(message: msg.Features) -> FeatureView:
    features = fields.take(message, "features", message.rows, message.columns, message.dimensions).view(np.float16)
    if not (message.encoder and features.size and np.isfinite(features).all()):
        raise ValueError("it needs an `encoder`, and `features` that are finite")
    camera, viewpoint = fields.read_camera(message.camera), fields.read_viewpoint(message.viewpoint)
    depth = fields.read_depth(message, camera)
    embedding = fields.take(message, "embedding", message.dimensions if len(message.embedding) else 0)
    rest = features, list(message.names), embedding, fields.read_file(message.picture)
    return FeatureView(message.encoder, message.keyframe, viewpoint, camera, depth, *rest)


def write_patches(message: msg.Patches, update: PatchUpdate) -> None:
    message.encoder, message.complete, message.names = update.encoder, bool(update.complete), update.names
    message.dimensions = update.codes.shape[1]
    for name in ("ids", "codes", "scales", "weights"):
        fields.put(getattr(message, name), getattr(update, name))
    message.crops = list(map(_crop_message, update.crops))


def read_patches(message: msg.Patches) -> PatchUpdate:
    ids, crops = _take_ids(message, "ids"), [_read_crop(crop, message.dimensions) for crop in message.crops]
    codes = fields.take(message, "codes", len(ids), message.dimensions)
    scales, weights = (fields.take(message, name, len(ids)) for name in ("scales", "weights"))
    return PatchUpdate(message.encoder, message.complete, ids, codes, scales, weights, list(message.names), crops)


def _crop_message(crop: Crop) -> msg.Crop:
    message = msg.Crop(id=int(crop.id), scale=float(crop.scale))
    for name in ("patches", "boxes", "code"):
        fields.put(getattr(message, name), getattr(crop, name))
    fields.write_file(message.picture, crop.picture, "jpeg")
    return message


def _read_crop(message: msg.Crop, dimensions: int) -> Crop:
    patches = _take_ids(message, "patches")
    boxes, code = (
        fields.take(message, "boxes", len(patches), 4),
        fields.take(message, "code", dimensions if len(patches) else 0),
    )
    return Crop(message.id, patches, boxes, code, message.scale, fields.read_file(message.picture))


def _take_ids(message: msg.Patches | msg.Crop, name: str) -> Array:
    ids = fields.take(message, name, -1)
    if not ((ids >= 0) & (ids < _MOST_PATCHES)).all():
        raise ValueError(f"`{name}` must lie between 0 and {_MOST_PATCHES - 1}")
    return ids
