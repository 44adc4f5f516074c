"""A robot and a workstation in network namespaces of their own, joined by a cable that loses packets.

Run as `unshare --net python test/nodes/two_machines.py FOLDER`. It is the robot, and starts the workstation itself.
"""

import fcntl
import json
import os
import random
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

from freeocc_ros.nodes.launching.background import FREEOCC, suite_running

ROOT = Path(__file__).parents[2]
LOSS = 0.05
OUTAGE_S = 30.0
_TUNSETIFF, _TAP_WITHOUT_HEADER = 0x400454CA, 0x1002


class Cable(threading.Thread):
    """This namespace's end: a TAP device whose Ethernet frames go over a socket to the other end."""

    def __init__(self, wire, address, loss):
        super().__init__(daemon=True)
        self.wire, self.loss, self.sent_bytes = wire, loss, 0
        self.tap = os.open("/dev/net/tun", os.O_RDWR)
        fcntl.ioctl(self.tap, _TUNSETIFF, struct.pack("16sH", b"cable", _TAP_WITHOUT_HEADER))
        for command in (
            "link set lo up",
            "link set cable up",
            f"addr add {address}/24 dev cable",
            "route add default dev cable",
        ):
            subprocess.run(["ip", *command.split()], check=True)
        self.start()

    def run(self):
        chance = random.Random(0)
        while True:
            for source in select.select([self.tap, self.wire], [], [])[0]:
                if not (frame := os.read(source, 2048)):
                    return
                self.sent_bytes += len(frame) * (source == self.tap)
                if chance.random() >= self.loss:
                    try:
                        os.write(self.wire if source == self.tap else self.tap, frame)
                    except BlockingIOError:
                        continue  # a full queue drops, as a network's does


def workstation(wire):
    Cable(wire, "10.99.0.2", loss=0.0)  # the robot's end does the losing, both ways
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with suite_running("--nodes=semantic,query") as up:
        up.wait()


def robot(folder):
    from harness import Suite

    from freeocc_ros.nodes.client import Client
    from freeocc_ros.nodes.launching.running import ros_context
    from freeocc_ros.nodes.messages.vectors import xyz_of

    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == [], "not isolated"
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
    cable = Cable(ours.detach(), "10.99.0.1", LOSS)
    command = ["unshare", "--net", sys.executable, __file__, "--workstation", str(theirs.fileno())]
    options = ["--nodes=slam,gaussian,occupancy", f"--param=live.map_dir:={folder}", "--param=live.backlog:=200"]
    log = (folder / "log").open("a")
    remote = subprocess.Popen(command, pass_fds=[theirs.fileno()], stdout=log, stderr=log)
    try:
        with suite_running(*options, log=log) as up, ros_context(), Client(timeout=60) as client:
            local = ["slam_node", "gaussian_node", "occupancy_node"]
            suite = Suite(up, client, [*local, "semantic_node", "query_node"], folder)
            suite.settle()
            with subprocess.Popen([*FREEOCC, "play", ROOT / "demo/room"], stderr=log):
                suite.until(lambda: suite.count("gaussian", "fused") > 5)
                start, views_before, bytes_before = (
                    time.monotonic(),
                    suite.count("gaussian", "views kB"),
                    cable.sent_bytes,
                )
                client.wait(lambda: False, 3.0)
                megabits = 8e-6 * (cable.sent_bytes - bytes_before) / (time.monotonic() - start)
                view_megabits = 8e-3 * (suite.count("gaussian", "views kB") - views_before) / (time.monotonic() - start)
                cable.loss, fused_before = 1.0, suite.count("gaussian", "fused")
                client.wait(lambda: False, OUTAGE_S)
            fused_meanwhile = suite.count("gaussian", "fused") - fused_before
            cable.loss, mended = LOSS, time.monotonic()
            suite.settle()
            facts = {"frames": suite.count("slam", "frames"), "fused during the outage": fused_meanwhile}
            facts |= {
                "Mbit/s": megabits,
                "views Mbit/s": view_megabits,
                "seconds to catch up": time.monotonic() - mended,
            }
            facts["tagged share"] = float(suite.value("query", "tagged share"))
            for text in ("red cup", "sofa", "guitar"):
                facts[text] = [xyz_of(match.position) for match in client.ask(text).matches]
            print(json.dumps(facts))
    finally:
        remote.terminate()
        remote.wait()


if __name__ == "__main__":
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "SUBNET"  # which is the cable alone
    os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(ROOT / "config/fastdds_wifi.xml")
    if sys.argv[1] == "--workstation":
        workstation(int(sys.argv[2]))
    else:
        robot(Path(sys.argv[1]))
