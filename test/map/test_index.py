import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from freeocc_ros.map.index import CellIndex, VoxelSet

from ..mapping_tools import as_set

coordinates = st.one_of(st.integers(-20, 20), st.integers(-2_000_000, 2_000_000))
cell_lists = st.lists(st.tuples(coordinates, coordinates, coordinates), max_size=60).map(
    lambda cells: np.array(cells, np.int32).reshape(-1, 3)
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(cell_lists, cell_lists, cell_lists)
def test_a_voxel_set_behaves_like_a_set(first, second, removed):
    voxels = VoxelSet.of(first)
    voxels.add(VoxelSet.of(second).content())
    voxels.remove(VoxelSet.of(removed).content())
    expected = (as_set(first) | as_set(second)) - as_set(removed)
    assert as_set(voxels.cells()) == expected
    assert voxels.holds(first).tolist() == [tuple(cell) in expected for cell in first.tolist()]


def test_an_index_keeps_its_numbers_as_it_grows():
    cells = np.unique(np.random.default_rng(0).integers(-400, 400, (5000, 3)), axis=0).astype(np.int32)
    index = CellIndex()
    rows = np.concatenate([index.add(part) for part in np.array_split(cells, 7)])
    assert rows.tolist() == list(range(1, len(cells) + 1))
    assert np.array_equal(index.find(cells), rows)
    assert np.array_equal(index.add(cells), rows)
    assert not index.find(cells + np.int32(1000)).any()
