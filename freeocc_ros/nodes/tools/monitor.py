"""The running suite's diagnostics, from Python."""

import time
from collections.abc import Sequence

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus

from freeocc_ros.nodes.client import Client


class Monitor:
    """The latest report of each node in the client's namespace, by node name. Reports arrive while the client waits."""

    def __init__(self, client: Client) -> None:
        self.statuses: dict[str, DiagnosticStatus] = {}
        self.values: dict[str, dict[str, str]] = {}
        self._client = client
        self._fresh: set[str] = set()
        self._subscription = client.node.create_subscription(DiagnosticArray, "/diagnostics", self._note, 50)

    def wait_until_idle(self, nodes: Sequence[str], timeout: float) -> bool:
        """Until these nodes have no work left and nothing on its way between them, twice in a row."""
        deadline, before = time.monotonic() + timeout, None
        self._client.wait(lambda: False, 0.1)  # reports from before this call don't count
        while taken := self._subscription.handle.take_message(DiagnosticArray, False):
            self._note(taken[0])
        while True:
            self._fresh.clear()
            if not self._client.wait(lambda: self._fresh.issuperset(nodes), deadline - time.monotonic()):
                return False
            reports = [self.values[node] for node in nodes]
            pairs = [pair for report in reports for pair in report.items()]
            sent = {key.removeprefix("sent "): value for key, value in pairs if key.startswith("sent ")}
            received = {key.removeprefix("received "): value for key, value in pairs if key.startswith("received ")}
            arrived = all(sent.get(link, sequence) == sequence for link, sequence in received.items())
            idle = arrived and all(report["pending"] == "0" for report in reports)
            if idle and sent == before:
                return True
            before = sent if idle else None

    def _note(self, report: DiagnosticArray) -> None:
        for status in report.status:
            namespace, _, name = status.name.rpartition("/")
            if (namespace or "/") == self._client.node.get_namespace():
                self.statuses[name], self.values[name] = status, {item.key: item.value for item in status.values}
                self._fresh.add(name)
