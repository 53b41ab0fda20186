"""Proving that a fault can never show on the ports. Data that is not valid and padding slots are ignored.

To keep a proof small, the mutant gets its own copy of only the registers that the fault disturbed in simulation, and
ABC must also prove that it disturbs no others. RAMs and distant logic are modelled in full only if the proof needs it.
"""

import math
import os
import re
import tempfile
from collections.abc import Set
from pathlib import Path
from typing import Literal, NamedTuple

from htmtwin.hdl.model_checking import run_abc
from htmtwin.hdl.mutants.faults import Mutant
from htmtwin.hdl.mutants.miter import PORTS, Detail, Miter
from htmtwin.hdl.mutants.netlist import Netlist
from htmtwin.hdl.mutants.ports import Ports
from htmtwin.hdl.mutants.settling import Settling

Verdict = Literal["equivalent", "observable", "undecided"]


class Finding(NamedTuple):
    """An `observable` fault comes with the clock of one run in which it shows."""

    verdict: Verdict
    shows_at: int | None = None


INDUCTION_CLOCKS = 16
# `ind` shows only the step of an induction, and `bmc3` gives its base.
INDUCTION = f"scleanup; bmc3 -F {INDUCTION_CLOCKS + 1}; orpos; ind -F {INDUCTION_CLOCKS}"
# `pdr` gives up where a clean-up has left only constants. With one latch added, `bmc3` then visits every state.
REACHABILITY = "scleanup; addflop; bmc3 -F 3; pdr"
CONSTANTS = f"scleanup; lcorr; {REACHABILITY}"
# This one finds out which registers matter.
ABSTRACTION = "pdr -t"
MERGING = f"scleanup; lcorr; scorr -F 2; dc2; {REACHABILITY}"
_PROVED = re.compile(
    r"^Property proved|^Explored all reachable states|"
    rf"^No output asserted in {INDUCTION_CLOCKS + 1} frames.*^Networks are equivalent",
    re.MULTILINE | re.DOTALL,
)
_RAISED = re.compile(r"Output (\d+) of miter .* was asserted in frame (\d+)")


class Attempt(NamedTuple):
    """How much of the netlist to model, and ABC's commands with their limit in seconds."""

    detail: Detail
    commands: str
    seconds: float
    doubles_everything: bool = False


ATTEMPTS = (
    Attempt(Detail("registers", radius=11), REACHABILITY, 2),
    Attempt(Detail("values", 256), INDUCTION, 1),
    Attempt(Detail("registers"), ABSTRACTION, 3),
    Attempt(Detail("bits"), CONSTANTS, 2, doubles_everything=True),
    Attempt(Detail("values"), ABSTRACTION, 3),
    Attempt(Detail("registers"), REACHABILITY, 2),
    Attempt(Detail("values", 8192), ABSTRACTION, 3),
    Attempt(Detail("registers", 256), REACHABILITY, 6),
    Attempt(Detail("values", 256), REACHABILITY, 8),
    Attempt(Detail("values", 8192), REACHABILITY, 8),
    Attempt(Detail("values", 8192), MERGING, math.inf),
)


class Prover:
    """Decides whether the faults of one netlist can ever show on its ports."""

    def __init__(self, netlist: Netlist, ports: Ports) -> None:
        self._netlist, self._ports, self._settling = netlist, ports, Settling(netlist)
        self._registers = {flop.name: flop.register for flop in netlist.flops}
        self._registers |= {ram.name: ram.name for ram in netlist.rams if ram.writable}

    def prove(self, mutant: Mutant, changed: Set[str], seconds: float) -> Finding:
        """`changed` guesses which flip-flops and RAMs the fault disturbs. A poor guess only costs time."""
        deadline, landmark = _processor_seconds() + seconds, self._settling.landmark(mutant)
        for attempt in ATTEMPTS:
            doubled = set(self._registers if attempt.doubles_everything else changed)
            until = min(deadline, _processor_seconds() + 2 * attempt.seconds)
            while (left := until - _processor_seconds()) > 0:
                miter = Miter(self._netlist, self._ports, mutant, doubled, attempt.detail, landmark)
                # Where one bit of a register was disturbed, the others that the fault reaches probably can be.
                suspects = {self._registers[name] for name in doubled}
                if beside := {name for name in miter.alarms if self._registers.get(name) in suspects}:
                    doubled |= beside
                    continue
                verdict, alarm, clock = _decide(miter, attempt.commands, min(left, attempt.seconds))
                if verdict == "equivalent" or (alarm == PORTS and miter.exact):
                    return Finding(verdict, clock)
                if alarm in (None, PORTS):
                    break
                doubled.add(alarm)
                changed = doubled if miter.exact else changed
        return Finding("undecided")


def _decide(miter: Miter, commands: str, seconds: float) -> tuple[Verdict, str | None, int | None]:
    """With an alarm that can go high, and the clock in which it does."""
    if not miter.alarms:
        return "equivalent", None, None
    with tempfile.TemporaryDirectory(prefix="htmtwin-") as folder:
        Path(folder, "miter.aig").write_bytes(miter.machine.aiger(list(miter.alarms.values())))
        printed = run_abc("miter", commands, Path(folder), seconds)
    if _PROVED.search(printed):
        return "equivalent", None, None
    if raised := _RAISED.search(printed):
        return "observable", list(miter.alarms)[int(raised[1])], int(raised[2])
    return "undecided", None, None


def _processor_seconds() -> float:
    return sum(os.times()[:4])
