import numpy as np
import pytest

from htmtwin.hdl.blocks.sparse_trace import SparseTracePort

PORT = SparseTracePort.of("sdr", length=4, entries=2, value_bits=4)


def test_entries_land_in_their_frames_and_the_rest_is_zero():
    beats = np.array([[1, 5, 0, 9], [0, 0, 4, -2], [0, 0, 0, 0], [1, 7, 2, 0]], dtype=np.int8)
    assert PORT.records(beats, np.array([2, 1, 1])).tolist() == [[5, 0, 0, -2], [0, 0, 0, 0], [7, 0, 0, 0]]
    assert PORT.value_cycles(np.array([10, 20, 30]), beats[:3]).tolist() == [10, 30, 30, 20]


@pytest.mark.parametrize("index", [1, 5, -1], ids=["repeated", "past the end", "negative"])
def test_an_entry_with_no_place_of_its_own_makes_the_record_too_long(index):
    beats = np.array([[1, 1, 0, 0], [1, 1, index, 1], [2, 1, 0, 0]], dtype=np.int8)
    records = PORT.records(beats, np.array([1, 1, 1]))
    assert [record.tolist() for record in records] == [[1, 0, 0, 0], [1, 0, 0, 0, 1], [0, 1, 0, 0]]
