"""The semantic stage: spends the slow encoder on the views, and the parts of views, that add most."""

import threading
from collections import deque
from dataclasses import replace
from typing import TYPE_CHECKING

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.config import Config
from freeocc_ros.core.frames import Keyframe
from freeocc_ros.core.updates import FeatureView
from freeocc_ros.semantics.close_ups import CloseUps, find_close_ups
from freeocc_ros.semantics.coverage import Candidate, EncodedView, in_range
from freeocc_ros.semantics.masking import HIDDEN, painted_out, widened

if TYPE_CHECKING:
    from freeocc_ros.semantics.image_encoder import ImageEncoder
    from freeocc_ros.semantics.namer import Namer

_LEAST_GAIN = 0.13
_CROWD = 16
_POOL = 32
_CROWD_OF_CLOSE_UPS = 256
_CLOSE_UP_SCALE = 5 / 7  # of the resolution: half the time, and few have more pixels than that
_REMEMBERED_LOOKS = 1024
_COMPARED_LOOKS = 64
_DEPTH_SIDE = 200  # about this many pixels a side of depth go with each view
_VIEWS_TO_NAME = 12
_PICTURE_SIDE, _PICTURE_QUALITY = 224, 70


class SemanticStage:
    """`offer` and `forget` may be called from one thread while another is in `load` or `encode_next`."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._encoder: ImageEncoder | None = None
        self._namer: Namer | None = None
        self._lock = threading.Lock()
        self._pool: list[Candidate] = []
        self._close_ups = CloseUps()
        self._looks: deque[EncodedView] = deque(maxlen=_REMEMBERED_LOOKS)
        self._unnamed: deque[tuple[Keyframe, FeatureView]] = deque(maxlen=_VIEWS_TO_NAME)

    @property
    def pending(self) -> int:
        """How many keyframes and close-ups still have something to add."""
        return len(self._pool) + len(self._close_ups) + len(self._unnamed)

    @property
    def crowded(self) -> bool:
        """Whoever can afford to wait should encode now, before useful keyframes are shed."""
        return len(self._pool) >= _CROWD or len(self._close_ups) >= _CROWD_OF_CLOSE_UPS

    def load(self) -> "ImageEncoder":
        """Load the models now, rather than at the first view."""
        settings = self._config.semantics
        if self._encoder is None:
            from freeocc_ros.semantics.image_encoder import ImageEncoder

            self._encoder = ImageEncoder(settings.model, self._config.device)
        if settings.namer and self._namer is None:
            from freeocc_ros.semantics.namer import Namer

            self._namer = Namer(settings.namer, self._encoder.device)
        return self._encoder

    def forget(self) -> None:
        """Drop the waiting keyframes, and take nothing as seen."""
        with self._lock:
            self._pool.clear()
            self._close_ups = CloseUps()
            self._looks.clear()
            self._unnamed.clear()

    def offer(self, keyframe: Keyframe) -> None:
        if keyframe.depth is None:
            return
        depth = keyframe.depth
        if keyframe.moving is not None:
            mask = widened(keyframe.moving)
            depth = np.where(mask, HIDDEN, depth)
            keyframe = replace(keyframe, colour=painted_out(keyframe.colour, mask), depth=depth, moving=None)
        candidate = Candidate(keyframe, depth, self._config.map.max_range)
        found = find_close_ups(keyframe, in_range(depth, self._config.map.max_range)) if keyframe.colour_trusted else []
        with self._lock:
            self._close_ups.offer(found)
            candidate.discount(self._looks_near(keyframe))
            self._pool.append(candidate)
            self._rank()

    def encode_next(self) -> FeatureView | None:
        """The most useful view, encoded, or None if none is worth it. Then come close-ups, and last the namer."""
        if not self.pending:
            return None
        self.load()
        with self._lock:
            best = self._pool[0] if self._pool else None
            if best:
                window, look = best.window, best.look()
                self._looks.append(look)
                for candidate in self._pool:
                    candidate.discount([look])
                self._rank()
            close_up = None if best else self._close_ups.take()
        resolution = self._config.semantics.resolution
        if close_up:
            images = close_up.colour, np.asarray(close_up.depth)
            return self._encode(close_up, close_up.camera, *images, round(_CLOSE_UP_SCALE * resolution))
        if best is None:
            return self._name_next()

        keyframe, part = best.keyframe, window.pixels(best.step)
        camera = window.camera(keyframe.camera, best.step)
        view = self._encode(keyframe, camera, keyframe.colour[part], best.depth[part], resolution)
        if self._namer and window == best.whole:
            self._unnamed.append((keyframe, view))
        return view

    def _encode(self, keyframe: Keyframe, camera: Camera, colour: Array, depth: Array, resolution: int) -> FeatureView:
        step = max(1, round(np.sqrt(camera.width * camera.height) / _DEPTH_SIDE))
        geometry = keyframe.viewpoint, camera.strided(step), in_range(depth[::step, ::step], self._config.map.max_range)
        features, embedding = self.load().encode(colour, resolution)
        return FeatureView(
            self._config.semantics.model, keyframe.id, *geometry, features, [], embedding, _thumbnail(colour)
        )

    def _name_next(self) -> FeatureView | None:
        with self._lock:
            if not (self._namer and self._unnamed):
                return None
            keyframe, view = self._unnamed.popleft()
        # With no depth the view lifts nothing again, and only carries the names.
        return replace(view, depth=np.zeros_like(view.depth), names=self._namer.name(keyframe.colour))

    def _rank(self) -> None:
        worthy = (candidate for candidate in self._pool if candidate.gain >= _LEAST_GAIN)
        self._pool = sorted(worthy, key=lambda candidate: -candidate.gain)[:_POOL]

    def _looks_near(self, keyframe: Keyframe) -> list[EncodedView]:
        """The looks aimed nearest to where the keyframe is aimed, oldest first."""
        looks = list(self._looks)
        aims = np.array([keyframe.viewpoint.pose, *(look.pose for look in looks)]) @ (0.0, 0.0, 2.5, 1.0)
        nearest = np.argsort(np.linalg.norm(aims[1:] - aims[0], axis=1)[::-1], kind="stable")[:_COMPARED_LOOKS]
        return [looks[index] for index in np.sort(len(looks) - 1 - nearest)]


def _thumbnail(colour: Array) -> Array:
    scale = min(1.0, _PICTURE_SIDE / max(colour.shape[:2]))
    small = cv2.resize(colour, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.imencode(".jpg", small[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, _PICTURE_QUALITY])[1].ravel())
