"""The node that owns the map and its files."""

import logging
import time
import zlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from std_srvs.srv import Trigger

from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import OdometryFix
from freeocc_ros.core.updates import UNSCALED, FeatureView
from freeocc_ros.gaussians.stage import GaussianStage
from freeocc_ros.nodes import warmup
from freeocc_ros.nodes.map_folder import MapFolder
from freeocc_ros.nodes.stage_node import StageNode
from freeocc_ros.nodes.transport import links
from freeocc_ros.nodes.transport.links import Origin, Receiver, Sender, SlamState, Step
from freeocc_ros.nodes.transport.pacing import Throttle
from freeocc_ros.nodes.transport.view_feed import ViewFeed
from freeocc_ros.refinement.stage import Refiner
from freeocc_ros.srv import MapFile
from freeocc_ros.storage.journal import Journal
from freeocc_ros.storage.map_file import load_map, save_map

log = logging.getLogger(__name__)

_DETACHED_EVERY_S = 1.0  # the query node may be across Wi-Fi


class GaussianNode(StageNode):
    adjustable = ("live.autosave_interval", "live.view_bandwidth")

    def __init__(self, name: str) -> None:
        super().__init__(name)
        warmup.gaussians()
        self._folder = MapFolder(self.config.live)
        self._disk = ThreadPoolExecutor(1)  # one thread, so that saves land in order
        self._autosaving: Future[None] | None = None
        self._autosaved_at, self._unsaved = time.monotonic(), False
        self._view_seconds = 0.0

        self._origin = Sender(self, links.ORIGIN, self._describe_origin)
        self._gaussians = Sender(self, links.GAUSSIANS, lambda: self._stage.snapshot())
        self._patches = Sender(self, links.PATCHES, lambda: self._stage.patch_snapshot())
        self._detached = Sender(self, links.DETACHED, lambda: self._stage.detached_snapshot())
        self._detached_pace = Throttle(self, lambda: _DETACHED_EVERY_S, self._send_detached)
        self._views = Sender(self, links.VIEWS, self._rewind_views)
        self._view_pace = Throttle(self, lambda: self._view_seconds, self._send_view)
        restored = self._folder.autosave.exists()
        self._begin(self._open(self._folder.autosave) if restored else GaussianStage(self.config))
        if restored:
            log.info("Going on from %s.", self._folder.autosave)

        self._steps = Receiver(self, links.keyframes(self.config), self._fuse)
        self._tracking = Receiver(self, links.TRACKING, self._keep_tracking)
        if self.config.semantics.enabled:
            # Features that were lost on the way must be made again.
            self._features = Receiver(self, links.FEATURES, self._tag, lambda: self._views.restart(self._epoch))
        one_at_a_time = MutuallyExclusiveCallbackGroup()
        self.create_service(MapFile, "save_map", self._save, callback_group=one_at_a_time)
        self.create_service(MapFile, "load_map", self._load, callback_group=one_at_a_time)
        self.create_service(Trigger, "reset", self._reset, callback_group=one_at_a_time)
        self.on_tick(self._refine)
        self.on_tick(self._autosave_when_due)

    def examine(self) -> None:
        saving = bool(self._autosaving and not self._autosaving.done())
        self.health.values |= {"gaussians": len(self._stage), "unsaved": self._unsaved or saving}
        if self._stage.scaled:
            self.health.clear("scale")
        else:
            self.health.warn("scale", UNSCALED)

    def close(self) -> None:
        self._autosave_the_rest()
        self._disk.shutdown()
        if self._autosaving and not self._autosaving.exception():
            log.info("Saved the map as %s.", self._folder.autosave)

    def _begin(self, stage: GaussianStage) -> None:
        """Make this the map, for every node."""
        self._fix: OdometryFix | None = None
        self._stage, self._feed = stage, ViewFeed()
        self._refiner, self._journal = Refiner(self.config, stage), Journal(self._folder.autosave, stage)
        # Tied to the autosave, so that a restart from it leaves the tracker running.
        self._epoch = zlib.crc32(self._folder.autosave.name.encode())
        self._had_parts = bool(stage.detached)
        stage.forget_changes()  # the snapshots below say it all
        for sender in (self._origin, self._gaussians, self._patches, self._detached, self._views):
            sender.restart(self._epoch)
        if self.config.live.autosave_interval:
            log.info("Autosaving to %s.", self._folder.autosave)

    def _fuse(self, step: Step) -> None:
        if self._steps.epoch != self._epoch or not (step.correction or step.keyframe):
            return
        if step.correction:
            self._stage.correct(step.correction)
        if step.keyframe:
            with self.health.attempting("fused"):
                self._stage.fuse(step.keyframe)
                self._refiner.offer(step.keyframe)
        self._hand_on()
        if step.keyframe and self.config.semantics.enabled:
            self._feed.add(step.keyframe)
            self._view_pace.request()

    def _tag(self, features: FeatureView) -> None:
        if self._features.epoch != self._epoch:
            return
        with self.health.attempting("tagged"):
            self._stage.tag(features)
            self._feed.discard(features.keyframe)
        self._patches.send_changes(lambda: self._stage.patch_changes())
        self._hand_on()

    def _hand_on(self) -> None:
        self._gaussians.send_changes(lambda: self._stage.changes())
        self._unsaved = True
        has_parts = bool(self._stage.detached)
        if has_parts or self._had_parts:  # the last to join must be told of too
            self._detached_pace.request()
        self._had_parts = has_parts

    def _send_detached(self) -> None:
        self._detached.send_changes(lambda: self._stage.detached_changes())

    def _describe_origin(self) -> Origin:
        return Origin(self._stage.next_keyframe_id, SlamState(self._stage.tracking, self._fix))

    def _keep_tracking(self, slam: SlamState) -> None:
        if self._tracking.epoch == self._epoch:
            self._stage.tracking, self._fix = slam.tracking, slam.fix
            self._unsaved |= len(self._stage) > 0

    def _rewind_views(self) -> None:
        self._feed.rewind()
        self._view_pace.request()

    def _send_view(self) -> None:
        if self._views.heard and (view := self._feed.take()):
            self._view_seconds = 8e-6 * self._views.send(Step(keyframe=view)) / self.config.live.view_bandwidth
            self._view_pace.request()

    def _refine(self) -> None:
        if self._refiner.poll():
            self.health.counts["refined"] += 1
            self._unsaved = True

    def _autosave_when_due(self) -> None:
        idle = self._autosaving is None or self._autosaving.done()
        if self._unsaved and idle and time.monotonic() - self._autosaved_at >= self.config.live.autosave_interval:
            self._autosave()

    def _autosave_the_rest(self) -> None:
        self._disk.submit(lambda: None).result()  # a save that is under way may yet fail
        if self._unsaved:
            self._autosave()

    def _autosave(self) -> None:
        if self.config.live.autosave_interval:
            self._autosaved_at, self._unsaved = time.monotonic(), False
            self._autosaving = self._disk.submit(self._write_autosave, self._journal.path, self._journal.prepare())

    def _write_autosave(self, path: Path, write: Callable[[], None]) -> None:
        try:
            write()
        except UserError as error:
            self._unsaved = True
            self.health.fail("autosave", f"The map is not being autosaved. {error}")
            raise
        self.health.clear("autosave")
        self.health.values["autosave"] = path

    def _open(self, path: Path) -> GaussianStage:
        state, config = load_map(path), self.config
        if state.frame_id != config.input.map_frame:
            raise UserError(f"{path} is in the frame '{state.frame_id}'. Start with that as input.map_frame.")
        if config.semantics.enabled and state.patches.encoder not in ("", config.semantics.model):
            raise UserError(f"{path} was tagged by '{state.patches.encoder}'. Start with that as semantics.model.")
        return GaussianStage(config, state)

    def _replace(self, stage: GaussianStage) -> None:
        self._autosave_the_rest()
        self._refiner.close()
        self._folder.start_next_autosave()
        self._begin(stage)
        self._autosave()  # or a restart would bring the old map back

    async def _save(self, request: MapFile.Request, _: MapFile.Response) -> MapFile.Response:
        try:
            path = self._folder.locate(request.path)
            await self.outcome(self._disk.submit(save_map, path, self._stage.state()))
        except UserError as error:
            return MapFile.Response(success=False, message=str(error))
        return MapFile.Response(success=True, message=f"Saved {path}.")

    async def _load(self, request: MapFile.Request, _: MapFile.Response) -> MapFile.Response:
        try:
            path = self._folder.locate(request.path)
            self._replace(await self.outcome(self._disk.submit(self._open, path)))
        except UserError as error:
            return MapFile.Response(success=False, message=str(error))
        return MapFile.Response(success=True, message=f"Loaded {path}.")

    def _reset(self, _request: Trigger.Request, _response: Trigger.Response) -> Trigger.Response:
        self._replace(GaussianStage(self.config))
        return Trigger.Response(success=True, message="The map is empty.")
