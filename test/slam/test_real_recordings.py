"""Run with FREEOCC_DATA set to the benchmarks' data folder, and `-m slow`."""

import os
from pathlib import Path

import pytest

from benchmarks.degradations import DEGRADATIONS
from benchmarks.inputs import read_frames
from benchmarks.tracking import ate_cm, recordings, track

pytestmark = pytest.mark.slow


@pytest.fixture(
    scope="module", params=recordings(Path(os.environ.get("FREEOCC_DATA", "data"))), ids=lambda path: path.name
)
def posed(request):
    frames = read_frames(request.param)
    if len(frames) < 100:
        pytest.skip("too few views to leave any out")
    return frames


@pytest.mark.parametrize("degradation", DEGRADATIONS)
def test_a_real_walk_ends_in_one_map(posed, degradation):
    given = DEGRADATIONS[degradation](posed)
    path, _ = track(given)
    assert len(path.stamps) >= 0.95 * len(given)
    assert ate_cm(path, given) < (4.2 if degradation == "as recorded" else 5.0)
