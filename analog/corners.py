"""The operating conditions that a circuit is checked at."""

from dataclasses import dataclass

# What a process corner does to every transistor: volts added to the size of its threshold, and a mobility factor.
THRESHOLD_SHIFT_V: dict[str, float] = {"typical": 0.0, "slow": 0.05, "fast": -0.05}
MOBILITY_FACTOR: dict[str, float] = {"typical": 1.0, "slow": 0.92, "fast": 1.08}


@dataclass(frozen=True)
class Corner:
    """`supply` is a share of the nominal one. With no temperature, the design's own is meant.

    A circuit's other rails follow the supply, but for those that `rails` gives a share of their own.
    """

    name: str
    supply: float = 1.0
    temperature_c: float | None = None
    process: str = "typical"
    rails: tuple[tuple[str, float], ...] = ()

    def share(self, rail: str) -> float:
        return dict(self.rails).get(rail, self.supply)


NOMINAL = Corner("nominal")
CORNERS = (
    NOMINAL,
    Corner("supply-10%", supply=0.9),
    Corner("supply+10%", supply=1.1),
    Corner("0C", temperature_c=0.0),
    Corner("85C", temperature_c=85.0),
)
PROCESS_CORNERS = (Corner("slow", process="slow"), Corner("fast", process="fast"))
