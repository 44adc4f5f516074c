"""The five stages in one process."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from freeocc_ros.core.config import Config
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import Pose
from freeocc_ros.core.updates import UNSCALED
from freeocc_ros.gaussians.stage import GaussianStage
from freeocc_ros.gaussians.state import MapState
from freeocc_ros.occupancy.grid import VoxelGrid
from freeocc_ros.refinement.stage import Refiner
from freeocc_ros.slam.localisation.initial_pose import InitialPose
from freeocc_ros.slam.stage import SlamResult, SlamStage
from freeocc_ros.storage.surface import surface_of

if TYPE_CHECKING:
    from freeocc_ros.semantics.stage import SemanticStage

logger = logging.getLogger(__name__)


@dataclass
class Tally:
    frames: int = 0
    fused: int = 0
    tagged: set[int] = field(default_factory=set)  # ids of the keyframes that went through the image encoder
    seconds: dict[str, float] = field(
        default_factory=lambda: dict.fromkeys(("read", "track", "fuse", "project", "semantics"), 0.0)
    )


class Pipeline:
    """Maps frames, starting from nothing or from a saved map. The same frames always give the same map."""

    def __init__(self, config: Config, resume: MapState | None = None, localise_only: bool = False) -> None:
        """With `localise_only`, the map follows what is seen, but is not extended beyond where it can localise."""
        self.tally = Tally()
        self.gaussians = GaussianStage(config, resume)
        surface = surface_of(resume) if resume else None
        first, memory = self.gaussians.next_keyframe_id, self.gaussians.tracking
        self.slam = SlamStage(config, first, memory=memory, surface=surface, localise_only=localise_only)
        if pose := InitialPose.of(config.slam):
            self.slam.start_from(pose)
        if resume or config.semantics.enabled:
            self.gaussians.watch_changes()
        self._grid = VoxelGrid(self.gaussians.blocks, config.device)
        self._refiner = Refiner(config, self.gaussians)
        self._semantics: SemanticStage | None = None
        if config.semantics.enabled:
            with self._timed("semantics"):
                self._semantics = _load_semantics(config)

    @property
    def grid(self) -> VoxelGrid:
        """What has changed is projected when this is read, since no other stage here needs the voxels."""
        self._project()
        return self._grid

    def run(self, frames: Iterable[Frame]) -> None:
        """`process` every frame. Call `finish` afterwards."""
        stream = iter(frames)
        while True:
            with self._timed("read"):
                frame = next(stream, None)
            if frame is None:
                return
            self.process(frame)

    def process(self, frame: Frame) -> Pose | None:
        """Returns the camera's pose in the map, if it has one."""
        self.tally.frames += 1
        with self._timed("track"):
            result = self.slam.process(frame)
        self._follow(result)
        while self._semantics and self._semantics.crowded and self._tag_next():
            pass
        return result.pose

    def finish(self) -> MapState:
        """Close the last loops, tag the views that are still worth it, and return the map."""
        with self._timed("track"):
            result = self.slam.finish()
        self._follow(result)
        while self._tag_next():
            pass
        self.gaussians.forget_moving()
        self._project()
        if not self.gaussians.scaled:
            logger.warning(UNSCALED)
        self._refiner.refine()
        self.gaussians.tracking = self.slam.memory()
        return self.gaussians.state()

    def _follow(self, result: SlamResult) -> None:
        with self._timed("fuse"):
            if result.correction:
                self.gaussians.correct(result.correction)
            for keyframe in result.keyframes:
                self.gaussians.fuse(keyframe)
                self._refiner.offer(keyframe)
                self.tally.fused += keyframe.depth is not None and not keyframe.sensor
        if self._semantics:
            with self._timed("semantics"):
                for keyframe in result.keyframes:
                    if keyframe.colour.size:
                        self._semantics.offer(keyframe)

    def _project(self) -> None:
        with self._timed("project"):
            self._grid.project()

    def _tag_next(self) -> bool:
        if self._semantics is None:
            return False
        with self._timed("semantics"):
            view = self._semantics.encode_next()
            if view is not None:
                self.gaussians.tag(view)
                self.tally.tagged.add(view.keyframe)
        return view is not None

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.tally.seconds[stage] += time.perf_counter() - start


def _load_semantics(config: Config) -> "SemanticStage":
    from freeocc_ros.semantics.stage import SemanticStage

    stage = SemanticStage(config)
    stage.load()
    return stage
