"""Simulating benches in worker processes.

ngspice's library holds one circuit at a time, cannot be interrupted and may crash, so it stays out of the caller.
"""

import signal
from collections.abc import Mapping
from concurrent.futures import as_completed
from concurrent.futures.process import BrokenProcessPool

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from htmtwin.analog.netlist import Bench, SimulationFailed, Waves
from htmtwin.analog.spice import simulate
from htmtwin.progress import progress_bar
from htmtwin.tools import ngspice_library


def simulate_all(benches: Mapping[str, Bench], jobs: int | None = None) -> dict[str, Waves | SimulationFailed]:
    """Each bench's waves, or why there are none. They start in the order given, `jobs` at a time."""
    ngspice_library()
    workers = min(jobs or cpu_count(), len(benches))
    ignore_interrupt = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
    pool = ProcessPoolExecutor(workers, env={"OMP_NUM_THREADS": "1"}, **ignore_interrupt)
    results: dict[str, Waves | SimulationFailed] = {}
    try:
        names = {pool.submit(simulate, bench): name for name, bench in benches.items()}
        with progress_bar("ngspice", len(benches), "bench") as bar:
            for future in as_completed(names):
                try:
                    results[names[future]] = future.result()
                except SimulationFailed as failure:
                    results[names[future]] = failure
                except BrokenProcessPool:
                    results[names[future]] = SimulationFailed("an ngspice process crashed before this was done")
                bar.update()
    finally:
        pool.shutdown(kill_workers=True)
    return {name: results[name] for name in benches}


def simulate_one(bench: Bench) -> Waves:
    """One bench's waves, or `SimulationFailed` raised."""
    result = simulate_all({bench.title: bench})[bench.title]
    if isinstance(result, SimulationFailed):
        raise result
    return result
