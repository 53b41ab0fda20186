"""Steps of a sequence memory, as the frames that its ports take."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from htmtwin.arrays import Bools, Bytes, Ints
from htmtwin.design.sequence import END_BIT, STEP_BYTES, TIME_BITS, VALUE_BITS
from htmtwin.errors import InputError

HIGHEST_VALUE = (1 << VALUE_BITS - 1) - 1
LOWEST_VALUE = ~HIGHEST_VALUE


class Fields(NamedTuple):
    """Each step's value or symbol, its time of day, and whether its sequence ends with it."""

    values: Ints
    times: Ints
    ends: Bools


def pack_steps(values: ArrayLike, times: ArrayLike = 0, ends: ArrayLike = False) -> Bytes:
    """A frame for each value or symbol number. A time is in 256ths of a day."""
    fields = Fields(*np.broadcast_arrays(np.ravel(values), times, ends))
    for name, low, high in (("values", LOWEST_VALUE, HIGHEST_VALUE), ("times", 0, (1 << TIME_BITS) - 1)):
        given = getattr(fields, name)
        if given.size and (given.dtype.kind not in "iu" or given.min() < low or given.max() > high):
            raise InputError(f"{name} must be integers from {low:,} to {high:,}")
    values, times, ends = (field.astype(np.int64) for field in fields)
    words = values % (1 << VALUE_BITS) | times << VALUE_BITS | (ends != 0) << END_BIT
    return np.asarray(words, dtype="<u4").view(np.uint8).reshape(-1, 1, STEP_BYTES)


def unpack_steps(frames: Ints) -> Fields:
    """The reverse of `pack_steps`."""
    words = np.ascontiguousarray(frames, dtype=np.uint8).view("<u4").ravel().astype(np.int64)
    values = (words - LOWEST_VALUE) % (1 << VALUE_BITS) + LOWEST_VALUE
    return Fields(values, (words >> VALUE_BITS) % (1 << TIME_BITS), words >> END_BIT != 0)
