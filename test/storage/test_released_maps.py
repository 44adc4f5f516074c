"""Maps that releases have saved. Never regenerate these files: every later release must open them, whole."""

from pathlib import Path

import pytest

from freeocc_ros.core.config import Config
from freeocc_ros.refinement.looks import map_looks
from freeocc_ros.slam.stage import SlamStage
from freeocc_ros.storage.localising import localiser_for
from freeocc_ros.storage.saved_map import SavedMap


def test_format_1_opens_whole():
    """The first frames of the demo bag, tagged and refined, with a moved submap and a detached fragment."""
    saved = SavedMap.open(Path(__file__).with_name("format-1.map"))
    state = saved.state
    assert [len(fragment.gaussians) for fragment in state.fragments] == [706, 662]
    assert (len(saved.grid.occupied()), len(saved.grid.free_cells())) == (629, 2326)
    assert (state.patches.encoder, len(state.patches.ids)) == ("timm/ViT-B-16-SigLIP2", 112)
    assert len(state.tracking.trajectory.stamps) == 5
    assert (len(state.appearance.looks), len(map_looks(state))) == (671, 671)
    assert SlamStage(Config(), state.next_keyframe_id, memory=state.tracking).memory().snapshots[0].level().depth.any()
    assert saved.query.ask("red cup").matches[0].position == pytest.approx((2.0, -0.11, 0.77), abs=0.05)


def test_format_2_opens_whole():
    """The map above, autosaved and then amended twice with two more frames."""
    saved = SavedMap.open(Path(__file__).with_name("format-2.map"))
    state = saved.state
    assert [len(fragment.gaussians) for fragment in state.fragments] == [1067, 662]
    assert (len(saved.grid.occupied()), len(saved.grid.free_cells())) == (831, 3166)
    # Its release called three more occupied, each for holding several Gaussians that are all in doubt.
    assert len(saved.grid.likelier_than(0.35)) >= 834
    assert (len(state.patches.ids), len(state.tracking.trajectory.stamps)) == (173, 9)
    assert (len(state.appearance.looks), len(map_looks(state))) == (671, 936)
    assert SlamStage(Config(), state.next_keyframe_id, memory=state.tracking).memory().snapshots[0].level().depth.any()
    assert saved.query.ask("red cup").matches[0].position == pytest.approx((1.96, -0.12, 0.77), abs=0.05)


def test_format_3_opens_whole():
    """The map above, with a name, ids for its objects, its surfels and its summary."""
    saved = SavedMap.open(path := Path(__file__).with_name("format-3.map"))
    state = saved.state
    assert not state.loss
    assert [len(fragment.gaussians) for fragment in state.fragments] == [1067, 662]
    assert (len(saved.grid.occupied()), len(saved.grid.free_cells())) == (831, 3166)
    assert (len(state.patches.ids), len(state.tracking.trajectory.stamps)) == (173, 9)
    assert (len(state.appearance.looks), len(map_looks(state))) == (671, 936)
    assert localiser_for(path, Config()).memory().snapshots[0].level().depth.any()
    assert saved.query.ask("table").matches[0].position == pytest.approx((2.04, 0.26, 0.7), abs=0.05)
    assert saved.query.ask("dock").matches[0].goal == (1.0, 0.0, 0.5)
