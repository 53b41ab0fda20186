"""The picture of a sweep."""

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from htmtwin.sweep.results import Sweep

COSTS = {"memory_bits": "learned state (bits)", "luts": "LUTs"}
METRICS = {"accuracy": "validation accuracy (%)", "auc": "validation AUC, right against misspelt words (%)"}
FRONT_COLOUR = "#0b6bcb"
MOST_LABELS = 30
LOG_SPAN = 8


def draw_sweep(sweep: Sweep) -> Figure:
    """The metric against the cost, with the Pareto front as a staircase and its points numbered as in the table."""
    figure = Figure(figsize=(7.5, 4.6), layout="constrained")
    axes = figure.subplots()
    places = {number: (cost, 100 * share) for number, (cost, share) in sweep.places.items()}
    costs, shares = zip(*places.values(), strict=True)
    spreads = [getattr(sweep.points[number - 1].answer, f"{sweep.metric}_sd") for number in places]
    bars = None if None in spreads else [100 * spread for spread in spreads]
    axes.errorbar(costs, shares, bars, fmt="o", color="0.6", markersize=4.5, elinewidth=0.8, label="points")
    corners = {places[number]: number for number in reversed(sweep.front)}
    front_costs, front_shares = zip(*sorted(corners), strict=True)
    axes.step(front_costs, front_shares, "o-", where="post", color=FRONT_COLOUR, zorder=3, label="Pareto front")
    for place, number in list(corners.items())[:MOST_LABELS]:
        axes.annotate(str(number), place, (-5, 5), textcoords="offset points", ha="right", color=FRONT_COLOUR)
    if max(costs) > LOG_SPAN * min(costs) > 0:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if max(costs) < 300 * min(costs) else (1,)))
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.set(xlabel=COSTS[sweep.cost], ylabel=METRICS[sweep.metric])
    axes.margins(0.08)
    axes.grid(color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure
