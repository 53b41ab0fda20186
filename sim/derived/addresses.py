"""The ends of each range of addresses behind a control port, and the addresses just past them."""

import itertools

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.sim.cores.control import ControlPort

# Of the holes between mapped addresses, this many at each end of the map are tried.
HOLES = 64
# Holes of one size are alike, such as those after each row of an array.
ENDS_A_SIZE = 8


def edge_addresses(control: ControlPort) -> tuple[Ints, Ints]:
    """The corners of every array; and the unmapped addresses one step past a corner, or at the ends of a hole."""
    corners, past = [], []
    for array in control.arrays:
        for corner in itertools.product((0, -1), repeat=array.addresses.ndim):
            corners.append(address := array.addresses[corner])
            for axis in np.flatnonzero(np.array(array.addresses.shape) > 1):
                inner = array.addresses[(*corner[:axis], -2 if corner[axis] else 1, *corner[axis + 1 :])]
                past.append(2 * address - inner)
    beside = np.setdiff1d([control.addresses - 1, control.addresses + 1], control.addresses)
    outside = np.setdiff1d(np.concatenate([past, beside[:HOLES], beside[-HOLES:]]), control.addresses).astype(np.int64)
    return np.unique(corners), outside[(outside >= 0) & (outside < 1 << control.address_bits)]


def near_misses(control: ControlPort) -> Ints:
    """The unmapped addresses that a wrong bound on any field of an address would let in.

    They are one bit away from the end of a range, or the next multiple of a power of two after it.
    """
    known = np.sort(control.addresses)
    gaps, powers = np.diff(known, append=1 << control.address_bits), 1 << np.arange(control.address_bits)
    ends = np.concatenate([known[gaps == size][-ENDS_A_SIZE:] for size in np.unique(gaps[gaps > 1])] or [known[:0]])
    ends = np.append(ends, edge_addresses(control)[0])[:, None]
    near = np.concatenate([(ends ^ powers).ravel(), ((ends | powers - 1) + 1).ravel(), control.unmapped])
    return np.setdiff1d(near[near < 1 << control.address_bits], known).astype(np.int64)
