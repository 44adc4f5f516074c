import json
import subprocess
import sys

import numpy as np
import pytest

from test.nodes.two_machines import ROOT


@pytest.mark.slow
def test_the_robot_maps_through_an_outage_and_the_workstation_catches_up(tmp_path):
    if subprocess.run("unshare --net ip tuntap add probe mode tap", shell=True, capture_output=True).returncode:
        pytest.skip("needs root, iproute2 and TAP devices")
    command = ["unshare", "--net", sys.executable, ROOT / "test/nodes/two_machines.py", tmp_path]
    facts = json.loads(subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout)
    print(facts)
    assert facts["fused during the outage"] > 30
    assert facts["tagged share"] > 0.8
    assert 0 < facts["views Mbit/s"] < 10
    truth = {thing["name"]: thing for thing in json.loads((ROOT / "demo/room.json").read_text())["objects"]}
    for name in ("red cup", "sofa", "guitar"):
        offset = np.abs(np.subtract(facts[name][0], truth[name]["centre"]))
        assert (offset <= np.divide(truth[name]["size"], 2) + 0.05).all()
