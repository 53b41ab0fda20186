"""What a crossbar draws between reads, and the check that it has powered down."""

import statistics
from collections.abc import Sequence
from dataclasses import replace

from htmtwin.analog.corners import Corner
from htmtwin.analog.crossbar.benches import ASLEEP_S, read_bench, read_end_s
from htmtwin.analog.crossbar.chip import Chip
from htmtwin.analog.crossbar.cost import joules
from htmtwin.analog.crossbar.plan import Plan
from htmtwin.analog.crossbar.tile import Tile
from htmtwin.analog.spice import simulate
from htmtwin.arrays import Ints
from htmtwin.sim.circuits.checks import Check, compare_once
from htmtwin.sim.circuits.jobs import Finding

IDLE_SHARE = 0.01  # of the power in a read


def check_power_down(idle_watts: float | None, read_watts: float | None) -> Check:
    if idle_watts is None or read_watts is None:
        return Check.failed("crossbar", "power between reads", "the tiles were not seen both asleep and awake")
    reason = "the tiles do not power down: this is their idle power, in percent of a read's"
    found = compare_once("idle power", reason, 0, 100 * idle_watts / read_watts, 100 * IDLE_SHARE)
    return Check("crossbar", "power between reads", found)


def idle_trial(chip: Chip, tile: Tile, active: Sequence[int], corner: Corner) -> Finding:
    """Read a tile, and let it sleep. The details are its `idle_watts` from `ASLEEP_S` on, over as long again.

    Its inner nodes are still settling then, as they are at full rate, so a longer sleep draws less.
    """
    waves, end_s = simulate(read_bench(chip, tile, active, corner, 2 * ASLEEP_S)), read_end_s(chip.plan, active)
    asleep_s = waves.time[waves.time >= end_s + ASLEEP_S][0]
    idle_watts = joules(waves, asleep_s) / float(waves.time[-1] - asleep_s)
    read_watts = (joules(waves, end_s - chip.plan.read_s) - joules(waves, end_s)) / chip.plan.read_s
    check = replace(check_power_down(idle_watts, read_watts), details={"idle_watts": idle_watts})
    return Finding([check], waves.seconds)


def image_costs(plan: Plan, outline_pixels: Ints, reads: Sequence[Finding], asleep: Finding) -> dict[str, float | None]:
    """Of all the tiles, as the mean over images with so many pixels. What ngspice did not finish is None.

    `read_joules` is from sleep to sleep, which takes `image_seconds`. `image_joules` adds `idle_watts` for the rest
    of `period_seconds`, the time from one image to the next at full rate.
    """
    period_s = statistics.fmean(plan.image_s(pixels) for pixels in outline_pixels.tolist())
    costs = dict.fromkeys(("image_joules", "read_joules", "idle_watts"), None)
    found = {}
    if "idle_watts" in asleep.details and all("joules" in each.details for each in reads):
        idle_watts = plan.tiles * asleep.details["idle_watts"]
        read_joules = sum(each.details["joules"] for each in reads) / len(outline_pixels)
        image_joules = read_joules + idle_watts * (period_s - plan.read_s)
        found = {"image_joules": image_joules, "read_joules": read_joules, "idle_watts": idle_watts}
    return {**costs, **found, "image_seconds": plan.read_s, "period_seconds": period_s}
