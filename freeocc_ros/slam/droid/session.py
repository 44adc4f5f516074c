"""One run of DROID-SLAM, from an empty buffer to a full one. All of its conventions stay in this file."""

import io
import math
import pickle
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from types import SimpleNamespace

import cv2
import numpy as np
import torch

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import Pose
from freeocc_ros.core.rotations import pose_from
from freeocc_ros.slam.droid.install import INSTRUCTIONS, Install

COARSENESS = 8
"""It optimises one inverse depth for so many pixels each way."""
WARMUP = 8
"""Keyframes before it gives any pose."""
UNSURE = 2
"""So many newest keyframes may yet be dropped, and their full-size depth may be another keyframe's."""

_PIXELS = 384 * 512
_SPARE_SLOTS = 2  # it writes a guess past the newest keyframe, and poses other frames there
_DEMO_SETTINGS = {
    "beta": 0.3,
    "filter_thresh": 2.4,
    "warmup": WARMUP,
    "keyframe_thresh": 4.0,
    "frontend_thresh": 16.0,
    "frontend_window": 25,
    "frontend_radius": 2,
    "frontend_nms": 1,
    "backend_thresh": 22.0,
    "backend_radius": 2,
    "backend_nms": 3,
}


class OutOfMemoryError(UserError):
    def __init__(self) -> None:
        super().__init__("DROID-SLAM ran out of GPU memory. Lower droid.buffer, or free the GPU.")


@contextmanager
def _calling() -> Iterator[None]:
    """DROID prints, and stdout is for results."""
    try:
        with redirect_stdout(io.StringIO()), torch.no_grad():
            yield
    except torch.cuda.OutOfMemoryError as error:
        raise OutOfMemoryError from error


class Session:
    """Its world is the camera of its first frame. Without depth, its unit is arbitrary, and `adjust` changes it."""

    def __init__(self, install: Install, buffer: int, camera: Camera, with_depth: bool) -> None:
        zoom = math.sqrt(_PIXELS / (camera.width * camera.height)) / COARSENESS
        self.camera = camera.resized(*(COARSENESS * round(side * zoom) for side in (camera.width, camera.height)))
        self._with_depth = with_depth
        self._buffer = buffer
        # It keeps stamps in single precision, so it gets a count instead, which rises with each keyframe.
        self._tick = 0
        settings = SimpleNamespace(
            weights=str(install.weights),
            image_size=[self.camera.height, self.camera.width],
            buffer=buffer,
            stereo=False,
            disable_vis=True,
            upsample=not with_depth,
            **_DEMO_SETTINGS,
        )
        try:
            with _calling():
                self._droid = install.droid(settings)
        except (pickle.UnpicklingError, EOFError, LookupError, RuntimeError, OSError) as error:
            cause = " ".join(str(error).split()[:20])
            raise UserError(f"DROID-SLAM did not start with {install.weights} ({cause}).\n{INSTRUCTIONS}") from error
        self._video = self._droid.video

    @property
    def ready(self) -> bool:
        return bool(self._video.ready.value)

    @property
    def full(self) -> bool:
        return self._count >= self._buffer - _SPARE_SLOTS

    def track(self, frame: Frame) -> int | None:
        """The frame's tick, if it became a keyframe. That may drop an earlier one."""
        depth = None
        if self._with_depth:
            # Zeros rather than none, which would leave a dropped keyframe's depth in the slot.
            readings = np.zeros((1, 1), np.float32) if frame.depth is None else frame.depth
            depth = torch.from_numpy(self._resized(readings, cv2.INTER_NEAREST_EXACT))
        tick, (image, intrinsics) = self._tick, self._inputs(frame)
        with _calling():
            self._droid.track(tick, image, depth=depth, intrinsics=intrinsics)
        if self.ticks()[-1] != tick:
            return None
        self._tick += 2  # the odd ones are for frames in between
        return tick

    def locate(self, frame: Frame, after: int) -> Pose:
        """world_from_camera of a frame that is no keyframe, and was taken after the keyframe in that slot."""
        # The filler borrows the slot that holds the guess for the next keyframe.
        video, slot = self._video, self._count
        guess = video.poses[slot].clone(), video.disps[slot].clone()
        with _calling():
            located = self._droid.traj_filler([(self.ticks()[after] + 1, *self._inputs(frame))]).data
        video.poses[slot], video.disps[slot] = guess
        return np.asarray(_world_from_cameras(located)[0])

    def adjust(self, steps: int) -> None:
        """Bundle adjustment of all keyframes, which closes loops. Tracking may go on afterwards."""
        video, slot = self._video, self._count
        try:
            with _calling():
                self._droid.backend(steps)
        finally:
            video.poses[slot], video.disps[slot] = video.poses[slot - 1], video.disps[slot - 1].median()

    def terminate(self, last: Frame) -> None:
        """The final bundle adjustment. It also poses a stream of frames, which may not be empty."""
        with _calling():
            self._droid.terminate([(self._tick, *self._inputs(last))])

    def ticks(self) -> list[int]:
        """Of the keyframes, in their present slots."""
        return list(self._video.tstamp[: self._count].long().tolist())

    def poses(self) -> Array:
        """(N, 4, 4) world_from_camera."""
        return _world_from_cameras(self._video.poses[: self._count])

    def coarse_inverse_depths(self) -> Array:
        """(N, H/8, W/8), as `camera.strided(COARSENESS)` sees them."""
        return np.array(self._video.disps[: self._count].cpu().numpy())

    def inverse_depth(self, slot: int) -> Array:
        """(H, W). Only a session without depth has it."""
        return np.array(self._video.disps_up[slot].cpu().numpy())

    def colour(self, slot: int) -> Array:
        return np.array(self._video.images[slot].flip(0).permute(1, 2, 0).cpu().numpy(), order="C")

    @property
    def _count(self) -> int:
        return int(self._video.counter.value)

    def _inputs(self, frame: Frame) -> tuple[torch.Tensor, torch.Tensor]:
        # It goes by the first frame's intrinsics alone.
        intrinsics = frame.camera.resized(self.camera.width, self.camera.height).intrinsics
        if not np.allclose(intrinsics, self.camera.intrinsics, rtol=0.01):
            raise UserError("The camera's calibration changed, which DROID-SLAM cannot follow. Start a new map.")
        way = cv2.INTER_AREA if frame.camera.width > self.camera.width else cv2.INTER_LINEAR
        bgr = cv2.cvtColor(self._resized(frame.colour, way), cv2.COLOR_RGB2BGR)
        return torch.from_numpy(bgr).permute(2, 0, 1)[None], torch.tensor(self.camera.intrinsics)

    def _resized(self, image: Array, way: int) -> Array:
        return cv2.resize(image, (self.camera.width, self.camera.height), interpolation=way)


def _world_from_cameras(poses: torch.Tensor) -> Array:
    """DROID's (N, 7) rows are camera_from_world: a translation, then an xyzw quaternion."""
    rows = poses.cpu().numpy().astype(np.float64)
    inverted = pose_from(np.zeros(3), rows[:, 3:] * (-1, -1, -1, 1))
    inverted[:, :3, 3] = -np.einsum("nij,nj->ni", inverted[:, :3, :3], rows[:, :3])
    return inverted
