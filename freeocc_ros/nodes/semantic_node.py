"""The node that encodes views, with whatever time the others leave."""

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup

from freeocc_ros.core.threads import background_worker
from freeocc_ros.nodes import warmup
from freeocc_ros.nodes.messages.semantics import CompressedView
from freeocc_ros.nodes.model_loader import ModelLoader
from freeocc_ros.nodes.stage_node import StageNode
from freeocc_ros.nodes.transport import links
from freeocc_ros.nodes.transport.links import Receiver, Sender
from freeocc_ros.nodes.transport.view_feed import decompress
from freeocc_ros.semantics.stage import SemanticStage

_NICENESS = 12  # a fifteenth of a busy core: never in the way, never quite starved
_LOOK_EVERY_S = 0.05


class SemanticNode(StageNode):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        warmup.semantics()
        self._stage = SemanticStage(self.config)
        self._model = ModelLoader(self, self._stage.load)
        self._encoder = background_worker(_NICENESS)
        self._encoding = False
        self._features = Sender(self, links.FEATURES, lambda: None)
        self._views = Receiver(self, links.VIEWS, self._offer, self._start_over)
        self.health.backlogs.append(lambda: self._model.ready * (self._stage.pending + self._encoding))
        # In a group of its own, or no other callback would run while it awaits the encoder.
        self.every(_LOOK_EVERY_S, self._encode, MutuallyExclusiveCallbackGroup())

    def _start_over(self) -> None:
        """Every view that the map still lacks is about to come again."""
        self._stage.forget()
        self._features.epoch = self._views.epoch

    def _offer(self, view: CompressedView) -> None:
        if self._views.epoch == self._features.epoch:
            with self.health.attempting("views"):
                self._stage.offer(decompress(view))

    async def _encode(self) -> None:
        if not (self._model.ready and self._stage.pending):
            return
        self._encoding, epoch = True, self._features.epoch
        with self.health.attempting("encoded"):
            view = await self.outcome(self._encoder.submit(self._stage.encode_next))
            if view is not None and epoch == self._features.epoch:
                self._features.send(view)
        self._encoding = False
