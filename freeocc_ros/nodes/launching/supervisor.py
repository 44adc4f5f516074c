"""Runs the nodes as child processes, for machines without `ros2 launch`."""

import logging
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import yaml

from freeocc_ros.core.errors import UserError
from freeocc_ros.nodes.launching.claims import claim
from freeocc_ros.nodes.launching.running import USER_ERROR, checked_namespace
from freeocc_ros.nodes.launching.suite import GRACE_S, RESPAWN_DELAY_S, plan

log = logging.getLogger(__name__)

_MOST_DEATHS_A_MINUTE = 5


def supervise(settings: Mapping[str, Any], only: str, namespace: str) -> None:
    """Returns after Ctrl-C, once every node has ended."""
    sim_time = {name: yaml.safe_load(str(value)) is True for name, value in settings.items() if name == "use_sim_time"}
    names, parameters = plan({name: value for name, value in settings.items() if name not in sim_time}, only)
    namespace = checked_namespace(namespace)
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stopping.set())
    with ExitStack() as held:
        for name in names:
            held.enter_context(claim(f"up {namespace}/{name}", f"`freeocc up` in {namespace}"))
        file = held.enter_context(tempfile.NamedTemporaryFile("w", prefix="freeocc-", suffix=".yaml", encoding="utf-8"))
        yaml.safe_dump({"/**": {"ros__parameters": parameters | sim_time}}, file)
        file.flush()
        arguments = ["--ros-args", "-r", f"__ns:={namespace}", "--params-file", file.name]
        children = [_Child(name, arguments) for name in names]
        log.info("Started %s in %s. Ctrl-C ends them.", ", ".join(names), namespace)
        try:
            while not stopping.wait(RESPAWN_DELAY_S):
                for child in children:
                    child.revive()
        finally:
            for child in children:
                child.process.terminate()
            failed = [name for name, child in zip(names, children, strict=True) if not child.reap()]
        if failed:
            raise UserError(f"{', '.join(failed)} did not end well, for the reason above.")


class _Child:
    def __init__(self, name: str, arguments: list[str]) -> None:
        self._name = name
        self._command = [sys.executable, "-m", "freeocc_ros.nodes", name, *arguments]
        self._deaths: list[float] = []
        self.process = subprocess.Popen(self._command)

    def revive(self) -> None:
        if (status := self.process.poll()) is None:
            return
        now = time.monotonic()
        self._deaths = [moment for moment in self._deaths if now - moment < 60.0] + [now]
        if status == USER_ERROR or len(self._deaths) > _MOST_DEATHS_A_MINUTE:
            raise UserError(f"{self._name} cannot run, for the reason above.")
        log.warning("%s ended with status %d, and is being restarted.", self._name, status)
        self.process = subprocess.Popen(self._command)

    def reap(self) -> bool:
        """Returns whether it ended well. One that was still starting ends by the signal, with nothing to lose."""
        try:
            return self.process.wait(GRACE_S) in (0, -signal.SIGINT, -signal.SIGTERM, -signal.SIGHUP)
        except subprocess.TimeoutExpired:
            log.warning("%s did not end by itself, and was killed.", self._name)
            self.process.kill()
            self.process.wait()
            return False
