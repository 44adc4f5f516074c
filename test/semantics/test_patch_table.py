from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freeocc_ros.core.camera import Camera
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import Viewpoint
from freeocc_ros.core.packing import pack, unpack
from freeocc_ros.core.patches import PatchUpdate, dequantise, quantise
from freeocc_ros.core.updates import UNTAGGED, FeatureView
from freeocc_ros.gaussians.patches import PatchTable

POSE = np.eye(4)


def wall(z=2.0):
    """Gaussians on a plane that faces the camera: red on the left, yellow on the right."""
    x, y = (axis.ravel() for axis in np.meshgrid(*[np.arange(-0.475, 0.5, 0.05)] * 2))
    gaussians = np.zeros(len(x), [("mean", "f4", 3), ("colour", "u1", 3), ("patch", "i4")])
    gaussians["mean"], gaussians["patch"] = np.column_stack([x, y, np.full(len(x), z)]), UNTAGGED
    gaussians["colour"] = np.where(x[:, None] < 0, (220, 30, 30), (230, 200, 30))
    return gaussians


def view_of(feature, z=2.0):
    camera, depth = Camera(100, 100, 80, 80, 49.5, 49.5), np.full((100, 100), z, np.float32)
    return FeatureView("model", 0, Viewpoint(POSE, 0, POSE), camera, depth, np.tile(np.float16(feature), (14, 14, 1)))


def test_only_gaussians_in_sight_are_tagged_and_colours_keep_apart():
    front, hidden, behind_the_camera = wall(), wall(2.5), wall(-2.0)
    patches = PatchTable(0.05).lift(view_of([1, 0]), POSE, np.concatenate([front, hidden, behind_the_camera]))
    patches, rest = patches[: len(front)], patches[len(front) :]
    assert (rest == UNTAGGED).all()
    assert (patches != UNTAGGED).all()
    assert len(set(patches)) < len(front) / 5
    assert set(patches[front["mean"][:, 0] < 0]).isdisjoint(patches[front["mean"][:, 0] > 0])


def test_a_view_from_half_as_far_counts_for_more():
    table, gaussians = PatchTable(0.1), wall()
    gaussians["patch"] = table.lift(view_of([1, 0]), POSE, gaussians)
    nearer = POSE.copy()
    nearer[2, 3] = 1.0
    table.lift(view_of([0, 1], z=1.0), nearer, gaussians)
    snapshot = table.snapshot()
    np.testing.assert_allclose(
        np.median(dequantise(snapshot.codes, snapshot.scales), axis=0), [1 / 3, 2 / 3], atol=0.03
    )


def test_freed_rows_are_reported_and_reused():
    table = PatchTable(0.05)
    first = table.lift(view_of([1, 0]), POSE, wall())
    assert set(table.changes().ids) == set(first)
    table.keep(np.array([first[0], UNTAGGED]))
    freed = table.changes()
    assert set(freed.ids) == set(first) - {first[0]}
    assert not freed.weights.any()
    assert table.snapshot().ids.tolist() == [first[0]]
    second = table.lift(view_of([0, 1]), POSE, wall())
    assert first[0] not in second
    assert second.max() <= first.max() + 1
    rows = np.searchsorted(table.snapshot().ids, second)
    assert not table.snapshot().codes[rows, 0].any()


def test_a_restored_table_goes_on_as_the_original_does_but_refuses_another_model():
    table, gaussians = PatchTable(0.05), wall()
    gaussians["patch"] = table.lift(replace(view_of([1, 0]), names=["kettle"]), POSE, gaussians)
    restored = PatchTable(0.05, unpack(PatchUpdate, pack(table.snapshot())))
    with pytest.raises(UserError, match="tagged by the model model, not other"):
        restored.lift(replace(view_of([0, 1]), encoder="other"), POSE, gaussians)
    for one in (table, restored):
        one.lift(view_of([0, 1]), POSE, gaussians)
    assert pack(restored.snapshot()) == pack(table.snapshot())


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 2**32 - 1), st.sampled_from([0.0, 1e-6, 1.0, 1e3]))
def test_quantising_errs_by_half_a_step_at_most(seed, size):
    features = (size * np.random.default_rng(seed).standard_normal((5, 64))).astype(np.float32)
    errors = np.abs(dequantise(*quantise(features)) - features)
    assert (errors <= np.abs(features).max(axis=1, keepdims=True) / 253).all()
