"""The node that owns the map."""

from freeocc_ros.core.annotations import Annotation, Kind, with_objects
from freeocc_ros.core.frames import OdometryFix
from freeocc_ros.core.updates import UNSCALED, FeatureView
from freeocc_ros.gaussians.stage import GaussianStage
from freeocc_ros.map.exchange import Feed
from freeocc_ros.nodes import warmup
from freeocc_ros.nodes.map_edits import serve_edits
from freeocc_ros.nodes.map_files import MapFiles, OpenedMap
from freeocc_ros.nodes.messages.keyframes import SlamUpdate
from freeocc_ros.nodes.messages.tracking import RunStart, TrackingChanges
from freeocc_ros.nodes.stage_node import StageNode
from freeocc_ros.nodes.transport import links
from freeocc_ros.nodes.transport.links import Receiver, Sender
from freeocc_ros.nodes.transport.pacing import Throttle
from freeocc_ros.nodes.transport.tracking_changes import TrackingDiffer, applied
from freeocc_ros.nodes.transport.view_feed import ViewFeed
from freeocc_ros.refinement.stage import Refiner

_QUERY_EVERY_S = 1.0  # the query node may be across Wi-Fi


class GaussianNode(StageNode):
    adjustable = ("live.autosave_interval", "live.view_bandwidth")

    def __init__(self, name: str) -> None:
        super().__init__(name)
        warmup.gaussians()
        self._refiner = Refiner(self.config, GaussianStage(self.config))
        self._view_seconds = 0.0

        self._run_start = Sender(self, links.RUN_START, self._describe_run_start)
        self._gaussians = Sender(self, links.GAUSSIANS, lambda: self._stage.snapshot())
        self._patches = Sender(self, links.PATCHES, lambda: self._stage.patch_snapshot())
        self._throttled = Sender(self, links.GAUSSIANS_THROTTLED, lambda: self._stage.snapshot())
        self._throttled_pace = Throttle(self, lambda: _QUERY_EVERY_S, self._send_throttled)
        self._detached = Sender(self, links.DETACHED, lambda: self._stage.detached_snapshot())
        self._detached_pace = Throttle(self, lambda: _QUERY_EVERY_S, self._send_detached)
        self._views = Sender(self, links.VIEWS, self._rewind_views)
        self._view_pace = Throttle(self, lambda: self._view_seconds, self._send_view)
        self._annotations = Sender(self, links.ANNOTATIONS, lambda: self._stage.annotations)
        self._files = MapFiles(self, self._begin)

        self._steps = Receiver(self, links.keyframes(self.config), self._fuse)
        self._tracking = Receiver(self, links.TRACKING, self._keep_tracking)
        if self.config.semantics.enabled:
            self._objects = Receiver(self, links.OBJECTS, self._keep_objects)
            # Features that were lost on the way must be made again.
            self._features = Receiver(self, links.FEATURES, self._tag, lambda: self._views.restart(self._epoch))
        self.on_tick(self._refine)
        self.on_tick(self._share_annotations)
        self._files.serve()
        serve_edits(self, lambda: self._stage, self._edited)

    def examine(self) -> None:
        self.health.values |= {"gaussians": len(self._stage), "unsaved": self._files.unsaved}
        if self._stage.scaled:
            self.health.clear("scale")
        else:
            self.health.warn("scale", UNSCALED)

    def close(self) -> None:
        self._files.close()

    def _begin(self, opened: OpenedMap, epoch: int) -> None:
        """Make this the map, for every node."""
        self._fix: OdometryFix | None = None
        self._opened, self._stage, self._feed = opened, (stage := opened.stage), ViewFeed()
        self._shared = stage.annotations
        if len(stage) or self.config.semantics.enabled:
            stage.watch_changes()
        self._refiner.close()
        self._refiner, self._epoch = Refiner(self.config, stage), epoch
        self._had_parts = bool(stage.detached)
        stage.forget_changes()  # the snapshots below say it all
        self._throttled_feed = Feed(stage.blocks)
        self._throttled_feed.skip()
        for sender in (self._run_start, self._gaussians, self._throttled, self._patches, self._detached, self._views):
            sender.restart(self._epoch)
        self._annotations.restart(self._epoch)

    def _fuse(self, step: SlamUpdate) -> None:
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
        self._files.mark_unsaved()
        self._throttled_pace.request()
        has_parts = bool(self._stage.detached)
        if has_parts or self._had_parts:  # the last to join must be told of too
            self._detached_pace.request()
        self._had_parts = has_parts

    def _edited(self) -> str:
        self._hand_on()
        self._share_annotations()
        return "The map's file is only read: call save_map to keep this." if self._opened.localise_only else ""

    def _share_annotations(self) -> None:
        self._stage.note_changes()
        if self._shared is not self._stage.annotations:
            self._shared = self._stage.annotations
            self._annotations.send(self._shared)
            self._files.mark_unsaved()

    def _send_throttled(self) -> None:
        self._throttled.send_changes(lambda: self._throttled_feed.changes())

    def _send_detached(self) -> None:
        self._detached.send_changes(lambda: self._stage.detached_changes())

    def _describe_run_start(self) -> RunStart:
        tracking = TrackingDiffer().changes(self._stage.tracking, self._fix)
        return RunStart(self._stage.next_keyframe_id, tracking, self._opened.surface, self._opened.localise_only)

    def _keep_tracking(self, changes: TrackingChanges) -> None:
        if self._tracking.epoch == self._epoch:
            with self.health.attempting("tracking kept"):
                self._stage.tracking, self._fix = applied(self._stage.tracking, changes), changes.fix
            if len(self._stage):
                self._files.mark_unsaved()

    def _keep_objects(self, objects: list[Annotation]) -> None:
        if self._objects.epoch == self._epoch:
            self._stage.annotate(
                with_objects(self._stage.annotations, [one for one in objects if one.kind is Kind.OBJECT])
            )

    def _rewind_views(self) -> None:
        self._feed.rewind()
        self._view_pace.request()

    def _send_view(self) -> None:
        if self._views.heard and (view := self._feed.take()):
            self._view_seconds = 8e-6 * self._views.send(view) / self.config.live.view_bandwidth
            self._view_pace.request()

    def _refine(self) -> None:
        if self._refiner.poll():
            self.health.counts["refined"] += 1
            self._files.mark_unsaved()
