import subprocess
import sys

import pytest

from scenes.bag import write_bag
from scenes.film import film
from scenes.layouts import furnished_room
from scenes.paths import timed
from scenes.sensor import d435i


@pytest.fixture(scope="session")
def freeocc():
    """Runs the command. `imported` names the top-level modules that it loaded."""

    def run(*arguments, status=0):
        command = [sys.executable, "-X", "importtime", "-m", "freeocc_ros.cli", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600)
        lines = done.stderr.splitlines(keepends=True)
        done.imported = {line.split("|")[-1].strip().split(".")[0] for line in lines if line.startswith("import time:")}
        done.stderr = "".join(line for line in lines if not line.startswith("import time:"))
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def frames():
    room = furnished_room()
    return list(film(room.scene, timed(room.stops), d435i(160, 120)))


@pytest.fixture(scope="session")
def bag(frames, tmp_path_factory):
    return write_bag(tmp_path_factory.mktemp("cli") / "my bäg", frames)


@pytest.fixture(scope="session")
def mapping(freeocc, bag):
    """The run that made a geometry-only map of the bag, at `path`."""
    path = bag.with_name("room.map")
    run = freeocc("map", bag, "-o", path, "--no-semantics", "--json")
    run.path = path
    return run
