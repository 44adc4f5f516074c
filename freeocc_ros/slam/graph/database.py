"""What a map file keeps so that a camera can find itself in that map again."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.slam.alignment.pyramid import FINEST_PIXELS, Level


@dataclass(frozen=True)
class Snapshot:
    """A view, small and compressed."""

    camera: Camera  # of `grey`
    grey: Array  # JPEG
    depth: Array  # PNG of millimetres, at every second pixel of `grey`

    @classmethod
    def of(cls, level: Level) -> "Snapshot":
        camera, grey, depth = level.camera, level.grey, level.depth
        while grey.size > FINEST_PIXELS:
            camera, grey, depth = camera.strided(2), cv2.pyrDown(grey), depth[::2, ::2]
        sparse = depth[::2, ::2]
        millimetres = np.where(sparse < 65.0, sparse * 1000.0 + 0.5, 0.0).astype(np.uint16)
        jpeg = cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
        return cls(camera, jpeg.ravel(), cv2.imencode(".png", millimetres)[1].ravel())

    def level(self) -> Level:
        grey, millimetres = (np.asarray(cv2.imdecode(image, cv2.IMREAD_UNCHANGED)) for image in (self.grey, self.depth))
        sparse = millimetres.astype(np.float32) / np.float32(1000.0)
        doubled, size = np.array([[2.0, 0.0, 0.0], [0.0, 2.0, 0.0]]), (self.camera.width, self.camera.height)
        smooth, nearest = (
            cv2.warpAffine(sparse, doubled, size, flags=f) for f in (cv2.INTER_LINEAR, cv2.INTER_NEAREST)
        )
        return Level(self.camera, grey, np.where(np.abs(smooth - nearest) < 0.03 * nearest, smooth, nearest))

    def scaled(self, factor: float) -> "Snapshot":
        level = self.level()
        return replace(self, depth=Snapshot.of(replace(level, depth=level.depth * factor)).depth)
