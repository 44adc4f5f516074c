import os
from contextlib import contextmanager

import pytest

from freeocc_ros.nodes.launching.background import stay_on_this_machine, suite_running


@pytest.fixture(scope="module")
def ros():
    from freeocc_ros.nodes.launching.running import ros_context

    stay_on_this_machine()
    os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
    with ros_context():
        yield


@pytest.fixture(scope="module")
def start(ros, tmp_path_factory):
    """Real nodes. Their backlog is long enough that no frame is shed, however slow the machine."""
    from freeocc_ros.nodes.client import Client
    from test.nodes.harness import Suite

    @contextmanager
    def started(*settings, nodes="slam,gaussian,occupancy", namespace="/freeocc"):
        folder = tmp_path_factory.mktemp("suite")
        semantics = f"semantics.enabled:={'semantic' in nodes}"
        settings = (
            f"live.map_dir:={folder / 'maps'}",
            "live.backlog:=200",
            "live.report_interval:=0.2",
            semantics,
            *settings,
        )
        options = [f"--nodes={nodes}", f"--namespace={namespace}", *(f"--param={setting}" for setting in settings)]
        with (folder / "log").open("w") as log, suite_running(*options, log=log) as up, Client(namespace, 60) as client:
            suite = Suite(up, client, [f"{node}_node" for node in nodes.split(",")], folder)
            suite.settle()
            yield suite
        assert up.returncode == 0, suite.log
        assert "Traceback" not in suite.log, suite.log

    return started
