"""What the pooler's synapses and the segments' share."""

from amaranth.hdl import Mux

from htmtwin.hdl.aliases import Bits


def moved(permanence: Bits, step: int) -> Bits:
    """A permanence with a constant added, held within what its bits can store."""
    bits, is_signed = permanence.shape().width, permanence.shape().signed
    lowest = -1 << bits - 1 if is_signed else 0
    highest = lowest + (1 << bits) - 1
    if step > 0:
        return Mux(permanence >= highest - step + 1, highest, permanence + step)[:bits]
    return Mux(permanence < lowest - step, lowest, permanence + step)[:bits] if step else permanence[:bits]
