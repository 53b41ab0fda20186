"""The FPGAs that `htmtwin synth` knows."""

import operator
from collections.abc import Mapping
from dataclasses import asdict, astuple, dataclass
from fnmatch import fnmatchcase

from htmtwin.errors import InputError, suggestion

RESOURCE_NAMES = {"luts": "LUTs", "flip_flops": "flip-flops", "block_rams": "block RAMs"}


@dataclass(frozen=True)
class Resources:
    """What a netlist needs, or a part has. LUTs have four inputs, and include those used as adders or RAM."""

    luts: int = 0
    flip_flops: int = 0
    block_rams: int = 0


@dataclass(frozen=True)
class Family:
    """How to synthesize for a family. `costs` is what each of Yosys's cells takes; `sites` names nextpnr's.

    `bits_held` is the most that each resource can store. `when_crowded` runs before flip-flops are mapped, in a
    second synthesis of a design whose LUTs and flip-flops together outnumber the part's LUTs.
    """

    name: str
    synthesis: str
    costs: Mapping[str, Resources]
    sites: Mapping[str, str]
    bits_held: Resources
    when_crowded: str = ""

    def count(self, cells: Mapping[str, int]) -> Resources:
        """Add up cells by type. One of an unknown type is an error, so that nothing goes uncounted."""
        totals = dict.fromkeys(RESOURCE_NAMES, 0)
        for cell, number in cells.items():
            cost = next((cost for pattern, cost in self.costs.items() if fnmatchcase(cell, pattern)), None)
            if cost is None:
                raise LookupError(f"Yosys used {cell}, whose cost on {self.name} is not known")
            for resource, each in asdict(cost).items():
                totals[resource] += number * each
        return Resources(**totals)


ECP5 = Family(
    "ecp5",
    "synth_ecp5 -nodsp -nowidelut",
    {
        "LUT4": Resources(luts=1),
        "CCU2C": Resources(luts=2),
        "TRELLIS_DPR16X4": Resources(luts=6),  # four hold the bits, and the write port blocks two more
        "TRELLIS_FF": Resources(flip_flops=1),
        "DP16KD": Resources(block_rams=1),
    },
    {"TRELLIS_COMB": "LUTs", "TRELLIS_FF": "flip-flops", "DP16KD": "block RAMs", "TRELLIS_RAMW": "LUT RAMs"},
    Resources(luts=8, flip_flops=1, block_rams=18_432),
)
ICE40 = Family(
    "ice40",
    "synth_ice40 -device {timing}",
    {
        "SB_LUT4": Resources(luts=1),
        "SB_CARRY": Resources(),
        "SB_DFF*": Resources(flip_flops=1),
        "SB_RAM40_4K": Resources(block_rams=1),
    },
    {"ICESTORM_LC": "logic cells", "ICESTORM_RAM": "block RAMs"},
    Resources(flip_flops=1, block_rams=4096),
    # A tile's eight cells share one enable and one reset, and with many of those the placer all but stops above 80%
    # full. This moves the little-used ones into LUTs, most of which their flip-flops had left empty.
    "dfflegalize -cell $_DFF_?_ 0 -cell $_DFFE_?P_ 0 -cell $_SDFF_?P?_ 0 -cell $_SDFFCE_?P?P_ 0"
    " -mince 100 -minsrst 100",
)


@dataclass(frozen=True)
class Target:
    """A part. `clock_mhz` is what place and route aims for unless told otherwise."""

    name: str
    part: str
    family: Family
    nextpnr: tuple[str, ...]
    capacity: Resources
    clock_mhz: float
    timing: str = ""

    @property
    def synthesis(self) -> str:
        return self.family.synthesis.format(timing=self.timing)

    @property
    def storage_bits(self) -> int:
        """The most that the part could store if it did nothing else."""
        return sum(map(operator.mul, astuple(self.capacity), astuple(self.family.bits_held)))


def _ecp5(size: int, luts: int, block_rams: int) -> Target:
    options = (f"--{size}k", "--speed", "6", "--package", "CABGA381")
    return Target(
        f"ecp5-{size}k", f"LFE5U-{size}F, speed grade 6", ECP5, options, Resources(luts, luts, block_rams), 100
    )


TARGETS = {
    target.name: target
    for target in (
        _ecp5(25, 24_288, 56),
        _ecp5(45, 43_848, 108),
        _ecp5(85, 83_640, 208),
        Target("ice40-up5k", "iCE40 UP5K", ICE40, ("--up5k", "--package", "sg48"), Resources(5280, 5280, 30), 24, "u"),
        Target(
            "ice40-hx1k", "iCE40 HX1K", ICE40, ("--hx1k", "--package", "tq144"), Resources(1280, 1280, 16), 48, "hx"
        ),
        Target(
            "ice40-hx8k", "iCE40 HX8K", ICE40, ("--hx8k", "--package", "ct256"), Resources(7680, 7680, 32), 48, "hx"
        ),
    )
}
DEFAULT_TARGET = "ecp5-25k"


def find_target(name: str) -> Target:
    """The target of this name, in any letter case, with or without its family."""
    wanted = name.strip().lower().replace("_", "-")
    for target in TARGETS.values():
        if wanted in (target.name, target.name.partition("-")[2]):
            return target
    raise InputError(f"there is no target '{name}'; {suggestion(wanted, TARGETS)}")
