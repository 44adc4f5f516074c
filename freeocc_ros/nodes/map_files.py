"""The running map's files: the autosave, and the services that save, load and reset."""

import logging
import time
import zlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from std_srvs.srv import Trigger

from freeocc_ros.core.errors import UserError
from freeocc_ros.gaussians.stage import GaussianStage
from freeocc_ros.nodes.map_folder import MapFolder, RunInUseError
from freeocc_ros.nodes.stage_node import StageNode
from freeocc_ros.slam.localisation.initial_pose import InitialPose
from freeocc_ros.slam.localisation.surfels import SurfaceMap
from freeocc_ros.srv import MapFile
from freeocc_ros.storage.autosave import Autosave
from freeocc_ros.storage.map_file import UnreadableMapError, check_frame, describe_loss, load_map, load_stored, save_map
from freeocc_ros.storage.retention import Retention
from freeocc_ros.storage.surface import surface_of, unpacked_surface

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OpenedMap:
    stage: GaussianStage
    surface: SurfaceMap = field(default_factory=SurfaceMap)  # as it was saved
    localise_only: bool = False  # then it is not autosaved
    loss: str = ""  # what damage to its file has cost, in words


class MapFiles:
    def __init__(self, node: StageNode, begin: Callable[[OpenedMap, int], None]) -> None:
        """`begin` is given each map, and its epoch. The first comes before this returns."""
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
        self._begin(self._first())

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

    @property
    def _interval(self) -> float:
        return 0.0 if self._localise_only else self._node.config.live.autosave_interval

    def _first(self) -> OpenedMap:
        config = self._node.config
        if config.live.extend and not config.live.map:
            raise UserError("There is no map to extend. Name one with --map.")
        localise_only = bool(config.live.map) and not config.live.extend
        if self._folder.autosave.exists() and not localise_only:
            return self._restored()
        opened = OpenedMap(GaussianStage(config))
        if config.live.map:
            path = Path(config.live.map).expanduser()
            opened = self._open(
                path if path.exists() or not (self._folder.root / path).exists() else self._folder.root / path,
                localise_only,
            )
            log.info("%s %s.", "Localising in" if localise_only else "Mapping on from", path)
            if opened.loss:
                self._node.health.note("damage", opened.loss)
        if pose := InitialPose.of(config.slam):
            pose.check(opened.surface)
        return opened

    def _restored(self) -> OpenedMap:
        """A damaged autosave is left as it is, and the run goes on in the next, with all that could be read."""
        path = self._folder.autosave
        try:
            opened = self._open(path, localise_only=False)
            log.info("Going on from %s.", path)
        except UnreadableMapError as error:
            opened = OpenedMap(GaussianStage(self._node.config), loss=f"{error} The map starts empty.")
            log.error("%s", opened.loss)
        if opened.loss:
            self._node.health.note("damage", opened.loss)
            self._folder.start_next_autosave()
            self._unsaved = len(opened.stage) > 0
        return opened

    def _begin(self, opened: OpenedMap) -> None:
        self._stage, self._localise_only = opened.stage, opened.localise_only
        self._file = Autosave(self._folder.autosave, opened.stage)
        # Tied to the autosave, so that a restart from it leaves the tracker running.
        self._on_begin(opened, zlib.crc32(self._folder.autosave.name.encode(), opened.localise_only))
        if self._interval:
            log.info("Autosaving to %s.", self._folder.autosave)

    def _autosave_when_due(self) -> None:
        idle = self._autosaving is None or self._autosaving.done()
        interval = self._interval
        if self._unsaved and idle and interval and time.monotonic() - self._autosaved_at >= interval:
            self._autosave()

    def _autosave_the_rest(self) -> BaseException | None:
        """Returns what kept the autosave from holding all of the map."""
        self._disk.submit(lambda: None).result()  # a save that is under way may yet fail
        if not (self._unsaved and self._interval):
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

    def _open(self, path: Path, localise_only: bool) -> OpenedMap:
        state, config = load_map(path), self._node.config
        check_frame(path, state, config.input.map_frame)
        if config.semantics.enabled and state.patches.encoder not in ("", config.semantics.model):
            raise UserError(f"{path} was tagged by '{state.patches.encoder}'. Start with that as semantics.model.")
        stored = load_stored(path, "surface")
        surface = unpacked_surface(stored[1]) if stored else surface_of(state)
        if localise_only and not len(surface):
            raise UserError(f"{path} is empty or not in metres, so nothing can be localised in it. Try --extend.")
        return OpenedMap(
            GaussianStage(config, state), surface, localise_only, state.loss and describe_loss(path, state)
        )

    def _replace(self, opened: OpenedMap) -> None:
        if error := self._autosave_the_rest():
            raise UserError(
                f"The running map stays, since it would be lost. {error} "
                "Put that right, or set live.autosave_interval to 0 to do without autosaves."
            )
        if not self._localise_only:
            self._retention.retire(self._folder.autosave, len(self._stage))
        self._retention.prune()
        self._folder.start_next_autosave()
        self._node.health.clear("damage")
        self._begin(opened)
        self._unsaved = True
        if self._interval:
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
            opened = await self._node.outcome(self._disk.submit(self._open, path, self._localise_only))
            self._replace(opened)
        except UserError as error:
            return MapFile.Response(success=False, message=str(error))
        if not opened.loss:
            self._retention.loaded(path, len(opened.stage))
        return MapFile.Response(success=True, message=f"Loaded {path}. {opened.loss}".rstrip())

    def _reset(self, _request: Trigger.Request, _response: Trigger.Response) -> Trigger.Response:
        try:
            self._replace(OpenedMap(GaussianStage(self._node.config)))
        except UserError as error:
            return Trigger.Response(success=False, message=str(error))
        return Trigger.Response(success=True, message="The map is empty.")
