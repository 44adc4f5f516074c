"""What the five nodes share: parameters, logging, timers, diagnostics and a clean end."""

import ctypes
import gc
import itertools
import logging
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, ClassVar, TypeVar

import rclpy.task
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.publisher import PublisherEventCallbacks
from rclpy.subscription import SubscriptionEventCallbacks

from freeocc_ros.core.errors import UserError
from freeocc_ros.core.paging import pager
from freeocc_ros.nodes import NAMESPACE
from freeocc_ros.nodes.health import Health
from freeocc_ros.nodes.launching.claims import claim
from freeocc_ros.nodes.parameters import adjusted, declare_config, is_setting

Result = TypeVar("Result")

_NODES_WITH_TABLES = 3
_TICKS_PER_TRIM = 5


class StageNode(Node):  # type: ignore[misc]
    """All callbacks run on one thread, so a stage needs no locks."""

    adjustable: ClassVar[tuple[str, ...]] = ()
    """How the names begin of the settings that may change while the node runs."""

    def __init__(self, name: str) -> None:
        super().__init__(name, namespace=NAMESPACE, automatically_declare_parameters_from_overrides=True)
        self._claim = claim(self.get_fully_qualified_name(), self.get_fully_qualified_name())
        _log_through(self.get_logger())
        self.config = declare_config(self, self.adjustable)
        pager.share = 1 / _NODES_WITH_TABLES
        self.health = Health()
        self._steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self._maps_seen, self._ticks = 0, itertools.count()
        self._on_tick: list[Callable[[], None]] = []
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.add_on_set_parameters_callback(self._set_parameters)
        self.every(self.config.live.report_interval, self._tick)

    # By default each topic gets two handlers that log mismatched peers, and every turn of the executor pays for them.
    def create_publisher(self, *arguments: Any, **options: Any) -> Any:
        events = PublisherEventCallbacks(use_default_callbacks=False)
        return super().create_publisher(*arguments, **options, event_callbacks=events)

    def create_subscription(self, *arguments: Any, **options: Any) -> Any:
        events = SubscriptionEventCallbacks(use_default_callbacks=False)
        return super().create_subscription(*arguments, **options, event_callbacks=events)

    def every(self, seconds: float, callback: Callable[[], object], group: Any = None) -> Any:
        """A timer that goes on while simulated time is paused."""
        return self.create_timer(seconds, callback, group, clock=self._steady_clock)

    def on_tick(self, callback: Callable[[], None]) -> None:
        self._on_tick.append(callback)

    async def outcome(self, work: Future[Result]) -> Result:
        """Await another thread's work, while this node's other callbacks go on."""
        done, executor = rclpy.task.Future(), self.executor

        def wake(_: object) -> None:
            done.set_result(None)
            executor.wake()

        work.add_done_callback(wake)
        await done
        return work.result()

    def examine(self) -> None:
        """Bring `health` up to date, just before it is published."""

    def reconfigure(self) -> None:
        """Follow a change of `config`."""

    def close(self) -> None:
        """Finish, while topics still work."""

    def run(self) -> None:
        stopping = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: stopping.set())
        executor = SingleThreadedExecutor()
        executor.add_node(self)
        try:
            while not stopping.is_set():
                executor.spin_once()  # back within a tick
        finally:
            self.close()
            executor.shutdown()
            self.destroy_node()

    def _tick(self) -> None:
        for callback in self._on_tick:
            callback()
        self._return_memory()
        self.examine()
        self.health.values["on disk MB"] = round(pager.paged_bytes / 1e6)
        report = DiagnosticArray(status=[self.health.status(self.get_fully_qualified_name())])
        report.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(report)

    def _return_memory(self) -> None:
        """glibc would keep for itself the pages that loading a model, a snapshot or a replaced map has freed."""
        if self._maps_seen != self.health.counts["new maps"]:
            self._maps_seen = self.health.counts["new maps"]
            gc.collect()
        if next(self._ticks) % _TICKS_PER_TRIM == 0:
            ctypes.CDLL(None).malloc_trim(0)
        pager.release_when_due()

    def _set_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        try:
            self.config = adjusted(self.config, {item.name: item.value for item in parameters if is_setting(item.name)})
        except UserError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.reconfigure()
        return SetParametersResult(successful=True)


def _log_through(ros_logger: Any) -> None:
    class ToRos(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            # rclpy ties a severity to each line that logs.
            if record.levelno >= logging.ERROR:
                ros_logger.error(self.format(record))
            elif record.levelno >= logging.WARNING:
                ros_logger.warning(self.format(record))
            else:
                ros_logger.info(self.format(record))

    logger = logging.getLogger("freeocc_ros")
    logger.addHandler(ToRos())
    logger.setLevel(logging.INFO)
    logger.propagate = False
