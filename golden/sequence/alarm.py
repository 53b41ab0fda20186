"""The alarm: running means of the anomaly, and the range rule."""

import numpy as np

from htmtwin.arrays import Ints
from htmtwin.compiled import compiled
from htmtwin.design.sequence import MEAN_FRACTION_BITS, OUT_OF_RANGE, UNUSUAL, SequenceDesign

REGISTERS = ("steps", "quiet", "short_mean", "long_mean", "deviation", "least", "greatest")
NO_RANGE_RULE = -1


def sound(design: SequenceDesign, state: dict[str, Ints], anomalies: Ints, values: Ints, learn: bool) -> Ints:
    """Each step's alarm bits. A register that the design lacks starts at 0 and has no effect."""
    alarm, alarms = design.alarm, np.zeros(len(values), dtype=np.int64)
    registers = tuple(int(state[name][0]) if name in state else 0 for name in REGISTERS)
    percent = NO_RANGE_RULE if design.range_percent is None else design.range_percent
    means = alarm.short_steps, alarm.long_steps, int(4 * alarm.deviations), design.alarm_margin
    registers = _sound(anomalies, values, registers, (*means, alarm.quiet_steps, alarm.warm_up, percent), learn, alarms)
    for name, value in zip(REGISTERS, registers, strict=True):
        if name in state:
            state[name][0] = value
    return alarms


@compiled
def _sound(
    anomalies: Ints, values: Ints, registers: tuple[int, ...], rule: tuple[int, ...], learn: bool, alarms: Ints
) -> tuple[int, ...]:
    steps, quiet, short_mean, long_mean, deviation, least, greatest = registers
    short_steps, long_steps, quarters, margin, quiet_steps, warm_up, percent = rule
    for step, value in enumerate(values):
        short_mean += ((anomalies[step] << MEAN_FRACTION_BITS) - short_mean) // short_steps
        excess, armed = short_mean - long_mean, steps >= warm_up
        unusual = armed and quiet == 0 and 4 * (excess - margin) > quarters * deviation
        quiet = quiet_steps if unusual else max(0, quiet - 1)
        outside = 100 * max(value - greatest, least - value) > percent * (greatest - least)
        out_of_range = armed and percent != NO_RANGE_RULE and greatest > least and outside
        alarms[step] = unusual * UNUSUAL | out_of_range * OUT_OF_RANGE
        if not learn:
            continue
        if long_steps:
            long_mean += excess // long_steps
            deviation += (abs(excess) - deviation) // long_steps
        least, greatest = (min(least, value), max(greatest, value)) if steps else (value, value)
        steps += steps < max(1, warm_up)
    return steps, quiet, short_mean, long_mean, deviation, least, greatest
