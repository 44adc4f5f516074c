"""The running map's files: the autosave, and the services that save, load and reset."""

import logging
import time
import zlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from std_srvs.srv import Trigger

from freeocc_ros.core.errors import UserError
from freeocc_ros.gaussians.stage import GaussianStage
from freeocc_ros.nodes.map_folder import MapFolder
from freeocc_ros.nodes.stage_node import StageNode
from freeocc_ros.srv import MapFile
from freeocc_ros.storage.journal import Journal
from freeocc_ros.storage.map_file import load_map, save_map

log = logging.getLogger(__name__)


class MapFiles:
    def __init__(self, node: StageNode, begin: Callable[[GaussianStage, int], None]) -> None:
        """`begin` is given each stage that is to be the map, and its epoch. The first comes before this returns."""
        self._node, self._on_begin = node, begin
        self._folder = MapFolder(node.config.live)
        self._disk = ThreadPoolExecutor(1)  # one thread, so that saves land in order
        self._autosaving: Future[None] | None = None
        self._autosaved_at, self._unsaved = time.monotonic(), False
        restored = self._folder.autosave.exists()
        self._begin(self._open(self._folder.autosave) if restored else GaussianStage(node.config))
        if restored:
            log.info("Going on from %s.", self._folder.autosave)

    def serve(self) -> None:
        """Offer the services, and start to autosave."""
        one_at_a_time = MutuallyExclusiveCallbackGroup()
        self._node.create_service(MapFile, "save_map", self._save, callback_group=one_at_a_time)
        self._node.create_service(MapFile, "load_map", self._load, callback_group=one_at_a_time)
        self._node.create_service(Trigger, "reset", self._reset, callback_group=one_at_a_time)
        self._node.on_tick(self._autosave_when_due)

    @property
    def unsaved(self) -> bool:
        return self._unsaved or bool(self._autosaving and not self._autosaving.done())

    def mark_unsaved(self) -> None:
        self._unsaved = True

    def close(self) -> None:
        self._autosave_the_rest()
        self._disk.shutdown()
        if self._autosaving and not self._autosaving.exception():
            log.info("Saved the map as %s.", self._folder.autosave)

    def _begin(self, stage: GaussianStage) -> None:
        self._stage, self._journal = stage, Journal(self._folder.autosave, stage)
        # Tied to the autosave, so that a restart from it leaves the tracker running.
        self._on_begin(stage, zlib.crc32(self._folder.autosave.name.encode()))
        if self._node.config.live.autosave_interval:
            log.info("Autosaving to %s.", self._folder.autosave)

    def _autosave_when_due(self) -> None:
        idle = self._autosaving is None or self._autosaving.done()
        if self._unsaved and idle and time.monotonic() - self._autosaved_at >= self._node.config.live.autosave_interval:
            self._autosave()

    def _autosave_the_rest(self) -> None:
        self._disk.submit(lambda: None).result()  # a save that is under way may yet fail
        if self._unsaved:
            self._autosave()

    def _autosave(self) -> None:
        if self._node.config.live.autosave_interval:
            self._autosaved_at, self._unsaved = time.monotonic(), False
            self._autosaving = self._disk.submit(self._write_autosave, self._journal.path, self._journal.prepare())

    def _write_autosave(self, path: Path, write: Callable[[], None]) -> None:
        try:
            write()
        except UserError as error:
            self._unsaved = True
            self._node.health.fail("autosave", f"The map is not being autosaved. {error}")
            raise
        self._node.health.clear("autosave")
        self._node.health.values["autosave"] = path

    def _open(self, path: Path) -> GaussianStage:
        state, config = load_map(path), self._node.config
        if state.frame_id != config.input.map_frame:
            raise UserError(f"{path} is in the frame '{state.frame_id}'. Start with that as input.map_frame.")
        if config.semantics.enabled and state.patches.encoder not in ("", config.semantics.model):
            raise UserError(f"{path} was tagged by '{state.patches.encoder}'. Start with that as semantics.model.")
        return GaussianStage(config, state)

    def _replace(self, stage: GaussianStage) -> None:
        self._autosave_the_rest()
        self._folder.start_next_autosave()
        self._begin(stage)
        self._autosave()  # or a restart would bring the old map back

    async def _save(self, request: MapFile.Request, _: MapFile.Response) -> MapFile.Response:
        try:
            path = self._folder.locate(request.path)
            await self._node.outcome(self._disk.submit(save_map, path, self._stage.state()))
        except UserError as error:
            return MapFile.Response(success=False, message=str(error))
        return MapFile.Response(success=True, message=f"Saved {path}.")

    async def _load(self, request: MapFile.Request, _: MapFile.Response) -> MapFile.Response:
        try:
            path = self._folder.locate(request.path)
            self._replace(await self._node.outcome(self._disk.submit(self._open, path)))
        except UserError as error:
            return MapFile.Response(success=False, message=str(error))
        return MapFile.Response(success=True, message=f"Loaded {path}.")

    def _reset(self, _request: Trigger.Request, _response: Trigger.Response) -> Trigger.Response:
        self._replace(GaussianStage(self._node.config))
        return Trigger.Response(success=True, message="The map is empty.")
