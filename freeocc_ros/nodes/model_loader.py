"""Loads a model beside a node's callbacks."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from freeocc_ros.core.errors import UserError
from freeocc_ros.nodes.stage_node import StageNode

_RETRY_S = 60.0
_LOADING = "The model is still loading. The first start also downloads it."


class ModelLoader:
    """A load that fails is reported and tried again, and the node goes on."""

    def __init__(self, node: StageNode, load: Callable[[], object]) -> None:
        self.ready = False
        self.why_not = _LOADING
        self._health = node.health
        self._health.values["model"] = "loading"
        self._health.backlogs.append(lambda: self.loading)
        loading = ThreadPoolExecutor(1).submit(self._load, load)
        node.on_tick(lambda: loading.result() if loading.done() else None)  # a bug there must not pass in silence

    @property
    def loading(self) -> bool:
        return self.why_not == _LOADING

    def _load(self, load: Callable[[], object]) -> None:
        while not self.ready:
            try:
                load()
                self.ready, self.why_not, self._health.values["model"] = True, "", "ready"
                self._health.clear("model")
            except UserError as error:
                self.why_not, self._health.values["model"] = str(error), "failed"
                self._health.fail("model", f"{error} Geometry goes on.")
                time.sleep(_RETRY_S)
