"""A dataset folder with true poses, `classes.txt`, and a class image for each frame in `label/`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.config.input import InputConfig
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import Pose
from freeocc_ros.recordings.decoding.image_files import read_depth_file
from freeocc_ros.recordings.decoding.rig import Rig
from freeocc_ros.recordings.losses import BadImageError
from freeocc_ros.recordings.opening import folder_layout
from freeocc_ros.storage.labels import read_classes

_LAYOUT = "A class image has its depth image's name and one channel: 0 for no class, n for line n of classes.txt."


@dataclass(frozen=True)
class LabelledFrame:
    stamp: float
    camera: Camera
    pose: Pose
    depth: Array
    labels: Array  # (H, W) as stored: one more than the index of the class's line


class LabelledFolder:
    def __init__(self, path: Path, config: InputConfig) -> None:
        layout = folder_layout(path)
        if layout is None or not (path / "label").is_dir():
            raise UserError(f"{path} is not a TUM, Replica or ScanNet folder with label/ and classes.txt. {_LAYOUT}")
        self.classes = read_classes(path / "classes.txt")
        self._recording = layout(path, config.model_copy(update={"use_depth": True}), with_poses=True)
        self.length = self._recording.length

    def frames(self) -> Iterator[LabelledFrame]:
        """Those that have a true pose."""
        rigs = {capture.stamp: capture.rig for capture in self._recording.captures() if capture.map_pose is not None}
        if not rigs:
            raise UserError(f"{self._recording.path} has no true poses, and the ground truth is built from them.")
        for frame in map(Frame.readings_only, self._recording.frames()):
            if frame.map_pose is not None and frame.depth is not None:
                labels = self._labels(frame.stamp, rigs[frame.stamp], frame.camera)
                yield LabelledFrame(frame.stamp, frame.camera, frame.map_pose, frame.depth, labels)

    def _labels(self, stamp: float, rig: Rig, camera: Camera) -> Array:
        path = self._recording.path / "label" / f"{self._recording.depth_file(stamp).stem}.png"
        try:
            stored = read_depth_file(path)
            if stored.ndim != 2:
                raise BadImageError("It has colours.")
            # Passed as depth, the classes are undistorted without being blended.
            source, _, labels = Rig(rig.colour, rig.colour).align(stored, stored)
        except BadImageError as error:
            raise UserError(f"Cannot use {path}. {error} {_LAYOUT}") from error
        if stored.max() > len(self.classes.lines):
            raise UserError(
                f"{path} holds {stored.max()}, but classes.txt has {len(self.classes.lines)} lines. {_LAYOUT}"
            )
        columns = np.rint((np.arange(camera.width) - camera.cx) * source.fx / camera.fx + source.cx).astype(int)
        rows = np.rint((np.arange(camera.height) - camera.cy) * source.fy / camera.fy + source.cy).astype(int)
        return np.asarray(labels).take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")
