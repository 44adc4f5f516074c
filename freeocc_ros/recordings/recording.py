"""What every bag and dataset folder offers."""

import logging
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import Frame
from freeocc_ros.recordings.capture import Capture, join_imu
from freeocc_ros.recordings.decoding.depth_units import ImplausibleDepthError
from freeocc_ros.recordings.losses import BadImageError, BadPoseError, Losses

log = logging.getLogger(__name__)

_DECODERS = 2
_READ_AHEAD = 8
_HOPELESS_AFTER = 90  # bad images before the first good one


class Recording(ABC):
    """A stream of frames, which may be read more than once."""

    def __init__(self, path: Path, frame_id: str, length: int) -> None:
        self.path = path
        self.frame_id = (
            frame_id  # the frame of `Frame.map_pose`; a bag may have another name for it, known once it is read
        )
        self.length = length  # frames recorded, usable or not
        self.losses = Losses()

    @property
    def dropped(self) -> int:
        """How many frames were unusable so far."""
        return self.losses.total

    def frames(self) -> Iterator[Frame]:
        """The usable frames, in order. They are decoded ahead on other threads."""
        self.losses = Losses()
        good = bad = implausible = 0
        skipped_imu, complaint = None, ""
        for capture, decoded in _decode_ahead(self.captures()):
            try:
                frame = decoded.result()
            except (BadImageError, BadPoseError) as error:
                bad += 1
                implausible += isinstance(error, ImplausibleDepthError | BadPoseError)
                skipped_imu, complaint = join_imu(skipped_imu, capture.imu), str(error)
                if not good and bad >= _HOPELESS_AFTER:
                    break
                what = "pose" if isinstance(error, BadPoseError) else "image"
                self.losses.add(f"an unusable {what}", f"At {capture.stamp:.3f} s: {error}")
            else:
                good += 1
                yield frame if skipped_imu is None else replace(frame, imu=join_imu(skipped_imu, frame.imu))
                skipped_imu = None
        # Where most depth or most poses look wrong, the rest are in the same wrong unit.
        if not good or implausible > good:
            raise UserError(f"Cannot use {self.path}. {complaint or self.why_empty()}")
        if self.dropped:
            log.warning("Skipped %d of %d frames: %s.", self.dropped, self.length, self.losses)

    @abstractmethod
    def captures(self) -> Iterator[Capture]:
        """The frames, not yet decoded. Those that are left out are counted in `losses`."""

    def why_empty(self) -> str:
        return f"No frame is usable: {self.losses}."


def _decode_ahead(captures: Iterator[Capture]) -> Iterator[tuple[Capture, "Future[Frame]"]]:
    pending: deque[tuple[Capture, Future[Frame]]] = deque()
    with ThreadPoolExecutor(_DECODERS, "decode") as pool:
        for capture in captures:
            pending.append((capture, pool.submit(capture.decode)))
            if len(pending) > _READ_AHEAD:
                yield pending.popleft()
        yield from pending
