from contextlib import suppress

import numpy as np
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from freeocc_ros.core.packing import pack, unpack
from freeocc_ros.core.tensor_buffers import buffer_pieces, tensor_views
from freeocc_ros.core.updates import SPLAT, BlockUpdate

quick = settings(derandomize=True, deadline=None, max_examples=300, database=None)

BLOCKS = np.ones((3, 3), np.int32), np.ones(3, np.uint16), np.ones(3, SPLAT), np.ones((3, 8), np.uint64)
UPDATE = BlockUpdate(0.05, 1.0, True, *BLOCKS, np.ones((1, 3), "f4"))


@quick
@given(st.dictionaries(st.text("abc", min_size=1), st.binary(max_size=20), min_size=1))
def test_buffers_go_to_and_from_the_safetensors_library(contents):
    tensors = {name: np.frombuffer(data, np.uint8) for name, data in contents.items()}
    by_library = safetensors.numpy.load(np.concatenate(buffer_pieces(tensors)).tobytes())
    by_us = tensor_views(np.frombuffer(safetensors.numpy.save(tensors, {"note": "ignored"}), np.uint8))
    for found in (by_library, by_us):
        assert {name: tensor.tobytes() for name, tensor in found.items()} == contents


def test_a_writable_buffer_is_read_in_place():
    buffer = np.frombuffer(pack(UPDATE), np.uint8).copy()
    update = unpack(BlockUpdate, buffer)
    assert pack(update) == pack(UPDATE)
    assert all(np.shares_memory(array, buffer) for array in (update.blocks, update.splats, update.free))


@quick
@given(st.lists(st.tuples(st.integers(0, len(pack(UPDATE)) - 1), st.sampled_from(b'0179-.,"([{}Of\xff')), max_size=3))
def test_damaged_bytes_give_a_value_or_a_value_error(changes):
    damaged = bytearray(pack(UPDATE))
    for place, byte in changes:
        damaged[place] = byte
    with suppress(ValueError):
        assert isinstance(unpack(BlockUpdate, bytes(damaged)), BlockUpdate)
