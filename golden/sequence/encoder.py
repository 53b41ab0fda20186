"""From a step's word to the encoder's bits."""

import numpy as np

from htmtwin.arrays import Bytes, Ints
from htmtwin.design.sequence import SPAN_BITS, TIME_BITS, Encoder, bits_for


def buckets(encoder: Encoder, values: Ints) -> Ints:
    """A number outside the span, or a symbol past the last, falls in the nearest bucket."""
    if encoder.symbols:
        return np.minimum(values % (1 << bits_for(encoder.symbols)), encoder.symbols - 1)
    inside: Ints = np.minimum(np.maximum(values, 0), (1 << SPAN_BITS) - 1)
    return inside * encoder.buckets >> SPAN_BITS


def encode(encoder: Encoder, buckets: Ints, times: Ints) -> Ints:
    """The numbers of each step's active bits: the value's, and then the time's, which wrap round at midnight."""
    value = buckets[:, None] * encoder.stride + np.arange(encoder.width)
    if not encoder.time_bits:
        return value
    time = ((times * encoder.time_bits >> TIME_BITS)[:, None] + np.arange(encoder.time_width)) % encoder.time_bits
    return np.concatenate([value, encoder.value_bits + time], axis=1)


def dense(encoder: Encoder, active: Ints) -> Bytes:
    """Active bits as rows of zeros and ones."""
    bits = np.zeros((len(active), encoder.inputs), dtype=np.uint8)
    bits[np.arange(len(active))[:, None], active] = 1
    return bits
