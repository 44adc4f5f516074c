"""The suite beside a program that drives it, such as the demo."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

FREEOCC = (sys.executable, "-m", "freeocc_ros.cli")


def stay_on_this_machine() -> None:
    """Keep this process and its children off the network and apart from any robot. Call it before rclpy starts."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    os.environ["ROS_DOMAIN_ID"] = str(20 + os.getpid() % 80)
    os.environ.pop("ROS_STATIC_PEERS", None)
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"


@contextmanager
def suite_running(*options: str, log: IO[str] | None = None) -> Iterator["subprocess.Popen[bytes]"]:
    """`freeocc up` with these options, until the block ends and the map has been saved."""
    with subprocess.Popen([*FREEOCC, "up", *options], stdout=log, stderr=log) as process:
        try:
            yield process
        finally:
            process.terminate()
