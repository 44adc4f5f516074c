import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from freeocc_ros.recordings.sync.tf_tree import TfTree

from .builders import START, drive, pose, ros2


def add(tree, seconds, parent, child, matrix, static=False):
    tree.add(ros2.tf(seconds, parent, child, matrix).transforms[0], static)


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.integers(0, 2**32))
def test_any_two_frames_of_a_random_tree(seed):
    random, tree, truth = np.random.default_rng(seed), TfTree(), [np.eye(4)]
    for child in range(1, 8):
        parent, link = random.integers(child), pose(random.normal(size=3), random.normal(size=3))
        if random.random() < 0.5:
            add(tree, -99, f"/f{parent}", f"f{child}", link, static=True)
        else:
            for seconds in random.permutation([0.0, 0.2, 0.4]):
                add(tree, seconds, f"f{parent}", f"/f{child}", link @ drive(seconds))
            link = link @ drive(0.25)
        truth.append(truth[parent] @ link)
    a, b = random.integers(8, size=2)
    found = tree.lookup(f"f{a}", f"f{b}", START + 0.25)
    np.testing.assert_allclose(found, np.linalg.inv(truth[a]) @ truth[b], atol=1e-5)


def test_nothing_is_extrapolated_or_bridged_across_a_long_gap():
    tree = TfTree()
    for seconds in (0.0, 0.1, 2.0):
        add(tree, seconds, "map", "base", drive(seconds))
    known = [tree.lookup("map", "base", START + seconds) is not None for seconds in (-0.1, 0.05, 1.0, 2.0, 2.005)]
    assert known == [False, True, False, True, False]


def test_a_fixed_joint_may_be_published_slowly():
    tree = TfTree()
    for seconds in (0.0, 1.0):
        add(tree, seconds, "base", "mast", drive(1))
    np.testing.assert_allclose(tree.lookup("base", "mast", START + 0.5), drive(1), atol=1e-9)


def test_clearing_keeps_static_transforms():
    tree = TfTree()
    add(tree, 0, "map", "base", drive(1))
    add(tree, 0, "base", "camera", drive(2), static=True)
    tree.clear()
    assert tree.lookup("map", "camera", START) is None
    np.testing.assert_allclose(tree.lookup("base", "camera", START), drive(2), atol=1e-9)


def test_a_cycle_does_not_hang():
    tree = TfTree()
    add(tree, 0, "a", "b", drive(1), static=True)
    add(tree, 0, "b", "a", drive(1), static=True)
    assert not tree.connected("map", "a")
    assert tree.lookup("map", "a", START) is None
