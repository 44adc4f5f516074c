"""The node that answers: where is it, and what is here?"""

import time

from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from freeocc_ros.core.annotations import NO_ID, Annotation
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.patches import PatchUpdate
from freeocc_ros.core.updates import BlockUpdate, DetachedUpdate
from freeocc_ros.msg import Changes
from freeocc_ros.nodes import warmup
from freeocc_ros.nodes.messages import conversions, markers
from freeocc_ros.nodes.messages.annotations import changes_message
from freeocc_ros.nodes.messages.replies import reply_from, room_message, thing_from
from freeocc_ros.nodes.messages.vectors import header
from freeocc_ros.nodes.model_loader import ModelLoader
from freeocc_ros.nodes.stage_node import StageNode
from freeocc_ros.nodes.transport import links
from freeocc_ros.nodes.transport.links import NO_EPOCH, Receiver, Sender
from freeocc_ros.nodes.transport.pacing import SLOW_OUTPUT, LatchedOutput, Throttle
from freeocc_ros.query.answers import Answer, Status
from freeocc_ros.query.stage import QueryStage
from freeocc_ros.srv import ListThings, QueryText

_REFRESH_S = 1.0
_NO_ANSWER = Answer("", Status.NOT_SEEN, "")


class QueryNode(StageNode):
    adjustable = ("query.", "robot.", "live.publish_interval")

    def __init__(self, name: str) -> None:
        super().__init__(name)
        warmup.query()
        self._stage = QueryStage(self.config)
        self._model = ModelLoader(self, self._stage.load) if self.config.semantics.enabled else None
        self._answer = _NO_ANSWER
        self._answer_outputs = [
            LatchedOutput(self, PointCloud2, "highlight", lambda: markers.highlight(self._header(), self._answer)),
            LatchedOutput(self, MarkerArray, "matches", lambda: markers.boxes(self._header(), self._answer)),
        ]
        self._map_outputs = [
            LatchedOutput(self, PointCloud2, "semantic", self._semantic_cloud, SLOW_OUTPUT),
            LatchedOutput(self, MarkerArray, "legend", self._legend, SLOW_OUTPUT),
            LatchedOutput(self, MarkerArray, "rooms", self._rooms, SLOW_OUTPUT),
        ]
        self._behind, self._changed_at = False, -_REFRESH_S
        self._refresh = Throttle(self, lambda: 0.0 if self._behind else _REFRESH_S, self._catch_up)
        self._voxels = Receiver(self, links.GAUSSIANS_THROTTLED, self._apply_voxels)
        self._patches = Receiver(self, links.PATCHES, self._apply_patches)
        self._detached = Receiver(self, links.DETACHED, self._apply_detached)
        self._changes = LatchedOutput(self, Changes, "changes", self._changes_message, SLOW_OUTPUT)
        self._objects = Sender(
            self, links.OBJECTS, lambda: [one for one in self._stage.history.objects if one.submap == NO_ID]
        )
        self._annotations = Receiver(self, links.ANNOTATIONS, self._apply_annotations)
        self._epoch = NO_EPOCH
        self.create_service(QueryText, "query", self._query)
        self.create_service(ListThings, "list_things", self._list_things)

    def reconfigure(self) -> None:
        self._stage.configure(self.config)

    def _apply_voxels(self, update: BlockUpdate) -> None:
        self._stage.apply_voxels(update)
        self._changed_at = time.monotonic()
        self._refresh.request()
        if self._voxels.epoch != self._epoch:
            self._epoch = self._voxels.epoch
            self._show(_NO_ANSWER)

    def _apply_detached(self, update: DetachedUpdate) -> None:
        self._stage.apply_detached(update)
        self.health.values["detached parts"] = len(update.ids)
        if update.changes:
            self._changed_at = time.monotonic()
            self._refresh.request()

    def _apply_annotations(self, annotations: list[Annotation]) -> None:
        new_map = self._annotations.epoch != self._objects.epoch
        self._stage.apply_annotations(annotations, new_map)
        if new_map:
            self._objects.restart(self._annotations.epoch)
        self._changes.changed()

    def _changes_message(self) -> Changes:
        return changes_message(self.config.input.map_frame, self._stage.grid.stamp, self._stage.changes())

    def _apply_patches(self, update: PatchUpdate) -> None:
        self._stage.apply_patches(update)
        self._refresh.request()

    def _catch_up(self) -> None:
        """Work ahead, so that an answer finds little left to do."""
        if self._model and self._model.loading:
            self._refresh.request()
        elif not self._hindrance():
            with self.health.attempting("refreshed"):
                self._behind = self._stage.refresh()
                if self._behind:
                    self._refresh.request()
                self.health.values["tagged share"] = round(self._stage.tagged_share, 3)
                for output in self._map_outputs:
                    output.changed()

    def _hindrance(self, needs_model: bool = True) -> str:
        """Why nothing can be said at present."""
        if needs_model and self._model is None:
            return "The map has geometry only, since semantics.enabled is false."
        if needs_model and self._model and not self._model.ready:
            return self._model.why_not
        streams = self._voxels, self._patches, self._detached
        if self._voxels.epoch == NO_EPOCH or any(one.partial or one.epoch != self._voxels.epoch for one in streams):
            return "The map has not reached this node yet. If that lasts, check the gaussian node."
        return ""

    def _query(self, request: QueryText.Request, _: QueryText.Response) -> QueryText.Response:
        answer = Answer(request.text, Status.NOT_SEEN, self._hindrance(self._stage.needs_model(request.text)))
        if not answer.message:
            try:
                with self.health.timing("answers"):
                    # While the map keeps changing, catching up first would only delay the answer.
                    hurry = time.monotonic() - self._changed_at < _REFRESH_S
                    origin = (request.origin.x, request.origin.y) if request.has_origin else None
                    answer = self._stage.ask(request.text, hurry, origin)
            except UserError as error:
                answer = Answer(request.text, Status.NOT_SEEN, str(error))
        if (history := self._stage.history).unshared:
            self._objects.send(history.unshared)
            history.unshared = []
        self._show(answer)
        return reply_from(answer, self.config.input.map_frame)

    def _list_things(self, _: ListThings.Request, response: ListThings.Response) -> ListThings.Response:
        try:
            response.rooms = list(map(room_message, self._stage.rooms()))
            if hindrance := self._hindrance():
                raise UserError(hindrance)
            response.things = [thing_from(entry) for entry in self._stage.inventory()]
            response.message = f"{self._stage.tagged_share:.0%} of the map is tagged."
            if parts := len(self._stage.detached):
                response.message += f" The things in {parts} detached part(s) are not listed, but can be asked for."
        except UserError as error:
            response.message = str(error)
        return response

    def _show(self, answer: Answer) -> None:
        self._answer = answer
        for output in self._answer_outputs:
            output.changed()

    def _header(self) -> Header:
        return header(self.config.input.map_frame, self._stage.grid.stamp)

    def _semantic_cloud(self) -> PointCloud2:
        grid = self._stage.grid
        return conversions.cloud(self._header(), grid.centres(grid.occupied()["cell"]), self._stage.semantic_colours())

    def _rooms(self) -> MarkerArray:
        return markers.rooms(self._header(), self._stage.rooms())

    def _legend(self) -> MarkerArray:
        grid = self._stage.grid
        corner = grid.centres(grid.occupied()["cell"].min(axis=0, initial=0))
        return markers.legend(self._header(), self._stage.inventory(), corner)
