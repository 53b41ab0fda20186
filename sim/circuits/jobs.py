"""A circuit's check is a list of jobs. Each simulates in a worker process and judges what ngspice gave there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from htmtwin.analog.corners import Corner
from htmtwin.analog.netlist import Bench, Waves
from htmtwin.analog.runner import attempt_all
from htmtwin.compare import Comparison
from htmtwin.sim.circuits.checks import Check, total


@dataclass(frozen=True)
class Finding:
    """What one job showed, and its processor time. The `waves` come back only if they are to be drawn."""

    checks: list[Check]
    seconds: float = 0.0
    waves: Waves | None = None

    @property
    def comparison(self) -> Comparison:
        return total(self.checks)

    @property
    def details(self) -> dict[str, Any]:
        """All that the checks measured on the way."""
        return {key: value for check in self.checks for key, value in check.details.items()}


@dataclass(frozen=True)
class Job:
    """`block` is blamed if ngspice does not finish. A job has a `bench` if its netlist is known before it runs."""

    name: str
    block: str
    corner: Corner
    run: Callable[[], Finding]
    bench: Bench | None = None


def findings_of(jobs: Sequence[Job], workers: int | None) -> list[Finding]:
    """Run the jobs. One that does not converge, or whose worker dies, gives a failed check."""
    return [
        Finding([Check.failed(job.block, f"simulation of {job.name}", f"ngspice did not finish: {result}")])
        if isinstance(result, Exception)
        else result
        for job, result in zip(jobs, attempt_all([job.run for job in jobs], workers), strict=True)
    ]
