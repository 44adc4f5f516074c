"""The nodes, and what they use, for the live benchmarks."""

import itertools
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from freeocc_ros.nodes.client import Client
from freeocc_ros.nodes.launching.background import suite_running
from freeocc_ros.nodes.launching.suite import NODES
from freeocc_ros.nodes.tools.monitor import Monitor

GEOMETRY = ("slam_node", "gaussian_node", "occupancy_node")
_PATIENCE_S = 900.0
_ASKED = itertools.count()


@dataclass(frozen=True)
class Suite:
    client: Client
    monitor: Monitor
    folder: Path  # for its maps
    nodes: tuple[str, ...]

    def ask_anew(self, thing: str = "table") -> None:
        """A text that was never asked, so that it goes through the model. Digits would be refused."""
        word = str(next(_ASKED)).translate(str.maketrans("0123456789", "bdfgklmprt"))
        if (reply := self.client.ask(f"zo{word}a {thing}")).message.startswith("Not understood"):
            raise SystemExit(reply.message)

    def settle(self, nodes: tuple[str, ...] = ()) -> None:
        if not self.monitor.wait_until_idle(nodes or self.nodes, _PATIENCE_S):
            raise SystemExit((self.folder / "log").read_text())

    def count(self, node: str, key: str) -> float:
        return float(self.monitor.values[f"{node}_node"].get(key, 0))

    def processes(self) -> dict[str, psutil.Process]:
        return {node: psutil.Process(int(self.monitor.values[node]["pid"])) for node in self.nodes}

    def cpu_seconds(self) -> dict[str, float]:
        return {node: sum(process.cpu_times()[:2]) for node, process in self.processes().items()}

    def megabytes(self) -> int:
        """All resident pages, mapped files included. A page that several processes share is divided among them."""
        return sum(process.memory_full_info().pss for process in self.processes().values()) // 10**6


@contextmanager
def running(*options: str, nodes: tuple[str, ...] = NODES) -> Iterator[Suite]:
    chosen = ",".join(node.removesuffix("_node") for node in nodes)
    with (
        tempfile.TemporaryDirectory() as folder,
        Path(folder, "log").open("w") as log,
        suite_running(f"--param=live.map_dir:={folder}", f"--nodes={chosen}", *options, log=log),
        Client() as client,
    ):
        suite = Suite(client, Monitor(client), Path(folder), nodes)
        suite.settle()
        yield suite
