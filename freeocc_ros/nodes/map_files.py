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
from freeocc_ros.nodes.map_folder import MapFolder, RunInUseError
from freeocc_ros.nodes.stage_node import StageNode
from freeocc_ros.srv import MapFile
from freeocc_ros.storage.autosave import Autosave
from freeocc_ros.storage.map_file import UnreadableMapError, describe_loss, load_map, save_map
from freeocc_ros.storage.retention import Retention

log = logging.getLogger(__name__)


class MapFiles:
    def __init__(self, node: StageNode, begin: Callable[[GaussianStage, int], None]) -> None:
        """`begin` is given each stage that is to be the map, and its epoch. The first comes before this returns."""
        self._node, self._on_begin = node, begin
        self._folder = MapFolder(node.config.live)
        self._disk = ThreadPoolExecutor(1)  # one thread, so that saves land in order
        self._autosaving: Future[None] | None = None
        self._autosaved_at, self._unsaved = time.monotonic(), False
        self._retention = Retention()
        if node.config.live.autosave_interval:
            try:
                self._folder.claim_run()
            except RunInUseError:
                raise
            except UserError:
                pass  # the first autosave will say so
        self._begin(self._restored() if self._folder.autosave.exists() else GaussianStage(node.config))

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
        if error := self._autosave_the_rest():
            raise UserError(f"The map was not saved. {error}")
        if self._autosaving and not self.unsaved:
            log.info("Saved the map as %s.", self._folder.autosave)

    def _restored(self) -> GaussianStage:
        """A damaged autosave is left as it is, and the run goes on in the next, with all that could be read."""
        path = self._folder.autosave
        try:
            stage, loss = self._open(path)
            log.info("Going on from %s.", path)
        except UnreadableMapError as error:
            stage, loss = GaussianStage(self._node.config), f"{error} The map starts empty."
            log.error("%s", loss)
        if loss:
            self._node.health.note("damage", loss)
            self._folder.start_next_autosave()
            self._unsaved = len(stage) > 0
        return stage

    def _begin(self, stage: GaussianStage) -> None:
        self._stage, self._file = stage, Autosave(self._folder.autosave, stage)
        # Tied to the autosave, so that a restart from it leaves the tracker running.
        self._on_begin(stage, zlib.crc32(self._folder.autosave.name.encode()))
        if self._node.config.live.autosave_interval:
            log.info("Autosaving to %s.", self._folder.autosave)

    def _autosave_when_due(self) -> None:
        idle = self._autosaving is None or self._autosaving.done()
        interval = self._node.config.live.autosave_interval
        if self._unsaved and idle and interval and time.monotonic() - self._autosaved_at >= interval:
            self._autosave()

    def _autosave_the_rest(self) -> BaseException | None:
        """Returns what kept the autosave from holding all of the map."""
        self._disk.submit(lambda: None).result()  # a save that is under way may yet fail
        if not (self._unsaved and self._node.config.live.autosave_interval):
            return None
        error = self._autosave().exception()
        return error if len(self._stage) else None

    def _autosave(self) -> Future[None]:
        self._autosaved_at, self._unsaved = time.monotonic(), False
        self._autosaving = self._disk.submit(self._write_autosave, self._file.path, self._file.prepare())
        return self._autosaving

    def _write_autosave(self, path: Path, write: Callable[[], None]) -> None:
        try:
            self._folder.claim_run()
            write()
        except Exception as error:  # nobody else would hear of it
            self._unsaved = True
            self._node.health.fail("autosave", f"The map is not being autosaved. {error}")
            raise
        self._node.health.clear("autosave")
        self._node.health.values["autosave"] = path

    def _open(self, path: Path) -> tuple[GaussianStage, str]:
        """With what has been lost of it, in words."""
        state, config = load_map(path), self._node.config
        if state.frame_id != config.input.map_frame:
            raise UserError(f"{path} is in the frame '{state.frame_id}'. Start with that as input.map_frame.")
        if config.semantics.enabled and state.patches.encoder not in ("", config.semantics.model):
            raise UserError(f"{path} was tagged by '{state.patches.encoder}'. Start with that as semantics.model.")
        return GaussianStage(config, state), state.loss and describe_loss(path, state)

    def _replace(self, stage: GaussianStage) -> None:
        if error := self._autosave_the_rest():
            raise UserError(
                f"The running map stays, since it would be lost. {error} "
                "Put that right, or set live.autosave_interval to 0 to do without autosaves."
            )
        self._retention.retire(self._folder.autosave, len(self._stage))
        self._retention.prune()
        self._folder.start_next_autosave()
        self._node.health.clear("damage")
        self._begin(stage)
        self._unsaved = True
        if self._node.config.live.autosave_interval:
            self._autosave()  # or a restart would bring the old map back

    async def _save(self, request: MapFile.Request, _: MapFile.Response) -> MapFile.Response:
        try:
            path, gaussians = self._folder.locate_target(request.path), len(self._stage)
            await self._node.outcome(self._disk.submit(save_map, path, self._stage.state()))
        except UserError as error:
            return MapFile.Response(success=False, message=str(error))
        self._retention.saved(path, gaussians)
        return MapFile.Response(success=True, message=f"Saved {path}.")

    async def _load(self, request: MapFile.Request, _: MapFile.Response) -> MapFile.Response:
        try:
            path = self._folder.locate(request.path)
            stage, loss = await self._node.outcome(self._disk.submit(self._open, path))
            self._replace(stage)
        except UserError as error:
            return MapFile.Response(success=False, message=str(error))
        if not loss:
            self._retention.loaded(path, len(stage))
        return MapFile.Response(success=True, message=f"Loaded {path}. {loss}".rstrip())

    def _reset(self, _request: Trigger.Request, _response: Trigger.Response) -> Trigger.Response:
        try:
            self._replace(GaussianStage(self._node.config))
        except UserError as error:
            return Trigger.Response(success=False, message=str(error))
        return Trigger.Response(success=True, message="The map is empty.")
