"""Past keyframes, compressed, and the order and pace at which they go to the semantic node."""

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import Keyframe
from freeocc_ros.core.poses import separation
from freeocc_ros.core.view_descriptors import most_redundant
from freeocc_ros.nodes.messages.semantics import CompressedView

CAPACITY_BYTES = 32_000_000
_SPACING_S = 0.2
_LEAP = (0.3, 0.3)  # m and rad: a view so far from the last is kept whatever the stamps say
_DEPTH_STRIDE = 2
_DEPTH_UNIT_M = 0.002


def compress(keyframe: Keyframe, depth: Array) -> CompressedView:
    steps = np.rint(np.minimum(depth[::_DEPTH_STRIDE, ::_DEPTH_STRIDE] / _DEPTH_UNIT_M, 65535)).astype(np.uint16)
    jpeg = cv2.imencode(".jpg", cv2.cvtColor(keyframe.colour, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 92])[1]
    mask = keyframe.moving
    if mask is not None:
        mask = cv2.imencode(".png", mask.astype(np.uint8), [cv2.IMWRITE_PNG_BILEVEL, 1])[1].ravel()
    images = jpeg.ravel(), cv2.imencode(".png", steps)[1].ravel(), mask
    return CompressedView(keyframe.id, keyframe.stamp, keyframe.camera, keyframe.viewpoint, *images)


def decompress(view: CompressedView) -> Keyframe:
    camera = view.camera
    colour = cv2.cvtColor(_decoded(view.colour, cv2.IMREAD_COLOR, camera), cv2.COLOR_BGR2RGB)
    steps = _decoded(view.depth, cv2.IMREAD_ANYDEPTH, camera.strided(_DEPTH_STRIDE))
    depth = (steps * np.float32(_DEPTH_UNIT_M)).repeat(_DEPTH_STRIDE, 0).repeat(_DEPTH_STRIDE, 1)
    depth = np.ascontiguousarray(depth[: camera.height, : camera.width])
    mask = None if view.moving is None else _decoded(view.moving, cv2.IMREAD_GRAYSCALE, camera) > 0
    return Keyframe(view.keyframe, view.stamp, camera, colour, depth, view.viewpoint, moving=mask)


def _decoded(data: Array, mode: int, camera: Camera) -> Array:
    image = cv2.imdecode(data, mode) if len(data) else None
    if image is None or image.shape[:2] != (camera.height, camera.width):
        raise UserError(f"A view holds an image that is damaged, or not {camera.width}x{camera.height}.")
    return np.asarray(image)


def _size_of(view: CompressedView) -> int:
    return sum(image.nbytes for image in (view.colour, view.depth, view.moving) if image is not None)


class ViewFeed:
    """Keeps each view until it has been encoded, so that a semantic node can catch up. Thinned by overlap when full."""

    def __init__(self, capacity: int = CAPACITY_BYTES) -> None:
        self._capacity = capacity
        self._views: dict[int, CompressedView] = {}  # oldest first
        self._unsent: set[int] = set()
        self._newest: CompressedView | None = None

    def add(self, keyframe: Keyframe) -> None:
        if keyframe.depth is None or not keyframe.colour_trusted or self._follows_closely(keyframe):
            return
        self._newest = self._views[keyframe.id] = compress(keyframe, keyframe.depth)
        self._unsent.add(keyframe.id)
        while len(self._views) > 1 and sum(map(_size_of, self._views.values())) > self._capacity:
            poses = np.array([view.viewpoint.pose for view in self._views.values()])
            self.discard(list(self._views)[most_redundant(poses)])

    def take(self) -> CompressedView | None:
        """The newest view not yet sent: what the robot sees now matters most."""
        if not self._unsent:
            return None
        self._unsent.remove(id := max(self._unsent))
        return self._views[id]

    def discard(self, id: int) -> None:
        self._views.pop(id, None)
        self._unsent.discard(id)

    def rewind(self) -> None:
        self._unsent = set(self._views)

    def _follows_closely(self, keyframe: Keyframe) -> bool:
        if self._newest is None or abs(keyframe.stamp - self._newest.stamp) >= _SPACING_S:
            return False
        distance, angle = separation(keyframe.viewpoint.pose, self._newest.viewpoint.pose)
        return distance < _LEAP[0] and angle < _LEAP[1]
