"""What `analog`, `variation` and `sim-mixed` ask of the circuit that a design's kind names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from htmtwin.analog.process import GENERIC, Process
from htmtwin.design import Design
from htmtwin.design.device import Device
from htmtwin.model_file import Model
from htmtwin.sim.result import CheckResult


@dataclass(frozen=True, kw_only=True)
class Request:
    """What to sample chips of, and which frames to give them. `seed` draws the first chip.

    `folder` makes the output folder. It is called once the input is known to be good, so that a refusal leaves none.
    `sizes` are the user's own numbers of columns, decisions, reads and chips. A circuit refuses what it cannot use.
    """

    design: Design
    model: Model | None
    device: Device | None
    folder: Callable[[], Path]
    data: str
    train: int | None
    test: int | None
    seed: int
    jobs: int | None = None
    fault: str | None = None
    nominal: bool = False
    process: Process = GENERIC
    corner: str | None = None
    sizes: Mapping[str, int] = field(default_factory=dict)


class Circuit(Protocol):
    """A module will do. Only its `score` must work without PySpice."""

    def check(self, request: Request) -> CheckResult:
        """Sample a chip, and hold what ngspice makes of it to the golden model."""

    def export(self, request: Request) -> list[Path]:
        """Write that chip's netlists."""

    def check_mixed(self, request: Request) -> CheckResult:
        """Sample a chip, and run it in lock-step with the Verilog of the rest of the design."""

    def score(self, request: Request, vary: Sequence[str], runs: int) -> dict[str, Any]:
        """Score `runs` chips with the fast model at each value of the sweeps in `vary`. Gives the `--json` keys."""
